//! A menu: a title and some items, each of which leads to an action of type `A`.

use crossterm::event::KeyCode::{Char, Down, Enter, PageDown, PageUp, Up};

use super::Key::{self, Ctrl, Plain};
use super::editor::PasteTooLong;
use super::{Editor, list};
use crate::tui::terminal::LiveArea;
use crate::tui::text::theme::{ACCENT, FAINT, PLAIN, STRONG};
use crate::tui::text::{Row, row, styled_span, wrap, wrap_with_prefix};

/// The most items that a filtered list shows at once.
const PAGE_ROWS: usize = 10;
/// The rows of the live area that a filtered list must leave for everything else.
const RESERVED_ROWS: usize = 7;
const FREE_TEXT_ROWS: usize = 4;

pub(crate) struct MenuItem<A> {
    label: String,
    remark: String,
    action: A,
}

impl<A> MenuItem<A> {
    pub(crate) fn new(label: impl Into<String>, remark: impl Into<String>, action: A) -> Self {
        Self { label: label.into(), remark: remark.into(), action }
    }
}

/// What typing does in a menu.
pub(crate) enum TypingMode<A> {
    /// A digit chooses the item with that number.
    SelectByDigit,
    /// The text filters the items. If no item is left, the function may make an action of the text.
    Filter(fn(String) -> Option<A>),
    /// The text is an answer of the user's own, unless it is an item's number.
    FreeText { placeholder: &'static str, into_action: Box<dyn Fn(String) -> A> },
}

pub(crate) struct Menu<A> {
    title: String,
    /// The last row, which explains the keys.
    hint: &'static str,
    items: Vec<MenuItem<A>>,
    typing: TypingMode<A>,
    /// Whether the items have numbers, by which they can be chosen.
    has_numbers: bool,
    editor: Editor,
    /// An index among the items that pass the filter.
    selected: usize,
}

impl<A: Clone> Menu<A> {
    pub(crate) fn new(
        title: impl Into<String>,
        items: Vec<MenuItem<A>>,
        typing: TypingMode<A>,
    ) -> Self {
        let hint = "enter chooses · esc goes back";
        Self {
            title: title.into(),
            hint,
            items,
            typing,
            has_numbers: true,
            editor: Editor::default(),
            selected: 0,
        }
    }

    pub(crate) fn with_hint(self, hint: &'static str) -> Self {
        Self { hint, ..self }
    }

    pub(crate) fn with_numbers(self, has_numbers: bool) -> Self {
        Self { has_numbers, ..self }
    }

    /// Returns an action if `key` makes a choice.
    pub(crate) fn handle_key(&mut self, key: Key) -> Option<A> {
        let count = self.matching_items().count();
        match key {
            Plain(Up) | Ctrl(Char('p')) => {
                self.selected = list::wrapping_move(self.selected, -1, count)
            }
            Plain(Down) | Ctrl(Char('n')) => {
                self.selected = list::wrapping_move(self.selected, 1, count)
            }
            Plain(PageUp) => self.selected = self.selected.saturating_sub(PAGE_ROWS),
            Plain(PageDown) => {
                self.selected = (self.selected + PAGE_ROWS).min(count.saturating_sub(1))
            }
            Plain(Enter) => return self.chosen_action(),
            Plain(Char(digit)) if !self.accepts_text() => {
                return self.action_by_number(&digit.to_string());
            }
            _ if self.accepts_text() && self.editor.handle_key(key) => self.selected = 0,
            _ => {}
        }
        None
    }

    pub(crate) fn accepts_text(&self) -> bool {
        !matches!(self.typing, TypingMode::SelectByDigit)
    }

    pub(crate) fn paste(&mut self, text: &str) -> Result<(), PasteTooLong> {
        self.editor.paste(text)
    }

    /// Removes the typed text, and returns it.
    pub(crate) fn take_text(&mut self) -> String {
        self.editor.take()
    }

    pub(crate) fn render(&mut self, width: usize, height: usize) -> LiveArea {
        let mut live = LiveArea::new(wrap(&row(STRONG, &self.title), width));
        match self.typing {
            TypingMode::SelectByDigit => live.rows.extend(self.numbered_rows(width)),
            TypingMode::Filter(_) => {
                live.append(self.editor.render(
                    styled_span(ACCENT, "/ "),
                    "type to narrow",
                    width,
                    1,
                ));
                live.rows.extend(self.filtered_rows(width, height));
            }
            TypingMode::FreeText { placeholder, .. } => {
                live.rows.extend(self.numbered_rows(width));
                let prefix = styled_span(ACCENT, "› ");
                live.append(self.editor.render(prefix, placeholder, width, FREE_TEXT_ROWS));
            }
        }
        live.rows.push(row(FAINT, format!("  {}", self.hint)));
        live
    }

    fn chosen_action(&self) -> Option<A> {
        let selected = self.matching_items().nth(self.selected).map(|item| item.action.clone());
        let text = self.editor.text();
        match (&self.typing, text.trim()) {
            (TypingMode::SelectByDigit, _) | (_, "") => selected,
            (TypingMode::Filter(into_action), text) => {
                selected.or_else(|| into_action(text.into()))
            }
            (TypingMode::FreeText { into_action, .. }, text) => {
                self.action_by_number(text).or_else(|| Some(into_action(text.into())))
            }
        }
    }

    fn action_by_number(&self, number: &str) -> Option<A> {
        let index = number.parse::<usize>().ok().filter(|_| self.has_numbers)?.checked_sub(1)?;
        Some(self.items.get(index)?.action.clone())
    }

    /// The items that contain every word of the filter. Without a filter, that is all of them.
    fn matching_items(&self) -> impl Iterator<Item = &MenuItem<A>> {
        let filter = match self.typing {
            TypingMode::Filter(_) => self.editor.text().to_lowercase(),
            _ => String::new(),
        };
        self.items.iter().filter(move |item| {
            let text = format!("{} {}", item.label, item.remark).to_lowercase();
            filter.split_whitespace().all(|word| text.contains(word))
        })
    }

    fn filtered_rows(&self, width: usize, height: usize) -> Vec<Row> {
        let entries: Vec<_> =
            self.matching_items().map(|item| (item.label.as_str(), item.remark.as_str())).collect();
        if entries.is_empty() {
            return vec![row(FAINT, "  nothing matches")];
        }
        let list_height = height.saturating_sub(RESERVED_ROWS).clamp(1, PAGE_ROWS);
        list::render(&entries, self.selected, width, list_height)
    }

    fn numbered_rows(&self, width: usize) -> Vec<Row> {
        let text = self.editor.text();
        let mut rows = Vec::new();
        for (index, item) in self.items.iter().enumerate() {
            let number = (index + 1).to_string();
            let is_selected = match text.trim() {
                "" => index == self.selected,
                text => self.has_numbers && text == number,
            };
            let (marker, style) = if is_selected { ('❯', ACCENT) } else { (' ', PLAIN) };
            let remark = styled_span(FAINT, format!(" {}", item.remark));
            let line = Row::from_iter([styled_span(style, &item.label), remark]);
            let prefix = if self.has_numbers {
                format!("{marker} {number}. ")
            } else {
                format!("{marker} ")
            };
            rows.extend(wrap_with_prefix(styled_span(style, prefix), &line, width));
        }
        rows
    }
}
