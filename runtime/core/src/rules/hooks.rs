//! Handles a Stop hook that blocks the end of a run.

use super::{Ruling, Situation};
use crate::{Cause, StopReason};

/// A hook that can never be satisfied must not keep an unattended run going for ever.
const MAX_BLOCKS: u32 = 8;

/// Sends the model back to work with the hook's `reason`, or gives up.
pub fn after_stop_hook(situation: Situation<'_>, reason: &str) -> Ruling {
    let blocks = situation.state.run.stop_blocks;
    if blocks < MAX_BLOCKS {
        return Ruling::nudge(Cause::StopHook, format!("A Stop hook says: {reason}"));
    }
    let message = format!("a Stop hook still objects after {blocks} tries: {reason}");
    Ruling::stop(StopReason::Hook, message)
}
