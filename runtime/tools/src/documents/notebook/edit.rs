//! Applies an edit to a notebook. The text to change may have been copied from the cells' sources,
//! from the whole listing, or from the JSON, and it is looked for in that order.
//! A plain word is looked for only in the sources, since it may also be a key or part of an image.

use std::path::Path;

use bstr::ByteSlice;

use super::listing::{self, Listing};
use super::{Notebook, json_checks, write_back};
use crate::editing::{self, Mismatch, Replaced, split_bom};

/// Stands for a line that is no source, so that an edit cannot match it and lines keep their numbers.
const HIDDEN_LINE: &str = "\0\n";
/// Text with one of these was copied from JSON: a key's end, an escaped quote, or a line's end.
const JSON_SYNTAX: [&str; 5] = ["\":", "\\\"", "\\n\"", "\",\n", "\"\n"];
/// Text with one of these was copied from more of the listing than its sources.
const LISTING_SYNTAX: [&str; 3] = ["[cell", "[output]", "\n| "];
const ONLY_OUTSIDE_SOURCES: &str = "the text to replace is in no cell's source. Outputs can only be \
    kept or removed whole. To change metadata, give its JSON with the key, as in `\"name\": \"x\"`.";

/// Where the text to change may have been copied from, besides the cells' sources.
#[derive(Clone, Copy)]
struct Origins {
    listing: bool,
    json: bool,
}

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
        && json_checks::check_edit(path, &notebook, &replaced.content).is_ok()
    {
        return Ok(replaced);
    }
    let origins = Origins {
        listing: old.starts_with("| ") || LISTING_SYNTAX.iter().any(|mark| old.contains(mark)),
        json: JSON_SYNTAX.iter().any(|mark| old.contains(mark)),
    };
    edit_notebook(path, content, &notebook, origins, replace_in, |replaced| &mut replaced.content)
}

/// Applies a patch with `apply`, to a notebook or to any other file.
pub(crate) fn patch(
    path: &Path,
    content: &[u8],
    mut apply: impl FnMut(&[u8]) -> Result<Vec<u8>, Mismatch>,
) -> Result<Vec<u8>, Mismatch> {
    // A patch matches whole lines, which show by themselves where they come from.
    let origins = Origins { listing: true, json: true };
    match Notebook::from_file(path, content) {
        Some(notebook) => {
            edit_notebook(path, content, &notebook, origins, apply, |patched| patched)
        }
        None => apply(content),
    }
}

/// `text_of` gives the edited text in what `edit` returns, and that becomes the file's content.
fn edit_notebook<T>(
    path: &Path,
    content: &[u8],
    notebook: &Notebook<'_>,
    origins: Origins,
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

    let in_listing = match edit(listing.text().as_bytes()) {
        Err(mismatch) if origins.listing || is_not_found(&mismatch) => mismatch,
        Ok(edited) if origins.listing => match to_json(edited) {
            Ok(edited) => return Ok(edited),
            Err(mismatch) => mismatch,
        },
        _ => Mismatch::Notebook(ONLY_OUTSIDE_SOURCES.into()),
    };
    match edit(content) {
        Err(in_json) if is_not_found(&in_json) => Err(in_listing),
        _ if !origins.json && is_not_found(&in_listing) => {
            Err(Mismatch::Notebook(ONLY_OUTSIDE_SOURCES.into()))
        }
        Ok(mut edited) if origins.json => {
            let checked = json_checks::check_edit(path, notebook, text_of(&mut edited));
            checked.map(|()| edited).map_err(|damage| Mismatch::Notebook(damage.to_string()))
        }
        Err(in_json) if is_not_found(&in_listing) => Err(in_json),
        _ => Err(in_listing),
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
