//! The combined results of the hooks at one hook point.

use troupe_core::{HookOutcome, HookRun};

use crate::reply::HookReply;

/// The results of the hooks that ran at one hook point.
#[derive(Debug, Default)]
pub struct Heard {
    /// One record for each hook that ran.
    pub runs: Vec<HookRun>,
    /// The additional context that the hooks gave for the model.
    pub context: Vec<String>,
}

impl Heard {
    /// The first hook that blocked the action, if any.
    pub fn objection(&self) -> Option<&HookRun> {
        self.runs.iter().find(|run| run.outcome == HookOutcome::Blocked)
    }

    /// The first hook that asked to stop the whole run, if any.
    pub fn stop_request(&self) -> Option<&HookRun> {
        self.runs.iter().find(|run| run.stops_run)
    }

    /// Appends the results of other hooks.
    pub fn extend(&mut self, other: Self) {
        self.runs.extend(other.runs);
        self.context.extend(other.context);
    }

    pub(crate) fn add(&mut self, reply: HookReply) {
        self.runs.push(reply.run);
        self.context.extend(reply.context);
    }

    /// Whether a hook has prevented the action, so that the remaining hooks need not run.
    pub(crate) fn is_prevented(&self) -> bool {
        self.objection().is_some_and(|run| run.point.is_gate())
    }
}
