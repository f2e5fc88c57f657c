//! The last steps of stopping a session: its worktree is committed, and its journal is freed.

use ractor::RpcReplyPort;
use troupe_core::state::Phase;
use troupe_core::{Outcome, RefusedCall, State, StopReason};
use troupe_git::worktree::{FinalizeRequest, FinalizedWorktree, finalize_worktree};
use troupe_tools::sync_journal;

use super::open_session::OpenSession;
use crate::StopReport;
use crate::base::actor::stop_normally;
use crate::session::internal_message::InternalMsg;

/// Answers those who wait for the session's end, when it is dropped.
#[derive(Default)]
pub(super) struct Closing {
    waiters: Vec<RpcReplyPort<StopReport>>,
    /// It stays unset if the session dies on the way.
    report: Option<StopReport>,
}

impl Closing {
    pub(super) fn add_waiter(&mut self, port: RpcReplyPort<StopReport>) {
        self.waiters.push(port);
    }

    pub(super) fn begin(&mut self, session: &OpenSession, state: &State) {
        let Some(open) = session.settings.worktree.clone() else {
            return self.finish(FinalizedWorktree::default(), session, state);
        };
        let prompt = open.task.clone().or(state.prompts.first().cloned()).unwrap_or_default();
        let was_interrupted =
            matches!(state.outcome, Some(Outcome::Stopped { reason: StopReason::Interrupted, .. }));
        let is_unfinished = state.phase != Phase::Idle || was_interrupted;
        let written = state.all_changed_files();
        let host_env = session.services.host_env.clone();
        let files = session.files.clone();

        let task = session.spawn_reporting(async move {
            // The work is committed even if this fails, since then only the journal may be lost.
            let _ = sync_journal(&files).await;
            let request = FinalizeRequest {
                worktree: &open.worktree,
                baseline: &open.baseline,
                session: &files,
                prompt: &prompt,
                policy: open.checkout_policy,
                is_unfinished,
                written_files: &written,
            };
            InternalMsg::WorktreeSettled(finalize_worktree(&host_env.git, &request).await.into())
        });
        // It goes on if the Supervisor is killed, so that git is not left half way.
        task.detach();
    }

    pub(super) fn finish(
        &mut self,
        finalized: FinalizedWorktree,
        session: &OpenSession,
        state: &State,
    ) {
        let FinalizedWorktree { work: kept, files_changed, keeps_checkout } = finalized;
        let files_changed = match (files_changed, &session.settings.worktree) {
            (Some(paths), Some(open)) => {
                // A checkout that has been freed may hold another task's files.
                let worktree = &open.worktree;
                let top = if keeps_checkout { &worktree.folder } else { &worktree.repository };
                paths.iter().map(|path| top.join(&*path.to_string_lossy())).collect()
            }
            _ => state.all_changed_files(),
        };
        let refused = state.refused_calls.iter().map(|call| RefusedCall::clone(call)).collect();
        self.report = Some(StopReport { kept, files_changed, refused });
        stop_normally(&session.supervisor);
    }
}

impl Drop for Closing {
    fn drop(&mut self) {
        let Some(report) = &self.report else { return };
        for waiter in self.waiters.drain(..) {
            let _ = waiter.send(report.clone());
        }
    }
}
