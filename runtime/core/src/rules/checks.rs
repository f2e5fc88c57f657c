//! Sends back, once, an answer whose changes are unchecked or have failed their last check.

use super::{RuleInput, RuleOutcome};
use crate::NudgeCause;
use crate::model::OptionalRule;

pub(super) fn remind(rule_input: RuleInput<'_>) -> Option<RuleOutcome> {
    let RuleInput { state, disabled_rules, can_run_commands, is_verified, .. } = rule_input;
    let run = &state.run;
    let was_reminded =
        run.was_nudged(NudgeCause::UncheckedChanges) || run.was_nudged(NudgeCause::FailedCheck);
    // A `verify` command is the check, and costs no request if it passes.
    if was_reminded || !can_run_commands || is_verified {
        return None;
    }

    if let Some(command) = &run.checks.failed_command
        && (run.checks.has_changes || !run.files.is_empty())
        && !disabled_rules.contains(&OptionalRule::FailedCheck)
    {
        let text = format!(
            "Your last check failed. Its command began `{command}`. Fix the cause and run it again, or say \
             why it should or must stay failing. Then give your whole answer again."
        );
        return Some(RuleOutcome::nudge(NudgeCause::FailedCheck, text));
    }

    if run.checks.has_unchecked_changes()
        && !disabled_rules.contains(&OptionalRule::UncheckedChanges)
    {
        let text = "You have run no check since your last change. Run the narrowest one that \
                    proves it, or say why there is none. Then give your whole answer again.";
        return Some(RuleOutcome::nudge(NudgeCause::UncheckedChanges, text));
    }
    None
}
