//! What comes of a Stop hook that will not let a run end.

use super::{Ruling, Situation};
use crate::{Cause, StopReason};

/// A hook that can never be satisfied must not keep an unattended run going for ever.
const MOST_BLOCKS: u32 = 8;

/// Sends the model back to work with the hook's `reason`, or gives up.
pub fn after_stop_hook(situation: Situation<'_>, reason: &str) -> Ruling {
    match situation.state.run.stop_blocks {
        ..MOST_BLOCKS => Ruling::nudge(Cause::StopHook, format!("A Stop hook says: {reason}")),
        count => {
            let message = format!("a Stop hook still objects after {count} tries: {reason}");
            Ruling::stop(StopReason::Hook, message)
        }
    }
}
