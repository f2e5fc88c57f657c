//! Completing `/commands` and `@paths`.

use super::{Editor, list};
use crate::tui::text::Row;

const MAX_PATH_SUGGESTIONS: usize = 50;
const VISIBLE_ROWS: usize = 8;

#[derive(Clone)]
pub(crate) struct Suggestion {
    /// What replaces the word, including the leading `/` or `@`.
    pub(crate) text: String,
    pub(crate) description: String,
}

/// The suggestions for the word before the caret.
#[derive(Default)]
pub(crate) struct Completion {
    word: String,
    /// The byte offset of the word in the editor.
    word_start: usize,
    suggestions: Vec<Suggestion>,
    selected: usize,
}

/// How well a path matches a query, the best first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum MatchQuality {
    Prefix,
    InName,
    InPath,
    /// The path has the query's letters in order, with others between them.
    Subsequence,
}

impl Completion {
    pub(crate) fn new(editor: &Editor, commands: &[Suggestion], paths: &[String]) -> Self {
        let before_caret = editor.before_caret();
        let word = before_caret.rsplit(char::is_whitespace).next().unwrap_or_default();
        let word_start = before_caret.len() - word.len();

        let suggestions = if let Some(query) = word.strip_prefix('@') {
            matching_paths(paths, &query.to_lowercase())
        } else if let Some(query) = word.strip_prefix('/')
            && word_start == 0
        {
            matching_commands(commands, &query.to_lowercase())
        } else {
            return Self::default();
        };
        Self { word: word.into(), word_start, suggestions, selected: 0 }
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.suggestions.is_empty()
    }

    /// Whether the word is a path, even if nothing matches it.
    pub(crate) fn is_for_path(&self) -> bool {
        self.word.starts_with('@')
    }

    /// Whether Enter should only complete the word, and not also send the prompt.
    pub(crate) fn is_unfinished_path(&self) -> bool {
        self.is_for_path() && self.suggestions[self.selected].text != self.word
    }

    pub(crate) fn move_selection(&mut self, offset: isize) {
        self.selected = list::wrapping_move(self.selected, offset, self.suggestions.len());
    }

    /// Replaces the word with the selected suggestion. The completion must be open.
    pub(crate) fn accept(&self, editor: &mut Editor) {
        let text = &self.suggestions[self.selected].text;
        let space = if text.ends_with('/') { "" } else { " " };
        editor.replace_before_caret(self.word_start, &format!("{text}{space}"));
    }

    pub(crate) fn render(&self, width: usize) -> Vec<Row> {
        let entries: Vec<_> = self
            .suggestions
            .iter()
            .map(|suggestion| (suggestion.text.as_str(), suggestion.description.as_str()))
            .collect();
        list::render(&entries, self.selected, width, VISIBLE_ROWS)
    }
}

/// An exact match comes first, then the names that start with `query`, then the rest.
fn matching_commands(commands: &[Suggestion], query: &str) -> Vec<Suggestion> {
    let mut matches: Vec<_> = commands
        .iter()
        .filter(|command| command.text.to_lowercase().contains(query))
        .cloned()
        .collect();
    matches.sort_by_key(|command| {
        let name = command.text[1..].to_lowercase();
        (name != query, !name.starts_with(query))
    });
    matches
}

fn matching_paths(paths: &[String], query: &str) -> Vec<Suggestion> {
    let mut ranked: Vec<_> =
        paths.iter().filter_map(|path| Some((rank_path(path, query)?, path))).collect();
    if ranked.len() > MAX_PATH_SUGGESTIONS {
        ranked.select_nth_unstable(MAX_PATH_SUGGESTIONS);
        ranked.truncate(MAX_PATH_SUGGESTIONS);
    }
    ranked.sort();

    let suggest = |(_, path): (_, &String)| {
        let needs_quotes = path.contains(char::is_whitespace);
        let text = if needs_quotes { format!("@\"{path}\"") } else { format!("@{path}") };
        Suggestion { text, description: String::new() }
    };
    ranked.into_iter().map(suggest).collect()
}

/// Lower is better. Of two paths that match equally well, the shorter wins.
fn rank_path(path: &str, query: &str) -> Option<(MatchQuality, usize)> {
    let path = path.to_lowercase();
    // Once a folder's path is typed in full, only its contents are worth suggesting.
    if path == query && path.ends_with('/') {
        return None;
    }

    let name = path.trim_end_matches('/').rsplit('/').next()?;
    let mut letters = path.chars();
    let quality = if name.starts_with(query) || path.starts_with(query) {
        MatchQuality::Prefix
    } else if name.contains(query) {
        MatchQuality::InName
    } else if path.contains(query) {
        MatchQuality::InPath
    } else if query.chars().all(|wanted| letters.any(|letter| letter == wanted)) {
        MatchQuality::Subsequence
    } else {
        return None;
    };
    Some((quality, path.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_ranked_by_where_the_query_matches() {
        let paths = ["m/a/i/n", "domain/x", "other", "my domain", "src/main.rs"].map(String::from);
        let found = matching_paths(&paths, "main").into_iter().map(|suggestion| suggestion.text);
        let expected = ["@src/main.rs", "@\"my domain\"", "@domain/x", "@m/a/i/n"];
        assert_eq!(Vec::from_iter(found), expected);
    }
}
