//! The text that stands for a notebook:
//!
//! ```text
//! [Notebook in python. Edit it as this text; the line "[cell: code]" starts a new cell.]
//! [cell 1: code]
//! print(1 + 1)
//! [output]
//! | 2
//! ```

use super::{Cell, Notebook, outputs};

pub(super) const CELL_KINDS: [&str; 3] = ["code", "markdown", "raw"];
const OUTPUT_MARKER: &str = "[output]";
const OUTPUT_PREFIX: &str = "|";

/// A listing in parts. Each part is whole lines.
pub(super) struct Listing {
    pub(super) heading: String,
    pub(super) cells: Vec<ListedCell>,
}

#[derive(Default)]
pub(super) struct ListedCell {
    /// The number in the cell's marker, from 1. A new cell needs none.
    pub(super) number: Option<usize>,
    pub(super) kind: String,
    /// The source, with a backslash before any line that looks like a marker.
    pub(super) source_lines: String,
    /// The outputs, each block with its marker. An edit may leave several under one cell.
    pub(super) outputs: Vec<String>,
}

/// Why an edited listing cannot be turned back into a notebook.
#[derive(Debug, thiserror::Error)]
pub(super) enum ListingError {
    #[error("text would be outside any cell. Start a cell with a line such as [cell: code].")]
    OutsideCell,
    #[error("`{0}` is no cell type; they are code, markdown and raw.")]
    UnknownKind(String),
    #[error("a cell's [output] can be kept or removed whole, but not changed or added.")]
    OutputChanged,
}

pub(super) fn write(notebook: &Notebook<'_>) -> Listing {
    let metadata = notebook.root.get_object("metadata");
    let field = |table, name| metadata?.get_object(table)?.get_string(name);
    let language = field("kernelspec", "language").or(field("language_info", "name"));
    let language =
        language.map(|name| format!(" in {}", troupe_core::text::first_line(&name.value, 30)));
    let heading = format!(
        "[Notebook{}. Edit it as this text; the line \"[cell: code]\" starts a new cell.]\n",
        language.unwrap_or_default()
    );
    Listing { heading, cells: notebook.cells.iter().zip(1..).map(list_cell).collect() }
}

fn list_cell((cell, number): (&Cell<'_>, usize)) -> ListedCell {
    let mut source_lines = String::new();
    for line in cell.source.split('\n').filter(|_| !cell.source.is_empty()) {
        let escape = if is_marker(line.trim_start_matches('\\')) { "\\" } else { "" };
        source_lines += &format!("{escape}{line}\n");
    }

    let mut block = String::new();
    for line in outputs::lines_of(&cell.object) {
        block += format!("{OUTPUT_PREFIX} {line}").trim_end();
        block.push('\n');
    }
    let outputs = Vec::from_iter((!block.is_empty()).then(|| format!("{OUTPUT_MARKER}\n{block}")));
    ListedCell { number: Some(number), kind: cell.kind.clone(), source_lines, outputs }
}

impl Listing {
    pub(super) fn text(&self) -> String {
        let mut text = self.heading.clone();
        for cell in &self.cells {
            text.extend([cell.marker(), cell.source_lines.clone(), cell.outputs.concat()]);
        }
        text
    }

    /// Parses `text`, which is this listing after an edit.
    pub(super) fn parse_edited(&self, text: &str) -> Result<Vec<ListedCell>, ListingError> {
        let mut cells: Vec<ListedCell> = Vec::new();
        for line in text.split_terminator('\n') {
            if let Some((number, kind)) = parse_cell_marker(line) {
                if !CELL_KINDS.contains(&kind) {
                    return Err(ListingError::UnknownKind(kind.into()));
                }
                cells.push(ListedCell { number, kind: kind.into(), ..ListedCell::default() });
                continue;
            }

            let is_blank = line.trim().is_empty();
            let Some(cell) = cells.last_mut() else {
                if is_blank || line == self.heading.trim_end() {
                    continue;
                }
                return Err(ListingError::OutsideCell);
            };
            match cell.outputs.last_mut() {
                _ if line.trim_end() == OUTPUT_MARKER => {
                    cell.outputs.push(format!("{OUTPUT_MARKER}\n"));
                }
                None => cell.source_lines += &format!("{line}\n"),
                Some(block) if line.starts_with(OUTPUT_PREFIX) => *block += &format!("{line}\n"),
                Some(_) if is_blank => {}
                Some(_) => return Err(ListingError::OutsideCell),
            }
        }

        let is_known = |block| self.cells.iter().any(|cell| cell.outputs.contains(block));
        if !cells.iter().flat_map(|cell| &cell.outputs).all(is_known) {
            return Err(ListingError::OutputChanged);
        }
        Ok(cells)
    }
}

impl ListedCell {
    pub(super) fn marker(&self) -> String {
        format!("[cell {}: {}]\n", self.number.unwrap_or_default(), self.kind)
    }

    /// The source as a notebook stores it.
    pub(super) fn source(&self) -> String {
        let lines = self.source_lines.split_terminator('\n').map(|line| {
            let is_escaped = is_marker(line.trim_start_matches('\\'));
            line.strip_prefix('\\').filter(|_| is_escaped).unwrap_or(line)
        });
        Vec::from_iter(lines).join("\n")
    }
}

pub(super) fn is_marker(line: &str) -> bool {
    line.trim_end() == OUTPUT_MARKER || parse_cell_marker(line).is_some()
}

/// Parses `[cell 3: code]` or `[cell: code]`.
fn parse_cell_marker(line: &str) -> Option<(Option<usize>, &str)> {
    let (number, kind) =
        line.trim_end().strip_prefix("[cell")?.strip_suffix(']')?.split_once(':')?;
    let number = match number.trim() {
        "" => None,
        digits => Some(digits.parse().ok()?),
    };
    let kind = kind.trim();
    kind.chars().all(char::is_alphabetic).then_some((number, kind))
}
