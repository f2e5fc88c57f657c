//! Turns an edited listing into the notebook's new JSON. What the edit did not touch keeps its bytes.

use std::collections::HashMap;

use jsonc_parser::ast::{Array, Value};
use jsonc_parser::common::{Range, Ranged};
use serde_json::json;
use troupe_core::Digest;

use super::listing::ListedCell;
use super::{Cell, Notebook};

/// How deeply the list of cells and each cell are nested in the JSON.
const CELL_LIST_DEPTH: usize = 1;
const CELL_DEPTH: usize = 2;
/// From this minor version on a cell must have an id, and before it a cell must have none.
const FIRST_MINOR_VERSION_WITH_IDS: u32 = 5;

/// `listed` are the notebook's cells before the edit, and `edited` are those after it.
pub(super) fn apply(
    notebook: &Notebook<'_>,
    listed: &[ListedCell],
    edited: &[ListedCell],
) -> String {
    let writer = JsonWriter::new(notebook);
    let origins = find_origins(listed, edited);
    let mut cells = Vec::new();
    for (index, (cell, origin)) in edited.iter().zip(&origins).enumerate() {
        let Some(origin) = *origin else {
            cells.push(writer.new_cell(cell, index, None));
            continue;
        };
        let (old, before) = (&notebook.cells[origin], &listed[origin]);
        if cell.kind != before.kind {
            cells.push(writer.new_cell(cell, index, Some(old)));
            continue;
        }

        // A cell that is added at the end of a source comes between that and its output.
        let added = origins[index + 1..].iter().take_while(|origin| origin.is_none()).count();
        let blocks =
            Vec::from_iter(edited[index..=index + added].iter().flat_map(|cell| &cell.outputs));
        let keeps_outputs = before.outputs.iter().all(|block| blocks.contains(&block));
        let source = (cell.source_lines != before.source_lines).then(|| cell.source());
        cells.push(writer.changed_cell(old, source, keeps_outputs));
    }

    let changes = notebook
        .root
        .get_array("cells")
        .map(|list| (list.range, writer.array(list, &cells, CELL_LIST_DEPTH)));
    splice(notebook.json, Range::new(0, notebook.json.len()), Vec::from_iter(changes))
}

/// For each edited cell, the index of the cell that it was. A model that adds a cell may give it a
/// number that is in use, or number the others anew, so the source counts for more than the number.
fn find_origins(listed: &[ListedCell], edited: &[ListedCell]) -> Vec<Option<usize>> {
    type CellTest = fn(&ListedCell, &ListedCell) -> bool;
    let tests: [CellTest; 3] = [
        |old, new| old.number == new.number && old.source_lines == new.source_lines,
        |old, new| {
            old.source_lines.trim_end() == new.source_lines.trim_end()
                && !old.source_lines.is_empty()
        },
        |old, new| old.number == new.number,
    ];

    let mut origins = vec![None; edited.len()];
    let mut unclaimed = Vec::from_iter(0..listed.len());
    for is_same in tests {
        for (cell, origin) in edited.iter().zip(&mut origins).filter(|(_, origin)| origin.is_none())
        {
            let found = unclaimed.iter().position(|&index| is_same(&listed[index], cell));
            *origin = found.map(|position| unclaimed.remove(position));
        }
    }
    origins
}

/// Writes JSON in the style of one notebook.
struct JsonWriter<'a> {
    notebook: &'a Notebook<'a>,
    /// The line ending, or nothing if the JSON is on one line.
    newline: &'a str,
    indent: &'a str,
}

impl<'a> JsonWriter<'a> {
    fn new(notebook: &'a Notebook<'a>) -> Self {
        let fields = &notebook.json[notebook.root.start() + 1..];
        let gap = &fields[..fields.len() - fields.trim_start().len()];
        let (newline, indent) = match gap.rsplit_once('\n') {
            Some((before, indent)) if before.ends_with('\r') => ("\r\n", indent),
            Some((_, indent)) => ("\n", indent),
            None => ("", ""),
        };
        Self { notebook, newline, indent }
    }

    fn line_break(&self, depth: usize) -> String {
        format!("{}{}", self.newline, self.indent.repeat(depth))
    }

