//! The entries of a conversation, and their rows.

use std::sync::Arc;

use ratatui::style::Style;
use troupe_actors::{Approval, Todo, TodoStatus};

use super::call::{CallEntry, input_rows};
use crate::tui::text::theme::{ACCENT, FAINT, PLAIN, STRONG, WARN};
use crate::tui::text::{
    Row, diff, escape_invisible, markdown, row, styled_span, wrap, wrap_with_prefix,
};

/// Of a longer prompt, only the two ends are shown.
const PROMPT_ROWS: usize = 20;
const PROMPT_CHARS: usize = 10_000;

pub(super) enum Entry {
    Prompt(String),
    /// The model's text, in Markdown.
    Text(String),
    Call(Box<CallEntry>),
    /// A line that starts with a sign and a space.
    Notice(Style, String),
    Todos(Vec<Todo>),
    Approval {
        approval: Arc<Approval>,
        /// Who makes the call, as the subject of a sentence.
        caller: String,
    },
    /// The output of a `/command`.
    Lines(Vec<Row>),
}

impl Entry {
    /// The entry's rows. The first row is blank, to set the entry apart from the previous entry.
    pub(super) fn rows(&self, width: usize) -> Vec<Row> {
        let mut rows = match self {
            Self::Text(text) => return markdown::rows(text, width),
            Self::Prompt(text) => prompt_rows(STRONG, text, width),
            Self::Call(call) => call.rows(width),
            Self::Notice(style, line) => {
                let (sign, text) = line.split_once(' ').unwrap_or(("", line));
                wrap_with_prefix(styled_span(*style, format!("{sign} ")), &row(*style, text), width)
            }
            Self::Todos(todos) => todos.iter().flat_map(|todo| todo_rows(todo, width)).collect(),
            Self::Approval { approval, caller } => approval_rows(approval, caller, width),
            Self::Lines(lines) => lines.iter().flat_map(|line| wrap(line, width)).collect(),
        };
        rows.insert(0, Row::default());
        rows
    }

    /// Whether the entry is a notice or a one-row call. Two such entries need no blank row between.
    pub(super) fn is_compact(&self, width: usize) -> bool {
        match self {
            Self::Call(call) => call.rows(width).len() == 1,
            Self::Notice(..) => true,
            _ => false,
        }
    }
}

pub(crate) fn prompt_rows(style: Style, text: &str, width: usize) -> Vec<Row> {
    let text = troupe_actors::text::clip(text.trim_end(), PROMPT_CHARS);
    let mut rows = wrap_with_prefix(styled_span(ACCENT, "› "), &row(style, text), width);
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
    wrap_with_prefix(styled_span(style, mark), &row(style, &todo.content), width)
}

/// Nothing is shortened or hidden, because the user approves all of it.
fn approval_rows(approval: &Approval, caller: &str, width: usize) -> Vec<Row> {
    let mut input = approval.input.clone();
    for value in input.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()) {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        *value = escape_invisible(&text).into();
    }

    let (action, body) = match (&approval.diff, approval.tool.as_str()) {
        (Some(diff), _) => {
            ("make this change".into(), diff::rows(&escape_invisible(diff), width, usize::MAX))
        }
        (None, "Execute") => ("run".into(), input_rows("Execute", &input, width)),
        (None, tool) => (format!("call {tool}"), input_rows(tool, &input, width)),
    };

    let heading = row(STRONG, format!("{caller} wants to {action}:"));
    let mut rows = wrap_with_prefix(styled_span(WARN, "? "), &heading, width);
    rows.extend(body);
    rows.extend(wrap_with_prefix(styled_span(PLAIN, "  "), &row(FAINT, &approval.reason), width));
    rows
}
