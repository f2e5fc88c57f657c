//! Keeping the list of calls that were not allowed, for the run's result.

use std::collections::HashSet;

use troupe_core::{CallId, Event, Output, RefusedCall};

use super::work::Worker;
use super::{Handled, Supervision};

impl Supervision {
    /// Lists `call`, if `output` says that it was refused.
    pub(super) fn note_refusal(
        &mut self,
        call: CallId,
        worker: &Worker,
        output: &mut Output,
    ) -> Handled {
        let Some(reason) = output.refusal.take() else { return Ok(()) };
        let mut label = worker.label.clone();
        self.services.machine.secrets.mask(&mut label);
        let agent = self.log.files().id().clone();
        let refused =
            RefusedCall::new(agent, call, worker.tool.clone(), label, reason, output.needs);
        // A crash may have come between this record and the call's result.
        match self.log.state().refused_calls.last() {
            Some(last) if **last == refused => Ok(()),
            _ => self.record(Event::CallRefused(refused.into())),
        }
    }

    /// Lists the refused calls of a sub-agent. After a crash or a suspension it reports them again.
    pub(super) fn record_refusals(&mut self, mut calls: Vec<RefusedCall>) -> Handled {
        if calls.is_empty() || self.run.is_none() {
            return Ok(());
        }
        let listed = self.log.state().refused_in_run().iter();
        let listed: HashSet<_> = listed.map(|refused| (&refused.agent, refused.call)).collect();
        calls.retain(|refused| !listed.contains(&(&refused.agent, refused.call)));
        calls.into_iter().try_for_each(|refused| self.record(Event::CallRefused(refused.into())))
    }
}