    /// An array or an object at `depth`, with an item on each line.
    fn nested(&self, [open, close]: [char; 2], items: &[String], depth: usize) -> String {
        if items.is_empty() {
            return format!("{open}{close}");
        }
        let inner = self.line_break(depth + 1);
        format!(
            "{open}{inner}{}{}{close}",
            items.join(&format!(",{inner}")),
            self.line_break(depth)
        )
    }

    /// The array `old` with other `items`, and with its own white space.
    fn array(&self, old: &Array<'_>, items: &[String], depth: usize) -> String {
        let json = self.notebook.json;
        let (Some(first), Some(last), [_, ..]) = (old.elements.first(), old.elements.last(), items)
        else {
            return self.nested(['[', ']'], items, depth);
        };
        let opening = &json[old.start()..first.start()];
        let separator = match old.elements.get(1) {
            Some(second) => json[first.end()..second.start()].to_owned(),
            None => opening.replacen('[', ",", 1),
        };
        format!("{opening}{}{}", items.join(&separator), &json[last.end()..old.end()])
    }

    fn changed_cell(&self, cell: &Cell<'_>, source: Option<String>, keeps_outputs: bool) -> String {
        let mut changes = Vec::new();
        for field in &cell.object.properties {
            let value = match (field.name.as_str(), &source) {
                ("source", Some(source)) => self.source(&field.value, source),
                ("outputs", _) if !keeps_outputs => "[]".into(),
                ("execution_count", _) if !keeps_outputs => "null".into(),
                _ => continue,
            };
            changes.push((field.value.range(), value));
        }
        splice(self.notebook.json, cell.object.range, changes)
    }

    /// `source` in the form of `old`. A line that `old` has keeps its own escapes.
    fn source(&self, old: &Value<'_>, source: &str) -> String {
        let Value::Array(old) = old else { return json!(source).to_string() };
        let literals = old.elements.iter().filter_map(Value::as_string_lit);
        let known: HashMap<&str, &str> =
            literals.map(|line| (&*line.value, line.text(self.notebook.json))).collect();
        let lines = source.split_inclusive('\n').map(|line| match known.get(line) {
            Some(literal) => literal.to_string(),
            None => json!(line).to_string(),
        });
        self.array(old, &Vec::from_iter(lines), CELL_DEPTH + 1)
    }

    /// A cell as Jupyter writes it. One that had another type keeps the id and metadata of `old`.
    fn new_cell(&self, cell: &ListedCell, index: usize, old: Option<&Cell<'_>>) -> String {
        let json = self.notebook.json;
        let kept = |name| Some(old?.object.get(name)?.value.text(json).to_owned());
        let minor_version = self.notebook.root.get_number("nbformat_minor");
        let minor_version = minor_version.and_then(|number| number.value.parse().ok());
        // An edit is staged twice if the user is asked, and both must give the same id.
        let new_id = || format!("\"{:.8}\"", Digest::of(format!("{index}{json}")).to_string());
        let id = (minor_version >= Some(FIRST_MINOR_VERSION_WITH_IDS)).then(new_id);
        let source = cell.source();
        let lines =
            Vec::from_iter(source.split_inclusive('\n').map(|line| json!(line).to_string()));
        let for_code = |value: &str| (cell.kind == "code").then(|| value.to_owned());

        let fields = [
            ("attachments", kept("attachments").filter(|_| cell.kind != "code")),
            ("cell_type", Some(json!(cell.kind).to_string())),
            ("execution_count", for_code("null")),
            ("id", kept("id").or(id)),
            ("metadata", kept("metadata").or(Some("{}".into()))),
            ("outputs", for_code("[]")),
            ("source", Some(self.nested(['[', ']'], &lines, CELL_DEPTH + 1))),
        ];
        let fields =
            fields.into_iter().filter_map(|(name, value)| Some(format!("\"{name}\": {}", value?)));
        self.nested(['{', '}'], &Vec::from_iter(fields), CELL_DEPTH)
    }
}

/// The part `whole` of `json`, with the `changes`, which are in order.
fn splice(json: &str, whole: Range, changes: Vec<(Range, String)>) -> String {
    let mut result = String::new();
    let mut copied = whole.start;
    for (range, replacement) in changes {
        result += &json[copied..range.start];
        result += &replacement;
        copied = range.end;
    }
    result + &json[copied..whole.end]
}
