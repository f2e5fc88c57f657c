//! Responses that hold nothing, or that the output limit cut off.

use super::{Ruling, Situation};
use crate::{Cause, Stop, StopReason};

const EMPTY: &str = "Your last response was empty. Go on with the task, or give your final answer.";
const CUT: &str = "Your last response hit the output limit. Go on from exactly where it stopped, \
                   without repeating anything; think less and work in smaller steps.";

pub(super) fn nudge_or_stop(situation: Situation<'_>) -> Option<Ruling> {
    let Situation { state, limits, .. } = situation;
    let reply = state.unanswered.as_ref()?;
    if reply.stop == Stop::Cut {
        Some(Ruling::nudge(Cause::Cut, CUT))
    } else if state.run.silent >= limits.silent_turns.get() {
        let message = format!("the model gave {} empty responses in a row", state.run.silent);
        Some(Ruling::stop(StopReason::Silent, message))
    } else {
        reply.text().trim().is_empty().then(|| Ruling::nudge(Cause::Empty, EMPTY))
    }
}

pub(super) fn stop_if_always_cut(Situation { state, limits, .. }: Situation<'_>) -> Option<Ruling> {
    (state.run.cut >= limits.silent_turns.get()).then(|| {
        let message = format!(
            "{} responses in a row hit the output limit; raise the model's `output_tokens` or \
             lower its reasoning effort",
            state.run.cut
        );
        Ruling::stop(StopReason::OutputLimit, message)
    })
}
