//! The things that a conversation is made of, as rows.

use std::sync::Arc;

use ratatui::style::Style;
use troupe_actors::{Approval, Todo, TodoStatus};

use super::call::{Call, input_rows};
use crate::tui::text::theme::{ACCENT, FAINT, PLAIN, STRONG, WARN};
use crate::tui::text::{Row, diff, hang, markdown, piece, row, spelled_out, wrap};

/// Of a longer prompt, only the two ends are shown.
const PROMPT_ROWS: usize = 20;
const PROMPT_CHARS: usize = 10_000;

pub(super) enum Entry {
    Prompt(String),
    /// The model's, in Markdown.
    Words(String),
    Call(Box<Call>),
    /// It starts with a sign and a space.
    Notice(Style, String),
    Todos(Vec<Todo>),
    /// What is asked, and who asks.
    Approval(Arc<Approval>, String),
    /// A command's output.
    Lines(Vec<Row>),
}

impl Entry {
    /// The first of them is blank.
    pub(super) fn rows(&self, width: usize) -> Vec<Row> {
        let mut rows = match self {
            Self::Words(text) => return markdown::rows(text, width),
            Self::Prompt(text) => prompt_rows(STRONG, text, width),
            Self::Call(call) => call.rows(width),
            Self::Notice(style, words) => {
                let (sign, words) = words.split_once(' ').unwrap_or(("", words));
                hang(piece(*style, format!("{sign} ")), &row(*style, words), width)
            }
            Self::Todos(todos) => todos.iter().flat_map(|it| todo_rows(it, width)).collect(),
            Self::Approval(approval, who) => approval_rows(approval, who, width),
            Self::Lines(lines) => lines.iter().flat_map(|line| wrap(line, width)).collect(),
        };
        rows.insert(0, Row::default());
        rows
    }

    /// Whether it needs no blank row between it and another such.
    pub(super) fn is_brief(&self, width: usize) -> bool {
        match self {
            Self::Call(call) => call.rows(width).len() == 1,
            other => matches!(other, Self::Notice(..)),
        }
    }
}

pub(crate) fn prompt_rows(style: Style, text: &str, width: usize) -> Vec<Row> {
    let text = troupe_actors::text::clip(text.trim_end(), PROMPT_CHARS);
    let mut rows = hang(piece(ACCENT, "› "), &row(style, text), width);
    if rows.len() > PROMPT_ROWS {
        rows.splice(PROMPT_ROWS / 2..rows.len() - PROMPT_ROWS / 4, [row(FAINT, "  ⋮")]);
    }
    rows
}

pub(super) fn todo_rows(todo: &Todo, width: usize) -> Vec<Row> {
    let (style, mark) = match todo.status {
        TodoStatus::Completed => (FAINT, "  [x] "),
        TodoStatus::InProgress => (STRONG, "  [>] "),
        TodoStatus::Pending => (PLAIN, "  [ ] "),
    };
    hang(piece(style, mark), &row(style, &todo.content), width)
}

/// Nothing is left out, since the user answers for all of it.
fn approval_rows(approval: &Approval, who: &str, width: usize) -> Vec<Row> {
    let mut input = approval.input.clone();
    for value in input.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()) {
        *value = spelled_out(&value.as_str().map_or_else(|| value.to_string(), Into::into)).into();
    }
    let (deed, body) = match (&approval.diff, approval.tool.as_str()) {
        (Some(diff), _) => {
            ("make this change".into(), diff::rows(&spelled_out(diff), width, usize::MAX))
        }
        (None, "Execute") => ("run".into(), input_rows("Execute", &input, width)),
        (None, tool) => (format!("call {tool}"), input_rows(tool, &input, width)),
    };
    let mut rows = hang(piece(WARN, "? "), &row(STRONG, format!("{who} wants to {deed}:")), width);
    rows.extend(body);
    rows.extend(hang(piece(PLAIN, "  "), &row(FAINT, &approval.reason), width));
    rows
}
