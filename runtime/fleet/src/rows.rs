//! The rows that tasks are made from: CSV as spreadsheets save it, or JSON Lines.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde_json::value::RawValue;
use troupe_core::text;
use troupe_journal::disk;

use crate::Problem;

pub(crate) const MAX_TASKS: usize = 100_000;
const MAX_COLUMNS: usize = 1000;
/// A last line of our own. If it does not come back as a row, a quote was left open.
const END: &str = "\u{1e}";

pub(crate) struct Rows {
    path: PathBuf,
    /// As they are written. A spreadsheet's unnamed ones are empty.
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

/// A column's name, made fit for a variable's.
pub(crate) fn identifier(name: &str) -> String {
    name.trim().chars().map(|it| if it.is_alphanumeric() { it } else { '_' }).collect()
}

/// What a column is known by, whatever its case and spacing.
pub(crate) fn key(name: &str) -> String {
    identifier(name).to_lowercase()
}

/// The text of a file that the user wrote, with `\n` for its line ends. `cited` is where it is named.
pub(crate) fn read_text(path: &Path, cited: &str) -> Result<String, Problem> {
    let name = path.display();
    let bytes = disk::read(path)
        .map_err(|error| Problem::new(cited, format!("cannot read {name}: {error}")))?;
    let text = text::decode_exactly(&bytes).map_err(|line| {
        Problem::new(
            format!("{name}, line {line}"),
            "this is not UTF-8 text; save the file as that, or as CSV UTF-8",
        )
    })?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

impl Rows {
    pub(crate) fn load(path: &Path, cited: &str) -> Result<Self, Problem> {
        let source = read_text(path, cited)?;
        let (columns, by_key, rows) = Default::default();
        let mut this = Self { path: path.into(), columns, by_key, header_line: 1, rows };
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "jsonl" | "ndjson" | "json" => this.read_json_lines(&source)?,
            _ => this.read_csv(&source)?,
        }
        match this.rows.is_empty() {
            true => Err(Problem::new(
                path.display(),
                "it has no rows; a CSV file's first line names the columns",
            )),
            false => Ok(this),
        }
    }

    pub(crate) fn place(&self, line: usize) -> String {
        format!("{}, line {line}", self.path.display())
    }

    pub(crate) fn column(&self, name: &str) -> Option<usize> {
        self.by_key.get(&key(name)).copied()
    }

    /// The same, but for a name that is only like a column's once its punctuation is dropped.
    pub(crate) fn column_as_written(&self, name: &str) -> Option<usize> {
        self.column(name).filter(|_| name.contains(char::is_alphanumeric))
    }

    /// Says that there is no column `name`, and what there is.
    pub(crate) fn lacks(&self, name: &str) -> String {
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

    fn read_csv(&mut self, source: &str) -> Result<(), Problem> {
        let source = format!("{source}\n{END}");
        let mut reader = csv::ReaderBuilder::new();
        reader.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(delimiter(&source));
        let (mut line, mut counted) = (1, 0);
        for record in reader.from_reader(source.as_bytes()).into_records() {
            let record = record.map_err(|error| Problem::new(self.place(line), error))?;
            // A record's position is before the empty lines that precede it.
            let after = record.position().map_or(counted, |position| position.byte() as usize);
            let start = source.len() - source[after..].trim_start_matches('\n').len();
            line += source[std::mem::replace(&mut counted, start)..start].matches('\n').count();
            let cells = Vec::from_iter(record.iter());
            let width = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
            match &cells[..width] {
                [END] => return Ok(()),
                [.., last] if last.ends_with(END) => break,
                [] => {}
                [hint] if line == 1 && hint.starts_with("sep=") => {}
                _ if self.columns.is_empty() => {
                    self.header_line = line;
                    cells
                        .iter()
                        .take(MAX_COLUMNS + 1)
                        .try_for_each(|name| self.add_column(name, line).map(drop))?;
                }
                _ if width > self.columns.len() => {
                    let (place, columns) =
                        (self.place(self.header_line), text::count(self.columns.len(), "column"));
                    let problem = format!(
                        "it has {width} values, but {place} names {columns}. Quote a value that holds the \
                         separator, and put nothing above the names"
                    );
                    return Err(Problem::new(self.place(line), problem));
                }
                // Exports that were joined repeat their header.
                _ if cells.len() > 1 && cells == self.columns => {}
                _ => {
                    let named = cells
                        .iter()
                        .zip(&self.columns)
                        .enumerate()
                        .filter(|(_, (_, name))| !name.is_empty());
                    self.add_row(Row {
                        line,
                        cells: named.map(|(at, (cell, _))| (at, (*cell).into())).collect(),
                    })?;
                }
            }
        }
        Err(Problem::new(self.place(line), "a quote is opened here and never closed"))
    }

    fn read_json_lines(&mut self, source: &str) -> Result<(), Problem> {
        for (line, json) in (1..).zip(source.lines()).filter(|(_, json)| !json.trim().is_empty()) {
            let fields: BTreeMap<String, &RawValue> =
                serde_json::from_str(json).map_err(|error| {
                    let error = error.to_string().replace(" at line 1 ", " at ");
                    Problem::new(
                        self.place(line),
                        format!("each line must be one JSON object ({error})"),
                    )
                })?;
            let mut row = Row { line, ..Row::default() };
            for (name, value) in fields {
                let column = self.column(&name).map_or_else(|| self.add_column(&name, line), Ok)?;
                // A number keeps its digits as they were written.
                let text = serde_json::from_str::<Option<String>>(value.get());
                let text = text.map_or_else(|_| value.get().into(), Option::unwrap_or_default);
                if row.cells.insert(column, text).is_some() {
                    return Err(self.twice(&name, line));
                }
            }
            self.add_row(row)?;
        }
        Ok(())
    }

    fn add_column(&mut self, name: &str, line: usize) -> Result<usize, Problem> {
        let index = self.columns.len();
        if index == MAX_COLUMNS {
            return Err(Problem::new(
                self.place(line),
                format!("there are over {MAX_COLUMNS} columns"),
            ));
        } else if !name.is_empty() && self.by_key.insert(key(name), index).is_some() {
            return Err(self.twice(name, line));
        }
        self.columns.push(name.into());
        Ok(index)
    }

    fn add_row(&mut self, row: Row) -> Result<(), Problem> {
        if self.rows.len() == MAX_TASKS {
            return Err(Problem::new(
                self.place(row.line),
                format!("a fleet has {MAX_TASKS} tasks at most"),
            ));
        }
        self.rows.push(row);
        Ok(())
    }

    fn twice(&self, name: &str, line: usize) -> Problem {
        let problem =
            format!("two columns are called `{}`, but for case or spacing", text::head(name, 100));
        Problem::new(self.place(line), problem)
    }
}

/// Whichever separator the first line has most of, outside quotes. Excel's own hint, `sep=;`, has one.
fn delimiter(source: &str) -> u8 {
    let header = source.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    let count = |mark: &u8| {
        header.split('"').step_by(2).flat_map(str::bytes).filter(|it| it == mark).count()
    };
    [b'|', b'\t', b';', b','].into_iter().max_by_key(count).unwrap_or(b',')
}
