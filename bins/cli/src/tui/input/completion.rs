//! Completing `/commands` and `@files`.

use std::path::Path;

use super::Editor;
use super::menu::{listing, step};
use crate::tui::text::Row;

const MOST_FILES: usize = 200_000;
const MOST_OFFERS: usize = 50;
const ROWS: usize = 8;

/// What the word before the caret could become.
#[derive(Default)]
pub(crate) struct Completion {
    /// Where that word starts, and the word.
    word: (usize, String),
    /// Each with a remark.
    offers: Vec<(String, String)>,
    chosen: usize,
}

impl Completion {
    /// The word before the caret, if it is one to complete.
    pub(crate) fn word(editor: &Editor) -> Option<(usize, &str)> {
        let before = editor.before_caret();
        let word = before.rsplit(char::is_whitespace).next()?;
        let start = before.len() - word.len();
        (word.starts_with('@') || start == 0 && word.starts_with('/')).then_some((start, word))
    }

    pub(crate) fn new(editor: &Editor, commands: &[(String, String)], files: &[String]) -> Self {
        let Some((start, word)) = Self::word(editor) else { return Self::default() };
        let query = word[1..].to_lowercase();
        let offers = if word.starts_with('/') {
            let mut fitting = Vec::from_iter(commands.iter().filter(|it| it.0.contains(&query)));
            fitting.sort_by_key(|(name, _)| (name[1..] != query, !name[1..].starts_with(&query)));
            fitting.into_iter().cloned().collect()
        } else {
            let mut ranked =
                Vec::from_iter(files.iter().filter_map(|it| Some((rank(it, &query)?, it))));
            if ranked.len() > MOST_OFFERS {
                ranked.select_nth_unstable(MOST_OFFERS);
                ranked.truncate(MOST_OFFERS);
            }
            ranked.sort();
            ranked.into_iter().map(|(_, path)| (mention(path), String::new())).collect()
        };
        Self { word: (start, word.into()), offers, chosen: 0 }
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.offers.is_empty()
    }

    /// Whether Enter should only complete, and not also send.
    pub(crate) fn is_unfinished_path(&self) -> bool {
        self.word.1.starts_with('@') && self.offers[self.chosen].0 != self.word.1
    }

    pub(crate) fn step(&mut self, by: isize) {
        self.chosen = step(self.chosen, by, self.offers.len());
    }

    pub(crate) fn accept(&self, editor: &mut Editor) {
        let offer = &self.offers[self.chosen].0;
        let gap = if offer.ends_with('/') { "" } else { " " };
        editor.replace_from(self.word.0, &format!("{offer}{gap}"));
    }

    pub(crate) fn view(&self, width: usize) -> Vec<Row> {
        let offers = self.offers.iter().map(|(name, remark)| (name.clone(), remark.as_str()));
        listing(&Vec::from_iter(offers), self.chosen, width, ROWS)
    }
}

/// The project's files and folders, less what git ignores.
pub(crate) fn list_files(project: &Path) -> Vec<String> {
    let mut walk = ignore::WalkBuilder::new(project);
    let entries = walk.hidden(false).filter_entry(|it| it.file_name() != ".git").build().flatten();
    let name = |entry: ignore::DirEntry| {
        let path = entry.path().strip_prefix(project).ok()?.to_str()?;
        let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
        Some(format!("{path}{slash}"))
    };
    entries.skip(1).filter_map(name).take(MOST_FILES).collect()
}

/// Lower is better: the name's start, then anywhere in one piece, then letters in order.
fn rank(path: &str, query: &str) -> Option<(u8, usize)> {
    let path = path.to_lowercase();
    let name = path.trim_end_matches('/').rsplit('/').next()?;
    let mut letters = path.chars();
    let class = match () {
        () if path == query && path.ends_with('/') => return None,
        () if name.starts_with(query) || path.starts_with(query) => 0,
        () if name.contains(query) => 1,
        () if path.contains(query) => 2,
        () if query.chars().all(|wanted| letters.any(|it| it == wanted)) => 3,
        () => return None,
    };
    Some((class, path.len()))
}

fn mention(path: &str) -> String {
    if path.contains(char::is_whitespace) { format!("@\"{path}\"") } else { format!("@{path}") }
}
