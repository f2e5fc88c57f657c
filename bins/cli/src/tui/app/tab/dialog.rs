//! The dialogs in which the user answers an approval, a question or a plan.

use troupe_actors::tools::call_label;
use troupe_actors::{Approval, Autonomy, Decision, Question};

use crate::tui::app::menus::Action;
use crate::tui::input::{Menu, MenuItem, TypingMode};
use crate::tui::text::escape_invisible;

/// A dialog quotes a command up to this length. For a longer one, it points to the scrollback.
const MAX_QUOTED_BYTES: usize = 70;

pub(super) struct Dialog {
    /// The number of the record that asks. A plan has no such record.
    seq: Option<u64>,
    menu: Menu<Action>,
    /// The actions that a typed yes and a typed no stand for.
    yes_and_no: Option<[Action; 2]>,
}

impl Dialog {
    /// `waiting` counts the approvals and questions that are open, including this one.
    pub(super) fn approval(seq: u64, approval: &Approval, waiting: usize) -> Self {
        let answer = |decision| Action::AnswerApproval { seq, decision };
        let mut items = vec![MenuItem::new("Yes, once", "", answer(Decision::Allow))];
        if let Some(scope) = approval.always.as_deref() {
            let scope = if is_quotable(scope) { scope } else { "just this" };
            let remark = format!("{scope}, in this session");
            items.push(MenuItem::new("Always", remark, answer(Decision::AllowAlways)));
        }
        items.push(MenuItem::new("No", "", answer(Decision::Deny)));

        let mut title = approval_title(approval);
        if waiting > 1 {
            title += &format!(" (1 of {waiting})");
        }
        let typing = TypingMode::FreeText {
            placeholder: "or refuse, and say what to do instead",
            into_action: Box::new(move |text| Action::AnswerInWords { approval: Some(seq), text }),
        };
        Self {
            seq: Some(seq),
            menu: Menu::new(title, items, typing).with_hint("enter chooses · esc interrupts"),
            yes_and_no: Some([answer(Decision::Allow), answer(Decision::Deny)]),
        }
    }

    pub(super) fn question(seq: u64, question: &Question, asker: &str) -> Self {
        let answer = move |answer: String| Action::AnswerQuestion { seq, answer };
        let options = question.options.iter();
        let items = options.map(|option| MenuItem::new(option, "", answer(option.clone())));
        let placeholder =
            if question.options.is_empty() { "your answer" } else { "or your own answer" };
        let typing = TypingMode::FreeText { placeholder, into_action: Box::new(answer) };

        let menu = Menu::new(format!("{asker} asks: {}", question.text), items.collect(), typing);
        let menu = menu.with_numbers(!may_be_answered_with_number(question));
        Self {
            seq: Some(seq),
            menu: menu.with_hint("enter answers · esc interrupts"),
            yes_and_no: None,
        }
    }

    pub(super) fn plan() -> Self {
        let at_low = Action::ApprovePlan(Autonomy::Low);
        let at_medium = Action::ApprovePlan(Autonomy::Medium);
        let items = vec![
            MenuItem::new("Yes, and let it edit files", "(low)", at_low.clone()),
            MenuItem::new("Yes, and also build, test and commit", "(medium)", at_medium),
            MenuItem::new("No, keep planning", "", Action::Dismiss),
        ];
        let typing = TypingMode::FreeText {
            placeholder: "or say what to change",
            into_action: Box::new(|text| Action::AnswerInWords { approval: None, text }),
        };
        Self {
            seq: None,
            menu: Menu::new("Go ahead with this plan?", items, typing),
            yes_and_no: Some([at_low, Action::Dismiss]),
        }
    }

    pub(super) fn seq(&self) -> Option<u64> {
        self.seq
    }

    pub(super) fn menu_mut(&mut self) -> &mut Menu<Action> {
        &mut self.menu
    }

    /// The action that `text` stands for, if it is a yes or a no and this dialog takes those.
    pub(super) fn parse_yes_or_no(&self, text: &str) -> Option<Action> {
        let [yes, no] = self.yes_and_no.clone()?;
        match &*text.trim().to_lowercase() {
            "y" | "yes" => Some(yes),
            "n" | "no" => Some(no),
            _ => None,
        }
    }
}

/// Whether a typed number must be taken as the answer: an option is itself a number, or all are in
/// brackets, like `(skip)`, and so only ways to give no answer.
fn may_be_answered_with_number(question: &Question) -> bool {
    let options = || question.options.iter().map(|option| option.trim());
    options().any(|option| option.parse::<f64>().is_ok_and(f64::is_finite))
        || options().all(|option| option.starts_with('(') && option.ends_with(')'))
}

fn approval_title(approval: &Approval) -> String {
    let command = approval.input["command"].as_str().unwrap_or_default();
    let lines = command.trim().lines().count();
    if lines > 1 {
        return format!("Allow all {lines} lines above?");
    }

    let label = call_label(&approval.tool, &approval.input);
    if is_quotable(&label) {
        format!("Allow {label}?")
    } else {
        format!("Allow the {} above?", approval.tool)
    }
}

/// Whether `text` is short, and has no invisible characters that could mislead the user.
fn is_quotable(text: &str) -> bool {
    text.len() <= MAX_QUOTED_BYTES && escape_invisible(text) == text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typed_yes_approves_a_plan_at_the_lowest_level() {
        let plan = Dialog::plan();
        assert!(matches!(plan.parse_yes_or_no(" Yes"), Some(Action::ApprovePlan(Autonomy::Low))));
        assert!(matches!(plan.parse_yes_or_no("n"), Some(Action::Dismiss)));
        assert!(plan.parse_yes_or_no("yes, but add tests").is_none());
    }

    #[test]
    fn long_or_misleading_text_is_not_quoted() {
        assert!(is_quotable("cargo test"));
        assert!(!is_quotable("cargo\u{202E} test"));
        assert!(!is_quotable(&"x".repeat(MAX_QUOTED_BYTES + 1)));
    }
}
