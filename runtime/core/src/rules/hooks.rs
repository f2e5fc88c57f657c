//! Handles a Stop hook that blocks the end of a run.

use super::{RuleInput, RuleOutcome};
use crate::{NudgeCause, StopReason};

/// A hook that can never be satisfied must not keep an unattended run going for ever.
const MAX_BLOCKS: u32 = 8;

/// Sends the model back to work with the hook's `reason`, or gives up.
pub fn after_stop_hook(rule_input: RuleInput<'_>, reason: &str) -> RuleOutcome {
    let blocks = rule_input.state.run.stop_blocks;
    if blocks < MAX_BLOCKS {
        return RuleOutcome::nudge(NudgeCause::StopHook, format!("A Stop hook says: {reason}"));
    }
    let message = format!("a Stop hook still objects after {blocks} tries: {reason}");
    RuleOutcome::stop(StopReason::Hook, message)
}
