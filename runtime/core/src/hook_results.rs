//! What the hooks of one point have said.

use crate::{HookOutcome, HookRun};

/// The results of the hooks that ran at one point.
#[derive(Debug, Default)]
pub struct HookResults {
    /// Each hook that ran.
    pub runs: Vec<HookRun>,
    /// What the hooks have for the model to read.
    pub context: Vec<String>,
}

impl HookResults {
    /// The first hook that objected, if one did.
    pub fn blocking_hook(&self) -> Option<&HookRun> {
        self.runs.iter().find(|run| run.outcome == HookOutcome::Blocked)
    }

    /// The first hook that wants the whole run to stop, if one does.
    pub fn stop_request(&self) -> Option<&HookRun> {
        self.runs.iter().find(|run| run.stops_run)
    }

    /// Whether a hook has prevented the action, so that the remaining hooks need not run.
    pub fn is_prevented(&self) -> bool {
        self.blocking_hook().is_some_and(|run| run.point.can_block())
    }

    /// Adds the run of one hook, with what it has for the model.
    pub fn add(&mut self, run: HookRun, context: Option<String>) {
        self.runs.push(run);
        self.context.extend(context);
    }

    /// Adds the results of other hooks.
    pub fn extend(&mut self, other: Self) {
        self.runs.extend(other.runs);
        self.context.extend(other.context);
    }
}
