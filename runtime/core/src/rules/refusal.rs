//! Fails a run whose model has refused, and says what is left out of the history.

use super::{Ruling, Situation};
use crate::state::RefusalScope;
use crate::{Outcome, Stop};

pub(super) fn fail_if_refused(situation: Situation<'_>) -> Option<Ruling> {
    let reply = situation.state.unanswered.as_ref().filter(|reply| reply.stop == Stop::Refused)?;
    let withdrawn = match situation.state.refusal {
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
