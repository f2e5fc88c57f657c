//! Sends back an answer that has failed the run's `verify` command, until no attempts are left.

use super::{RuleInput, RuleOutcome};
use crate::named_hosts::FAILED_CHECK_PREFIX;
use crate::state::VerifyState;
use crate::{NudgeCause, Outcome};

pub(super) fn retry_or_fail(RuleInput { state, .. }: RuleInput<'_>) -> Option<RuleOutcome> {
    let verification = state.verify.as_ref()?;
    let VerifyState::Failed(problem) = &state.run.verify else { return None };
    if state.run.verify_failures >= verification.attempts.get() {
        return Some(verify_failure_outcome(&verification.command, problem).into());
    }
    let text = verify_retry_prompt(&verification.command, problem);
    Some(RuleOutcome::nudge(NudgeCause::FailedVerify, text))
}

/// What the model is told when its answer has failed `command` with `problem`.
pub fn verify_retry_prompt(command: &str, problem: &str) -> String {
    format!(
        "{FAILED_CHECK_PREFIX}, `{command}`, {problem}\n\n\
         Fix the cause, not the check. Then give your whole answer again."
    )
}

/// How a run or a fleet's task ends when its last answer has failed `command` with `problem`.
pub fn verify_failure_outcome(command: &str, problem: &str) -> Outcome {
    Outcome::Failed { message: format!("verify `{command}` {problem}") }
}
