//! Stopping a session: its run ends, its worktree is settled, and its journal is freed.

use ractor::RpcReplyPort;

use troupe_core::{KeptWork, RefusedCall, text};
use troupe_tools::{git, sync_journal};

use super::{Report, Supervision};
use crate::Closed;
use crate::tree::{retire, tell};

/// The most that a commit's subject line should have.
const SUBJECT_CHARS: usize = 72;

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
        let state = self.ledger.state();
        let Some((worktree, (baseline, _))) = state.worktree.clone().zip(state.baseline.clone())
        else {
            return self.settled(None);
        };

        let subject = state.prompts.first().map_or("Work of an agent", |prompt| prompt.trim());
        let (subject, id) = (text::first_line(subject, SUBJECT_CHARS), self.ledger.files().id());
        let message = format!("{subject}\n\nTroupe-Session: {id}");
        let (machine, myself) = (self.shared.machine.clone(), self.myself.clone());
        self.closing.is_settling = true;
        // This goes on if the supervisor is killed, so that git is not left half way.
        let files = self.ledger.files().clone();
        tokio::spawn(async move {
            // The work is committed even if this fails, since the journal may then be all that is lost.
            let _ = sync_journal(&files).await;
            let kept = git::settle(&machine, &worktree, &baseline, &message).await;
            tell(&myself, Report::Settled(kept).into());
        });
    }

    pub(super) fn settled(&mut self, kept: Option<KeptWork>) {
        let state = self.ledger.state();
        let refused = state.refused_calls.iter().map(|call| RefusedCall::clone(call)).collect();
        self.closing.closed = Some(Closed { kept, files_changed: state.all_written(), refused });
        retire(&self.myself);
    }
}
