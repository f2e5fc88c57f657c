//! Stopping a session: its run ends, its worktree is settled, and its journal is freed.

use ractor::RpcReplyPort;

use troupe_core::state::Phase;
use troupe_core::{Outcome, RefusedCall, StopReason};
use troupe_git::worktree::{SettleRequest, Settlement, settle};
use troupe_tools::sync_journal;

use super::{InternalMsg, Supervision};
use crate::Closed;
use crate::base::actor::{send_to, stop_normally};

#[derive(Default)]
pub(super) struct Closing {
    waiting: Vec<RpcReplyPort<Closed>>,
    is_settling: bool,
    /// Unset if the session dies on the way.
    closed: Option<Closed>,
}

impl Closing {
    pub(super) fn ask(&mut self, reply: RpcReplyPort<Closed>) {
        self.waiting.push(reply);
    }

    pub(super) fn is_asked(&self) -> bool {
        !self.waiting.is_empty()
    }
}

impl Drop for Closing {
    fn drop(&mut self) {
        let Some(closed) = &self.closed else { return };
        self.waiting.drain(..).for_each(|reply| drop(reply.send(closed.clone())));
    }
}

impl Supervision {
    pub(super) fn close_if_asked(&mut self) {
        if !self.closing.is_asked() || self.run.is_some() || self.closing.is_settling {
            return;
        }
        // They run while the worktree is still there.
        if self.awaits_end_hooks() {
            return;
        }
        let Some(open) = self.settings.worktree.clone() else {
            return self.settled(Settlement::default());
        };
        let state = self.log.state();
        let prompt = open.task.clone().or(state.prompts.first().cloned()).unwrap_or_default();
        let is_unfinished = state.phase != Phase::Idle
            || matches!(
                state.outcome,
                Some(Outcome::Stopped { reason: StopReason::Interrupted, .. })
            );
        let written = state.all_written();
        let (machine, myself) = (self.services.machine.clone(), self.myself.clone());
        self.closing.is_settling = true;
        // This goes on if the supervisor is killed, so that git is not left half way.
        let files = self.log.files().clone();
        tokio::spawn(async move {
            // The work is committed even if this fails, since the journal may then be all that is lost.
            let _ = sync_journal(&files).await;
            let request = SettleRequest {
                worktree: &open.worktree,
                baseline: &open.baseline,
                session: &files,
                prompt: &prompt,
                retention: open.retention,
                is_unfinished,
                written: &written,
            };
            send_to(
                &myself,
                InternalMsg::Settled(settle(&machine.git, &request).await.into()).into(),
            );
        });
    }

    pub(super) fn settled(&mut self, settlement: Settlement) {
        let Settlement { kept, files_changed, keeps_checkout } = settlement;
        let state = self.log.state();
        let files_changed = match files_changed.zip(self.settings.worktree.as_ref()) {
            Some((paths, open)) => {
                // A checkout that has been freed may hold another task's files.
                let top =
                    if keeps_checkout { &open.worktree.folder } else { &open.worktree.repository };
                paths.iter().map(|path| top.join(&*path.to_string_lossy())).collect()
            }
            None => state.all_written(),
        };
        let refused = state.refused_calls.iter().map(|call| RefusedCall::clone(call)).collect();
        self.closing.closed = Some(Closed { kept, files_changed, refused });
        stop_normally(&self.myself);
    }
}
