//! Questions for the user. A tree's are all asked in its top session's journal, where the user is.

use ractor::RpcReplyPort;
use troupe_core::journal::JournalError;
use troupe_core::{Approval, Event};

use super::{Handled, Supervision};
use crate::watchdog::Alarm;

impl Supervision {
    pub(super) fn ask_user(&mut self, approval: Approval, reply: RpcReplyPort<bool>) -> Handled {
        if self.is_working() {
            let number = self.record_numbered(Event::ApprovalAsked(approval.into()))?;
            self.approvals.insert(number, reply);
            self.set_alarm(Alarm::Unanswered(number), self.shared.config.limits.sleep);
        }
        Ok(())
    }

    /// Gives whether a call was still waiting for this.
    pub(super) fn settle_approval(
        &mut self,
        approval: u64,
        allowed: bool,
    ) -> Result<bool, JournalError> {
        let Some(reply) = self.approvals.remove(&approval) else { return Ok(false) };
        self.clear_alarm(Alarm::Unanswered(approval));
        let allowed = allowed && !reply.is_closed();
        self.record(Event::ApprovalAnswered { approval, allowed })?;
        Ok(reply.send(allowed).is_ok())
    }

    pub(super) fn deny_all(&mut self) -> Handled {
        let open = Vec::from_iter(self.approvals.keys().copied());
        open.into_iter().try_for_each(|approval| self.settle_approval(approval, false).map(drop))
    }
}
