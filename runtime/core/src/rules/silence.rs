//! Handles responses that are empty, or that the output limit truncated.

use super::{Ruling, Situation};
use crate::{Cause, Stop, StopReason};

const EMPTY_NUDGE: &str =
    "Your last response was empty. Go on with the task, or give your final answer.";
const TRUNCATED_NUDGE: &str = "Your last response hit the output limit. Go on from exactly where it stopped, \
                   without repeating anything; think less and work in smaller steps.";

pub(super) fn nudge_or_stop(situation: Situation<'_>) -> Option<Ruling> {
    let Situation { state, limits, .. } = situation;
    let reply = state.unanswered.as_ref()?;
    if reply.stop == Stop::Cut {
        Some(Ruling::nudge(Cause::Cut, TRUNCATED_NUDGE))
    } else if state.run.silent >= limits.silent_turns.get() {
        let message = format!("the model gave {} empty responses in a row", state.run.silent);
        Some(Ruling::stop(StopReason::Silent, message))
    } else {
        reply.text().trim().is_empty().then(|| Ruling::nudge(Cause::Empty, EMPTY_NUDGE))
    }
}

pub(super) fn stop_if_always_truncated(situation: Situation<'_>) -> Option<Ruling> {
    let truncated = situation.state.run.cut;
    if truncated < situation.limits.silent_turns.get() {
        return None;
    }
    let message = format!(
        "{truncated} responses in a row hit the output limit; raise the model's `output_tokens` or \
         lower its reasoning effort"
    );
    Some(Ruling::stop(StopReason::OutputLimit, message))
}
