//! An answer that does not match its schema gets one chance to be corrected.

use super::{RuleInput, RuleOutcome};
use crate::{Note, NoteKind, NudgeCause, Outcome, State};

/// Returns the note that tells the model the format of its answer, if it needs telling.
pub fn answer_format_note(state: &State) -> Option<Note> {
    let text = match &state.schema {
        Some(schema) => format!(
            "A program reads your final answer. It must be one JSON value and nothing else, which \
             fits this schema:\n{schema}"
        ),
        None if state.background_notes.contains_key(&NoteKind::Answer) => {
            "Your final answer need no longer be JSON.".into()
        }
        None => return None,
    };
    Some(Note::new(NoteKind::Answer, text))
}

pub(super) fn correct_or_fail(RuleInput { state, .. }: RuleInput<'_>) -> Option<RuleOutcome> {
    let problem = state.schema.as_ref()?.parse_answer(&state.run.answer).err()?;
    if state.run.was_nudged(NudgeCause::Misfit) {
        let message =
            format!("the answer does not fit the schema, despite a correction: {problem}");
        return Some(Outcome::Failed { message }.into());
    }
    let text = format!(
        "Your answer does not fit the schema: {problem}. Give all of it again, as JSON and nothing else."
    );
    Some(RuleOutcome::nudge(NudgeCause::Misfit, text))
}
