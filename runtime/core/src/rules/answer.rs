//! An answer that does not match its schema gets one chance to be corrected.

use super::{Ruling, Situation};
use crate::{Cause, Note, Outcome, State, Topic};

/// Returns the note that tells the model the format of its answer, if it needs telling.
pub fn answer_form(state: &State) -> Option<Note> {
    let text = match &state.schema {
        Some(schema) => format!(
            "A program reads your final answer. It must be one JSON value and nothing else, which \
             fits this schema:\n{schema}"
        ),
        None if state.background.contains_key(&Topic::Answer) => {
            "Your final answer need no longer be JSON.".into()
        }
        None => return None,
    };
    Some(Note::new(Topic::Answer, text))
}

pub(super) fn correct_or_fail(Situation { state, .. }: Situation<'_>) -> Option<Ruling> {
    let problem = state.schema.as_ref()?.read(&state.run.answer).err()?;
    if state.run.corrected {
        let message =
            format!("the answer does not fit the schema, despite a correction: {problem}");
        return Some(Outcome::Failed { message }.into());
    }
    let text = format!(
        "Your answer does not fit the schema: {problem}. Give all of it again, as JSON and nothing else."
    );
    Some(Ruling::nudge(Cause::Misfit, text))
}
