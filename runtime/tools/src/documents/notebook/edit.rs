//! Applies an edit to a notebook. The text to change may have been copied from the cells' sources,
//! from the whole listing, or from the JSON, and it is looked for in that order.

use std::path::Path;

use bstr::ByteSlice;
use serde::de::IgnoredAny;

use super::listing::{self, Listing};
use super::{Notebook, write_back};
use crate::editing::{self, Mismatch, Replaced, split_bom};

/// Stands for a line that is no source, so that an edit cannot match it and lines keep their numbers.
const HIDDEN_LINE: &str = "\0\n";
const WOULD_BE_INVALID: &str = "it would no longer be a valid notebook. Edit a cell's source as \
    Read shows it, without JSON's quotes and escapes.";

/// Like [`editing::replace`], but understands a notebook's listing.
pub(crate) fn replace(
    path: &Path,
    content: &[u8],
    old: &str,
    new: &str,
    all: bool,
) -> Result<Replaced, Mismatch> {
    let replace_in = |text: &[u8]| editing::replace(text, old, new, all);
    let Some(notebook) = Notebook::from_file(path, content) else { return replace_in(content) };

    // Only JSON ends a line of source this way, although `old` may match the source as well.
    if new.contains("\\n\",\n")
        && let Ok(replaced) = replace_in(content)
        && is_still_valid(path, content, &replaced.content)
    {
        return Ok(replaced);
    }
    edit_notebook(path, content, &notebook, replace_in, |replaced| &mut replaced.content)
}

/// Applies a patch with `apply`, to a notebook or to any other file.
pub(crate) fn patch(
    path: &Path,
    content: &[u8],
    mut apply: impl FnMut(&[u8]) -> Result<Vec<u8>, Mismatch>,
) -> Result<Vec<u8>, Mismatch> {
    match Notebook::from_file(path, content) {
        Some(notebook) => edit_notebook(path, content, &notebook, apply, |patched| patched),
        None => apply(content),
    }
}

/// `text_of` gives the edited text in what `edit` returns, and that becomes the file's content.
fn edit_notebook<T>(
    path: &Path,
    content: &[u8],
    notebook: &Notebook<'_>,
    mut edit: impl FnMut(&[u8]) -> Result<T, Mismatch>,
    text_of: fn(&mut T) -> &mut Vec<u8>,
) -> Result<T, Mismatch> {
    let listing = listing::write(notebook);
    let to_json = |mut edited: T| {
        let text = text_of(&mut edited);
        let cells = listing.parse_edited(&text.to_str_lossy());
        let cells = cells.map_err(|error| Mismatch::Notebook(error.to_string()))?;
        let json = write_back::apply(notebook, &listing.cells, &cells);
        *text = [split_bom(content).0, json.as_bytes()].concat();
        Ok(edited)
    };

    let (sources, hidden) = hide_all_but_sources(&listing);
    match edit(sources.as_bytes()) {
        Ok(mut edited) => {
            let text = text_of(&mut edited);
            *text = restore_hidden(&text.to_str_lossy(), &hidden)?.into();
            return to_json(edited);
        }
        Err(mismatch) if is_not_found(&mismatch) => {}
        Err(mismatch) => return Err(mismatch),
    }

    let in_listing = match edit(listing.text().as_bytes()).and_then(to_json) {
        Ok(edited) => return Ok(edited),
        Err(mismatch) => mismatch,
    };
    match edit(content) {
        Ok(mut edited) => {
            let is_valid = is_still_valid(path, content, text_of(&mut edited));
            is_valid.then_some(edited).ok_or_else(|| Mismatch::Notebook(WOULD_BE_INVALID.into()))
        }
        Err(in_json) if is_not_found(&in_listing) && !is_not_found(&in_json) => Err(in_json),
        Err(_) => Err(in_listing),
    }
}

/// Returns the listing with [`HIDDEN_LINE`] for each line that is no source, and those lines.
fn hide_all_but_sources(listing: &Listing) -> (String, Vec<String>) {
    let mut sources = String::from(HIDDEN_LINE);
    let mut hidden = vec![listing.heading.clone()];
    for cell in &listing.cells {
        hidden.push(cell.marker());
        sources.extend([HIDDEN_LINE, &cell.source_lines]);
        for line in cell.outputs.concat().split_inclusive('\n') {
            hidden.push(line.into());
            sources += HIDDEN_LINE;
        }
    }
    (sources, hidden)
}

fn restore_hidden(sources: &str, hidden: &[String]) -> Result<String, Mismatch> {
    let parts = Vec::from_iter(sources.split(HIDDEN_LINE));
    if parts.len() != hidden.len() + 1 {
        return Err(Mismatch::Notebook("a cell has a line that ends in a NUL character.".into()));
    }

    let mut text = String::new();
    for (index, part) in parts.into_iter().enumerate() {
        text += part;
        // The edit may have taken the newline of a cell's last line.
        if !part.is_empty() && !part.ends_with('\n') {
            text.push('\n');
        }
        text.extend(hidden.get(index).map(String::as_str));
    }
    Ok(text)
}

fn is_not_found(mismatch: &Mismatch) -> bool {
    match mismatch {
        Mismatch::Hunk(_, inner) => is_not_found(inner),
        other => matches!(other, Mismatch::Missing(_) | Mismatch::Anchor(_)),
    }
}

/// Whether `new` is a notebook, and is strict JSON if `old` was.
fn is_still_valid(path: &Path, old: &[u8], new: &[u8]) -> bool {
    let is_strict = |json| serde_json::from_slice::<IgnoredAny>(split_bom(json).1).is_ok();
    Notebook::from_file(path, new).is_some() && (is_strict(new) || !is_strict(old))
}
