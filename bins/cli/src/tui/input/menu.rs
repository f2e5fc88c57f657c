//! A choice among a few things.

use crossterm::event::KeyCode::{Char, Down, Enter, PageDown, PageUp, Up};
use unicode_width::UnicodeWidthStr;

use super::Editor;
use super::Key::{self, Ctrl, Plain};
use crate::tui::terminal::Live;
use crate::tui::text::theme::{ACCENT, FAINT, PLAIN, STRONG};
use crate::tui::text::{Row, clip, hang, piece, row, wrap};

const ROWS: usize = 10;

pub(crate) struct Item<A> {
    label: String,
    remark: String,
    action: A,
}

impl<A> Item<A> {
    pub(crate) fn new(label: impl Into<String>, remark: impl Into<String>, action: A) -> Self {
        Self { label: label.into(), remark: remark.into(), action }
    }
}

/// What typing does in a menu.
pub(crate) enum Typing<A> {
    /// A digit chooses.
    Chooses,
    /// It narrows the list. If nothing is left, this may make a choice of the text.
    Narrows(fn(String) -> Option<A>),
    /// It is an answer in place of those listed, unless it is the number of one. With a hint.
    Answers(&'static str, Box<dyn Fn(String) -> A>),
}

pub(crate) struct Menu<A> {
    title: String,
    hint: &'static str,
    items: Vec<Item<A>>,
    typing: Typing<A>,
    pub(crate) typed: Editor,
    chosen: usize,
}

impl<A: Clone> Menu<A> {
    pub(crate) fn new(title: impl Into<String>, items: Vec<Item<A>>, typing: Typing<A>) -> Self {
        let hint = "enter chooses · esc goes back";
        Self { title: title.into(), hint, items, typing, typed: Editor::default(), chosen: 0 }
    }

    pub(crate) fn hint(self, hint: &'static str) -> Self {
        Self { hint, ..self }
    }

    /// Gives the action, if `key` settles the choice.
    pub(crate) fn key(&mut self, key: Key) -> Option<A> {
        let count = self.shown().count();
        match (key, &self.typing) {
            (Plain(Up) | Ctrl(Char('p')), _) => self.chosen = step(self.chosen, -1, count),
            (Plain(Down) | Ctrl(Char('n')), _) => self.chosen = step(self.chosen, 1, count),
            (Plain(PageUp), _) => self.chosen = self.chosen.saturating_sub(ROWS),
            (Plain(PageDown), _) => self.chosen = (self.chosen + ROWS).min(count.saturating_sub(1)),
            (Plain(Enter), _) => return self.choice(),
            (Plain(Char(typed)), Typing::Chooses) => {
                return self.numbered(&typed.to_string()).map(|it| it.action.clone());
            }
            (_, Typing::Chooses) => {}
            _ if self.typed.key(key) => self.chosen = 0,
            _ => {}
        }
        None
    }

    pub(crate) fn takes_text(&self) -> bool {
        !matches!(self.typing, Typing::Chooses)
    }

    fn choice(&self) -> Option<A> {
        let (typed, chosen) = (self.typed.text(), self.shown().nth(self.chosen));
        let action = |item: Option<&Item<A>>| item.map(|it| it.action.clone());
        match (&self.typing, typed.trim()) {
            (Typing::Chooses, _) | (_, "") => action(chosen),
            (Typing::Narrows(make), typed) => action(chosen).or_else(|| make(typed.into())),
            (Typing::Answers(_, make), typed) => {
                Some(action(self.numbered(typed)).unwrap_or_else(|| make(typed.into())))
            }
        }
    }

    fn numbered(&self, number: &str) -> Option<&Item<A>> {
        self.items.get(number.parse::<usize>().ok()?.checked_sub(1)?)
    }

    fn shown(&self) -> impl Iterator<Item = &Item<A>> {
        let narrows = matches!(self.typing, Typing::Narrows(_));
        let query = if narrows { self.typed.text().to_lowercase() } else { String::new() };
        self.items.iter().filter(move |item| {
            let words = format!("{} {}", item.label, item.remark).to_lowercase();
            query.split_whitespace().all(|word| words.contains(word))
        })
    }

    pub(crate) fn view(&mut self, width: usize, height: usize) -> Live {
        let mut live = Live { rows: wrap(&row(STRONG, &self.title), width), caret: None };
        let narrows = matches!(self.typing, Typing::Narrows(_));
        if narrows {
            live.append(self.typed.view(piece(ACCENT, "/ "), "type to narrow", width, 1));
            let items = self.shown().map(|item| (item.label.clone(), item.remark.as_str()));
            let room = ROWS.min(height.saturating_sub(7)).max(1);
            let rows = listing(&Vec::from_iter(items), self.chosen, width, room);
            live.rows.extend(rows.is_empty().then(|| row(FAINT, "  nothing listed fits")));
            live.rows.extend(rows);
        } else {
            let typed = self.typed.text();
            for (index, item) in self.items.iter().enumerate() {
                let is_chosen = match typed.trim() {
                    "" => index == self.chosen,
                    typed => typed == (index + 1).to_string(),
                };
                let (mark, style) = if is_chosen { ('❯', ACCENT) } else { (' ', PLAIN) };
                let remark = piece(FAINT, format!(" {}", item.remark));
                let words = Row::from_iter([piece(style, &item.label), remark]);
                live.rows.extend(hang(
                    piece(style, format!("{mark} {}. ", index + 1)),
                    &words,
                    width,
                ));
            }
        }
        if let Typing::Answers(hint, _) = self.typing {
            live.append(self.typed.view(piece(ACCENT, "› "), hint, width, 4));
        }
        live.rows.push(row(FAINT, format!("  {}", self.hint)));
        live
    }
}

pub(super) fn step(index: usize, by: isize, count: usize) -> usize {
    (index as isize + by).checked_rem_euclid(count as isize).unwrap_or(0) as usize
}

/// At most `height` labels around the chosen one, with their remarks in a column.
pub(super) fn listing(
    items: &[(String, &str)],
    chosen: usize,
    width: usize,
    height: usize,
) -> Vec<Row> {
    let first = (chosen + 1).saturating_sub(height);
    let remarks = items.iter().map(|(_, remark)| remark.width()).max().unwrap_or(0);
    let widest = items.iter().map(|(label, _)| label.width()).max().unwrap_or(0);
    let column = widest.min(width.saturating_sub(remarks + 4).max(width / 2));
    let paint = |(index, (label, remark)): (usize, &(String, &str))| {
        let (mark, style) = if index == chosen { ("❯ ", ACCENT) } else { ("  ", PLAIN) };
        let mut line = clip(&row(style, format!("{mark}{label}")), column + 2);
        let gap = " ".repeat(column + 4 - line.width());
        line.extend((!remark.is_empty()).then(|| piece(FAINT, gap + remark)));
        line
    };
    let mut rows = Vec::from_iter(items.iter().enumerate().skip(first).take(height).map(paint));
    if let more @ 1.. = items.len().saturating_sub(first + height) {
        rows.push(row(FAINT, format!("  … {more} more")));
    }
    rows
}
