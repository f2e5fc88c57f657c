//! Reminds a model that ends its turn with open to-dos, once.

use super::{RuleInput, RuleOutcome};
use crate::model::OptionalRule;
use crate::{Event, NudgeCause, State};

pub(super) fn remind(rule_input: RuleInput<'_>) -> Option<RuleOutcome> {
    let RuleInput { state, disabled_rules, .. } = rule_input;
    let list: String = state.open_todos().map(|todo| format!("\n{todo}")).collect();
    if list.is_empty()
        || state.run.was_nudged(NudgeCause::OpenTodos)
        || state.was_reminded_of_this_list
        || disabled_rules.contains(&OptionalRule::OpenTodos)
    {
        return None;
    }
    let text = format!(
        "You ended your turn with open to-dos. If they are done, only close the list, and your \
         answer stands. Otherwise finish them or say why not, and give your whole answer again.{list}"
    );
    Some(RuleOutcome::nudge(NudgeCause::OpenTodos, text))
}

/// Returns the event that takes the place of a request, if the model has only closed its list since
/// the reminder. The request would only get the same answer again.
pub fn keep_answer(state: &State) -> Option<Event> {
    let is_closed = state.open_todos().next().is_none();
    (is_closed && state.run.answer_before_reminder.is_some()).then_some(Event::AnswerKept)
}
