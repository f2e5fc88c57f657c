//! Reminds a model that ends its turn with open to-dos, once.

use super::{Ruling, Situation};
use crate::{Cause, TodoStatus};

pub(super) fn remind(Situation { state, .. }: Situation<'_>) -> Option<Ruling> {
    let open = state.todos.iter().filter(|todo| todo.status != TodoStatus::Completed);
    let list: String = open.map(|todo| format!("\n{todo}")).collect();
    if list.is_empty() || state.run.reminded || state.todos_recalled {
        return None;
    }
    let text = format!(
        "You ended your turn with open to-dos. Finish them, or update the list and say why \
         not. Then give your whole answer again.{list}"
    );
    Some(Ruling::nudge(Cause::OpenTodos, text))
}
