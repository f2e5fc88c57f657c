//! Jupyter notebooks, as a listing of cells that a model can read and edit.
//!
//! | File | Job |
//! |---|---|
//! | `listing` | Writes the listing, and parses an edited one |
//! | `outputs` | A cell's outputs as short text |
//! | `edit` | Decides whether an edit is meant for the listing or for the JSON |
//! | `json_checks` | Finds the damage that an edit of the JSON would do |
//! | `write_back` | Changes only those bytes of the JSON that the edited listing requires |

mod edit;
mod json_checks;
mod listing;
mod outputs;
mod write_back;

use std::borrow::Cow;
use std::path::Path;

use jsonc_parser::ast::{Object, Value};
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use serde::de::IgnoredAny;

pub(super) use self::edit::{patch, replace};
use crate::editing::split_bom;

const FORMAT_FIELD: &str = "\"nbformat\"";
/// How many objects in one printed text are tried, so that other JSON costs little.
const MAX_PRINTED_CANDIDATES: usize = 100;
/// How much of one printed text is parsed in all, since the Script's actor waits meanwhile.
const MAX_PARSED_BYTES: usize = 8 << 20;

/// A notebook of format 4, with the place of each part in its JSON.
struct Notebook<'a> {
    json: &'a str,
    root: Object<'a>,
    cells: Vec<Cell<'a>>,
}

struct Cell<'a> {
    object: Object<'a>,
    kind: String,
    source: String,
}

impl<'a> Notebook<'a> {
    fn from_file(path: &Path, content: &'a [u8]) -> Option<Self> {
        let json = has_notebook_name(path).then(|| str::from_utf8(split_bom(content).1))?;
        Self::parse(json.ok()?)
    }

    fn parse(json: &'a str) -> Option<Self> {
        // This is JSON as Python writes it, which includes `NaN`.
        let options = ParseOptions {
            allow_comments: false,
            allow_loose_object_property_names: false,
            allow_trailing_commas: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
            allow_bare_decimal_point_numbers: false,
            allow_non_finite_numbers: true,
            allow_extended_string_escapes: false,
        };
        let parsed = parse_to_ast(json, &CollectOptions::default(), &options).ok()?;
        let Value::Object(root) = parsed.value? else { return None };
        root.get_number("nbformat")?;
        let cells =
            root.get_array("cells")?.elements.iter().map(Cell::parse).collect::<Option<_>>()?;
        Some(Self { json, root, cells })
    }
}

impl<'a> Cell<'a> {
    fn parse(value: &Value<'a>) -> Option<Self> {
        let object = value.as_object()?;
        let kind = object.get_string("cell_type")?.value.to_string();
        let source = multiline_text(&object.get("source")?.value)?;
        listing::CELL_KINDS.contains(&&*kind).then(|| Self { object: object.clone(), kind, source })
    }
}

/// Reads text that is stored as one string, or as a list of lines.
fn multiline_text(value: &Value<'_>) -> Option<String> {
    match value {
        Value::StringLit(text) => Some(text.value.to_string()),
        Value::Array(lines) => {
            lines.elements.iter().map(|line| Some(&*line.as_string_lit()?.value)).collect()
        }
        _ => None,
    }
}

fn has_notebook_name(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ipynb"))
}

/// The listing of the file at `path`, if it is a notebook.
pub(crate) fn listing_of(path: &Path, content: &[u8]) -> Option<String> {
    Some(listing::write(&Notebook::from_file(path, content)?).text())
}

/// Whether `new` is no notebook, although it replaces one or is copied from a listing.
pub(super) fn would_be_damaged(path: &Path, old: &[u8], new: &[u8]) -> bool {
    has_notebook_name(path)
        && Notebook::from_file(path, new).is_none()
        && (String::from_utf8_lossy(new).lines().any(listing::is_marker)
            || Notebook::from_file(path, old).is_some())
}

/// Replaces each whole notebook in `printed` with its listing. A Script reads a notebook as JSON,
/// which it can parse or copy, but which is of little use to the model.
pub fn show_notebooks_in(printed: &str) -> Cow<'_, str> {
    if !printed.contains(FORMAT_FIELD) {
        return printed.into();
    }
    let starts_like_notebook = |start: &usize| {
        let fields = printed[start + 1..].trim_start();
        ["\"cells\"", "\"metadata\"", "\"nbformat"].iter().any(|name| fields.starts_with(name))
    };

    let mut shown = String::new();
    let mut copied = 0;
    let mut failures = 0;
    let mut bytes_left = MAX_PARSED_BYTES;
    for start in printed.match_indices('{').map(|(start, _)| start).filter(starts_like_notebook) {
        if failures >= MAX_PRINTED_CANDIDATES || bytes_left == 0 {
            break;
        }
        if start < copied {
            continue;
        }
        let rest = &printed[start..printed.floor_char_boundary(start + bytes_left)];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        // With a `NaN` in it, a notebook's end is not found, but it may be the end of the text.
        let (json, is_cut_off) = match values.next() {
            Some(Ok(_)) => (&rest[..values.byte_offset()], false),
            Some(Err(error)) => (rest.trim_end(), error.is_eof()),
            None => break,
        };
        bytes_left -= json.len();

        let may_be_notebook = !is_cut_off && json.contains(FORMAT_FIELD);
        let Some(notebook) = may_be_notebook.then(|| Notebook::parse(json)).flatten() else {
            failures += 1;
            continue;
        };
        shown += &printed[copied..start];
        shown += listing::write(&notebook).text().trim_end_matches('\n');
        copied = start + json.len();
    }
    if copied == 0 { printed.into() } else { (shown + &printed[copied..]).into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn printed_text_is_left_alone_unless_it_has_a_notebook_within_the_limit() {
        let notebook = |padding: usize| {
            let cells = r#"[{"cell_type": "code", "source": "x = 1"}]"#;
            format!(r#"{{"cells": {cells}, "nbformat": 4, "padding": "{}"}}"#, "é".repeat(padding))
        };
        let is_left_alone = |text: &str| matches!(show_notebooks_in(text), Cow::Borrowed(_));

        assert!(!is_left_alone(&notebook(1)));
        assert!(is_left_alone(r#"{"metadata": 1} has no "nbformat""#));
        assert!(is_left_alone(&notebook(MAX_PARSED_BYTES / 2)));
    }
}
