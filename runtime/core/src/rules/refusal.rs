//! Fails a run whose model has refused, and says what is left out of the history.

use super::{RuleInput, RuleOutcome};
use crate::state::RefusalScope;
use crate::{FinishReason, Outcome};

pub(super) fn fail_if_refused(rule_input: RuleInput<'_>) -> Option<RuleOutcome> {
    let reply = rule_input
        .state
        .last_response
        .as_ref()
        .filter(|reply| reply.stop == FinishReason::Refused)?;
    let withdrawn = match rule_input.state.refusal {
        Some(RefusalScope::OfResults) => "The results of its last calls are",
        Some(RefusalScope::OfTask) => "This whole task is",
        Some(RefusalScope::OfPrompt) | None => "The prompt is",
    };
    let message = format!(
        "the model refused to go on. {withdrawn} left out of the history from now on; give a new \
         prompt, reworded or with another model. {}",
        reply.text()
    );
    Some(Outcome::Failed { message: message.trim_end().into() }.into())
}
