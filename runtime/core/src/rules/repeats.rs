//! A model that goes round in circles is told so, then stopped.

use super::{Ruling, Situation};
use crate::state::Repeats;
use crate::{Cause, StopReason};

pub(super) fn nudge(Situation { state, limits, .. }: Situation<'_>) -> Option<Ruling> {
    let Repeats { count, tool, nudged, .. } = &state.run.repeats;
    (!nudged && *count >= limits.repeat_nudge.min(limits.repeat_stop).get()).then(|| {
        let text = format!(
            "You have made the same {tool} call {count} times with the same result, and nothing \
             new in between. Repeating it will stop the run. Try something else; to wait for a \
             job, end your turn; if you are stuck, say so."
        );
        Ruling::nudge(Cause::Repeating, text)
    })
}

/// Never without a nudge first, even if one response held all the repeats.
pub(super) fn stop(Situation { state, limits, .. }: Situation<'_>) -> Option<Ruling> {
    let Repeats { count, tool, nudged, .. } = &state.run.repeats;
    (*nudged && *count >= limits.repeat_stop.get()).then(|| {
        let message = format!(
            "the model made the same {tool} call {count} times with the same result, despite a nudge"
        );
        Ruling::stop(StopReason::Repeating, message)
    })
}
