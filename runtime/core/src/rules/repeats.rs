//! Nudges a model that keeps repeating its calls, and stops it if it goes on.

use super::{RuleInput, RuleOutcome};
use crate::state::RepeatCounter;
use crate::{NudgeCause, StopReason};

pub(super) fn nudge(RuleInput { state, limits, .. }: RuleInput<'_>) -> Option<RuleOutcome> {
    let RepeatCounter { count, tool, nudged, .. } = &state.run.repeats;
    if *nudged || *count < limits.repeat_nudge.min(limits.repeat_stop).get() {
        return None;
    }
    let text = format!(
        "You have made the same {tool} call {count} times with the same result, and nothing \
         new in between. Repeating it will stop the run. Try something else; to wait for a \
         job, end your turn; if you are stuck, say so."
    );
    Some(RuleOutcome::nudge(NudgeCause::Repeating, text))
}

/// A run is never stopped without a nudge first, even if one response held all the repeats.
pub(super) fn stop(RuleInput { state, limits, .. }: RuleInput<'_>) -> Option<RuleOutcome> {
    let RepeatCounter { count, tool, nudged, .. } = &state.run.repeats;
    if !nudged || *count < limits.repeat_stop.get() {
        return None;
    }
    let message = format!(
        "the model made the same {tool} call {count} times with the same result, despite a nudge"
    );
    Some(RuleOutcome::stop(StopReason::Repeating, message))
}
