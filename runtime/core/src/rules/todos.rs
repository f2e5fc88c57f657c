//! Reminds a model that ends its turn with open to-dos, once.

use super::{RuleInput, RuleOutcome};
use crate::NudgeCause;
use crate::model::OptionalRule;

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
