//! The rows that tasks are made from: CSV as spreadsheets save it, or JSON Lines.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde_json::value::RawValue;
use troupe_core::text;
use troupe_journal::disk;

use crate::PlanIssue;
use crate::variables::column_key;

pub(crate) const MAX_TASKS: usize = 100_000;
const MAX_COLUMNS: usize = 1000;
/// A sentinel line appended to CSV input. If it is not parsed as a row of its own, a quote was left open.
const SENTINEL: &str = "\u{1e}";

/// The contents of a row file.
pub(crate) struct Rows {
    path: PathBuf,
    /// The column names as written. A spreadsheet's unnamed columns have empty names.
    pub(crate) columns: Vec<String>,
    by_key: HashMap<String, usize>,
    header_line: usize,
    pub(crate) rows: Vec<Row>,
}

#[derive(Default)]
pub(crate) struct Row {
    pub(crate) line: usize,
    pub(crate) cells: BTreeMap<usize, String>,
}

impl Row {
    pub(crate) fn cell(&self, column: usize) -> Option<&str> {
        self.cells.get(&column).map(String::as_str)
    }
}

/// Reads a user's text file, and normalises its line endings. `cited` is the place that names the file.
pub(crate) fn read_text(path: &Path, cited: &str) -> Result<String, PlanIssue> {
    let name = path.display();
    let bytes = disk::read(path)
        .map_err(|error| PlanIssue::new(cited, format!("cannot read {name}: {error}")))?;
    let text = text::decode_strict(&bytes).map_err(|line| {
        PlanIssue::new(
            format!("{name}, line {line}"),
            "this is not UTF-8 text; save the file as that, or as CSV UTF-8",
        )
    })?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

impl Rows {
    pub(crate) fn load(path: &Path, cited: &str) -> Result<Self, PlanIssue> {
        let source = read_text(path, cited)?;
        let mut this = Self {
            path: path.into(),
            columns: Vec::new(),
            by_key: HashMap::new(),
            header_line: 1,
            rows: Vec::new(),
        };
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "jsonl" | "ndjson" | "json" => this.read_json_lines(&source)?,
            _ => this.read_csv(&source)?,
        }

        if this.rows.is_empty() {
            let problem = "it has no rows; a CSV file's first line names the columns";
            return Err(PlanIssue::new(path.display(), problem));
        }
        Ok(this)
    }

    pub(crate) fn place(&self, line: usize) -> String {
        format!("{}, line {line}", self.path.display())
    }

    pub(crate) fn column(&self, name: &str) -> Option<usize> {
        self.by_key.get(&column_key(name)).copied()
    }

    /// Like [`Self::column`], but a name made only of punctuation matches no column.
    pub(crate) fn column_as_written(&self, name: &str) -> Option<usize> {
        self.column(name).filter(|_| name.contains(char::is_alphanumeric))
    }

    /// The error message for a missing column `name`, which lists the columns that exist.
    pub(crate) fn describe_missing_column(&self, name: &str) -> String {
        let named = self.columns.iter().filter(|column| !column.is_empty());
        let list = Vec::from_iter(
            named.take(20).map(|column| format!("`{}`", text::first_line(column, 60))),
        );
        format!(
            "there is no column `{name}` in {}, which names {}",
            self.place(self.header_line),
            list.join(", ")
        )
    }

    fn read_csv(&mut self, source: &str) -> Result<(), PlanIssue> {
        let source = format!("{source}\n{SENTINEL}");
        let mut reader = csv::ReaderBuilder::new();
        reader.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(delimiter(&source));

        let mut line = 1;
        let mut counted = 0;
        for record in reader.from_reader(source.as_bytes()).into_records() {
            let record = record.map_err(|error| PlanIssue::new(self.place(line), error))?;
            // A record's position is before the empty lines that precede it.
            let after = record.position().map_or(counted, |position| position.byte() as usize);
            let start = source.len() - source[after..].trim_start_matches('\n').len();
            line += source[counted..start].matches('\n').count();
            counted = start;

            let cells = Vec::from_iter(record.iter());
            let width = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
            match &cells[..width] {
                [SENTINEL] => return Ok(()),
                [.., last] if last.ends_with(SENTINEL) => break,
                [] => {}
                [hint] if line == 1 && hint.starts_with("sep=") => {}
                _ if self.columns.is_empty() => {
                    self.header_line = line;
                    for name in cells.iter().take(MAX_COLUMNS + 1) {
                        self.add_column(name, line)?;
                    }
                }
                _ if width > self.columns.len() => {
                    let place = self.place(self.header_line);
                    let columns = text::count(self.columns.len(), "column");
                    let problem = format!(
                        "it has {width} values, but {place} names {columns}. Quote a value that holds the \
                         separator, and put nothing above the names"
                    );
                    return Err(PlanIssue::new(self.place(line), problem));
                }
                // Concatenated exports repeat their header.
                _ if cells.len() > 1 && cells == self.columns => {}
                _ => {
                    let mut row = Row { line, ..Row::default() };
                    for (column, (cell, name)) in cells.iter().zip(&self.columns).enumerate() {
                        if !name.is_empty() {
                            row.cells.insert(column, (*cell).into());
                        }
                    }
                    self.add_row(row)?;
                }
            }
        }
        Err(PlanIssue::new(self.place(line), "a quote is opened here and never closed"))
    }

    fn read_json_lines(&mut self, source: &str) -> Result<(), PlanIssue> {
        for (line, json) in (1..).zip(source.lines()).filter(|(_, json)| !json.trim().is_empty()) {
            let fields: BTreeMap<String, &RawValue> =
                serde_json::from_str(json).map_err(|error| {
                    let error = error.to_string().replace(" at line 1 ", " at ");
                    PlanIssue::new(
                        self.place(line),
                        format!("each line must be one JSON object ({error})"),
                    )
                })?;
            let mut row = Row { line, ..Row::default() };
            for (name, value) in fields {
                let column = match self.column(&name) {
                    Some(column) => column,
                    None => self.add_column(&name, line)?,
                };
                // A number keeps its digits as they were written.
                let text = match serde_json::from_str::<Option<String>>(value.get()) {
                    Ok(text) => text.unwrap_or_default(),
                    Err(_) => value.get().into(),
                };
                if row.cells.insert(column, text).is_some() {
                    return Err(self.duplicate_column(&name, line));
                }
            }
            self.add_row(row)?;
        }
        Ok(())
    }

    fn add_column(&mut self, name: &str, line: usize) -> Result<usize, PlanIssue> {
        let index = self.columns.len();
        if index == MAX_COLUMNS {
            return Err(PlanIssue::new(
                self.place(line),
                format!("there are over {MAX_COLUMNS} columns"),
            ));
        }
        if !name.is_empty() && self.by_key.insert(column_key(name), index).is_some() {
            return Err(self.duplicate_column(name, line));
        }
        self.columns.push(name.into());
        Ok(index)
    }

    fn add_row(&mut self, row: Row) -> Result<(), PlanIssue> {
        if self.rows.len() == MAX_TASKS {
            return Err(PlanIssue::new(
                self.place(row.line),
                format!("a fleet has {MAX_TASKS} tasks at most"),
            ));
        }
        self.rows.push(row);
        Ok(())
    }

    fn duplicate_column(&self, name: &str, line: usize) -> PlanIssue {
        let problem = format!(
            "two columns are called `{}`, ignoring case and spacing",
            text::head(name, 100)
        );
        PlanIssue::new(self.place(line), problem)
    }
}

/// Picks the separator that is most common outside quotes in the first line. This also reads Excel's `sep=;`.
fn delimiter(source: &str) -> u8 {
    let header = source.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    let count = |mark: &u8| {
        header.split('"').step_by(2).flat_map(str::bytes).filter(|byte| byte == mark).count()
    };
    [b'|', b'\t', b';', b','].into_iter().max_by_key(count).unwrap_or(b',')
}
