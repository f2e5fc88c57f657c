//! Fills `{{column}}` placeholders in a task's text. An inserted value is never expanded again.

use troupe_core::text;

use crate::DependencyPattern;
use crate::rows::{Row, Rows};

pub(crate) struct Template(Vec<Piece>);

enum Piece {
    Text(String),
    Column(usize),
}

impl Template {
    /// Parses `source`. Braces around anything but a name are literal, and `{{!name}}` is a literal `{{name}}`.
    pub(crate) fn parse(source: &str, rows: Option<&Rows>) -> Result<Self, String> {
        let mut pieces = Vec::new();
        for part in source.split_inclusive("}}") {
            let braced = part.strip_suffix("}}").and_then(|part| part.rsplit_once("{{"));
            let Some((before, name)) = braced else {
                pieces.push(Piece::Text(part.into()));
                continue;
            };
            match (name.strip_prefix('!'), rows.and_then(|rows| rows.column_as_written(name))) {
                (Some(name), _) => pieces.push(Piece::Text(format!("{before}{{{{{name}}}}}"))),
                (None, Some(column)) => {
                    pieces.extend([Piece::Text(before.into()), Piece::Column(column)])
                }
                (None, None) if is_name(name) => {
                    return Err(describe_unknown_placeholder(name.trim(), rows));
                }
                (None, None) => pieces.push(Piece::Text(part.into())),
            }
        }
        Ok(Self(pieces))
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = usize> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Column(column) => Some(*column),
            Piece::Text(_) => None,
        })
    }

    pub(crate) fn fill(&self, row: &Row) -> String {
        let text = self.0.iter().map(|piece| match piece {
            Piece::Text(text) => text.as_str(),
            Piece::Column(column) => row.cell(*column).unwrap_or_default(),
        });
        text.collect()
    }

    /// Fills the template as a dependency pattern. A `*` in a row's value is literal, not a wildcard.
    pub(crate) fn fill_pattern(&self, row: &Row) -> DependencyPattern {
        let mut parts = Vec::new();
        let mut last = String::new();
        for piece in &self.0 {
            match piece {
                Piece::Column(column) => last += row.cell(*column).unwrap_or_default(),
                Piece::Text(text) => {
                    for letter in text.chars() {
                        match letter {
                            '*' => parts.push(std::mem::take(&mut last)),
                            _ => last.push(letter),
                        }
                    }
                }
            }
        }
        parts.push(last);
        DependencyPattern(parts)
    }
}

/// Finds the first `{{column}}` placeholder in `command`. Commands may not have any.
pub(crate) fn find_placeholder<'a>(command: &'a str, rows: &Rows) -> Option<&'a str> {
    let braced =
        command.split_inclusive("}}").filter_map(|part| part.strip_suffix("}}")?.rsplit_once("{{"));
    braced
        .map(|(_, name)| name.trim())
        .find(|name| is_name(name) || rows.column_as_written(name).is_some())
}

fn is_name(text: &str) -> bool {
    let text = text.trim();
    text.starts_with(char::is_alphabetic)
        && text.chars().all(|letter| letter.is_alphanumeric() || "_- ".contains(letter))
}

fn describe_unknown_placeholder(name: &str, rows: Option<&Rows>) -> String {
    let name = text::head(name, 100);
    let cause = rows.map_or("the task has no `each` to take it from".into(), |rows| {
        rows.describe_missing_column(name)
    });
    format!("`{{{{{name}}}}}`: {cause}. For the braces themselves, write `{{{{!{name}}}}}`")
}
