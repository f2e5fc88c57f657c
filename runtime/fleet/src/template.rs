//! `{{column}}` in a task's text. A value is put in once, and never read again.

use troupe_core::text;

use crate::Need;
use crate::rows::{Row, Rows};

pub(crate) struct Template(Vec<Piece>);

enum Piece {
    Text(String),
    Column(usize),
}

impl Template {
    /// Braces around anything but a name are text, and `{{!name}}` is the text `{{name}}`.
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
                (None, None) if is_name(name) => return Err(no_column(name.trim(), rows)),
                (None, None) => pieces.push(Piece::Text(part.into())),
            }
        }
        Ok(Self(pieces))
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = usize> {
        self.0.iter().filter_map(|piece| {
            if let Piece::Column(column) = piece { Some(*column) } else { None }
        })
    }

    pub(crate) fn fill(&self, row: &Row) -> String {
        let text = self.0.iter().map(|piece| match piece {
            Piece::Text(text) => text.as_str(),
            Piece::Column(column) => row.cell(*column).unwrap_or_default(),
        });
        text.collect()
    }

    /// Only a `*` of the template's own stands for any text.
    pub(crate) fn need(&self, row: &Row) -> Need {
        let (mut parts, mut last) = (Vec::new(), String::new());
        for piece in &self.0 {
            match piece {
                Piece::Column(column) => last += row.cell(*column).unwrap_or_default(),
                Piece::Text(text) => text.chars().for_each(|it| match it {
                    '*' => parts.push(std::mem::take(&mut last)),
                    _ => last.push(it),
                }),
            }
        }
        parts.push(last);
        Need(parts)
    }
}

/// The columns that `command` names as `$ROW_column` or `${ROW_column}`.
pub(crate) fn variables(command: &str) -> impl Iterator<Item = &str> {
    command.split('$').skip(1).filter_map(|rest| {
        let rest = rest.strip_prefix('{').unwrap_or(rest).strip_prefix("ROW_")?;
        rest.split(|it: char| !it.is_ascii_alphanumeric() && it != '_')
            .next()
            .filter(|it| !it.is_empty())
    })
}

/// The first column that `command` would have spliced in.
pub(crate) fn spliced<'a>(command: &'a str, rows: &Rows) -> Option<&'a str> {
    let braced =
        command.split_inclusive("}}").filter_map(|part| part.strip_suffix("}}")?.rsplit_once("{{"));
    braced
        .map(|(_, name)| name.trim())
        .find(|name| is_name(name) || rows.column_as_written(name).is_some())
}

fn is_name(text: &str) -> bool {
    let text = text.trim();
    text.starts_with(char::is_alphabetic)
        && text.chars().all(|it| it.is_alphanumeric() || "_- ".contains(it))
}

fn no_column(name: &str, rows: Option<&Rows>) -> String {
    let name = text::head(name, 100);
    let cause =
        rows.map_or("the task has no `each` to take it from".into(), |rows| rows.lacks(name));
    format!("`{{{{{name}}}}}`: {cause}. For the braces themselves, write `{{{{!{name}}}}}`")
}
