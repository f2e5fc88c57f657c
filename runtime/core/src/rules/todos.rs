//! Reminds a model that ends its turn with open to-dos, once.

use super::{RuleInput, RuleOutcome};
use crate::{NudgeCause, TodoStatus};

pub(super) fn remind(RuleInput { state, .. }: RuleInput<'_>) -> Option<RuleOutcome> {
    let open = state.todos.iter().filter(|todo| todo.status != TodoStatus::Completed);
    let list: String = open.map(|todo| format!("\n{todo}")).collect();
    if list.is_empty()
        || state.run.was_nudged(NudgeCause::OpenTodos)
        || state.was_reminded_of_this_list
    {
        return None;
    }
    let text = format!(
        "You ended your turn with open to-dos. Finish them, or update the list and say why \
         not. Then give your whole answer again.{list}"
    );
    Some(RuleOutcome::nudge(NudgeCause::OpenTodos, text))
}
