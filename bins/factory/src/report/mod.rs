//! Reports: a step describes its result once, for both the terminal and an HTML page.

pub(crate) mod format;
mod page;
mod plot;

use std::path::PathBuf;

pub use plot::Plot;
pub(crate) use plot::Point;
use serde::Serialize;
use serde_json::{Value, json};
use troupe_actors::{Outcome, Spend};

use crate::error::Result;
use crate::runs::Run;
use crate::runs::files::write_atomically;

pub(crate) const PAGE_FILE: &str = "report.html";

/// The result of a step.
pub(crate) trait StepResult: Serialize {
    /// The `type` of the JSON report.
    const KIND: &str;

    fn describe(&self, run: &Run, document: &mut Document);

    fn outcome(&self) -> Outcome {
        Outcome::Done
    }
}

/// The result of a run.
pub struct Report {
    /// The result as JSON, for programs.
    pub json: Value,
    /// The summary for the terminal.
    pub blocks: Vec<Block>,
    /// The HTML page, which has the summary and the details.
    pub page: Option<PathBuf>,
    /// Whether the run finished, failed or was stopped.
    pub outcome: Outcome,
}

impl Report {
    /// Writes the page and the JSON into `run`.
    pub(crate) fn write<T: StepResult>(run: &Run, result: &T) -> Result<Self> {
        let mut document = Document::default();
        result.describe(run, &mut document);
        let page = run.path(PAGE_FILE);
        write_atomically(&page, page::render(&format!("Troupe factory: {}", run.id), &document))?;

        let mut json = json!({"type": T::KIND, "id": run.id, "page": page});
        if let (Some(object), Value::Object(fields)) = (json.as_object_mut(), json!(result)) {
            object.extend(fields);
        }
        run.write("report.json", &json)?;
        Ok(Self {
            page: Some(page),
            outcome: result.outcome(),
            ..Self::without_page(json, document)
        })
    }

    /// Reports a run that was stopped before it had any result to show.
    pub(crate) fn stopped(run: &Run, kind: &str, outcome: Outcome, spent: Spend) -> Self {
        let mut document = Document::default();
        document.text(format::spent(&spent));
        let json = json!({"type": kind, "id": run.id, "stopped": outcome, "spent": spent});
        Self { outcome, ..Self::without_page(json, document) }
    }

    pub(crate) fn without_page(json: Value, document: Document) -> Self {
        let blocks = document
            .entries
            .into_iter()
            .filter(|entry| !entry.is_detail)
            .map(|entry| entry.block)
            .collect();
        Self { json, blocks, page: None, outcome: Outcome::Done }
    }
}

/// Whether a line reports good or bad news, which decides its colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    /// Neutral.
    Plain,
    /// A success.
    Good,
    /// A failure.
    Bad,
    /// An unknown result, or something that needs attention.
    Unsure,
}

/// A part of a report. Its text may come from a model, so it is not trusted.
pub enum Block {
    /// Begins a section.
    Heading(String),
    /// A paragraph.
    Text(Tone, String),
    /// Headings, and rows.
    Table(Vec<String>, Vec<(Tone, Vec<String>)>),
    /// Lines to be shown as they are.
    Code(String),
    /// A unified diff.
    Diff(String),
    /// The page of another run, and the link's text.
    Link(PathBuf, String),
    /// Scatter plots, which only the page shows.
    Plots(Vec<Plot>),
}

struct Entry {
    block: Block,
    /// Only the page shows details.
    is_detail: bool,
}

/// Builds the blocks of a report.
#[derive(Default)]
pub(crate) struct Document {
    entries: Vec<Entry>,
    /// Whether the blocks being added are details.
    is_detail: bool,
}

impl Document {
    pub(crate) fn add(&mut self, block: Block) -> &mut Self {
        self.entries.push(Entry { block, is_detail: self.is_detail });
        self
    }

    /// Adds the blocks that `write` writes to the page only, and not to the terminal's summary.
    pub(crate) fn detail(&mut self, write: impl FnOnce(&mut Self)) {
        self.is_detail = true;
        write(self);
        self.is_detail = false;
    }

    pub(crate) fn heading(&mut self, text: impl Into<String>) -> &mut Self {
        self.add(Block::Heading(text.into()))
    }

    pub(crate) fn text(&mut self, text: impl Into<String>) -> &mut Self {
        self.text_with_tone(Tone::Plain, text)
    }

    pub(crate) fn text_with_tone(&mut self, tone: Tone, text: impl Into<String>) -> &mut Self {
        self.add(Block::Text(tone, text.into()))
    }

    pub(crate) fn code(&mut self, text: impl Into<String>) -> &mut Self {
        self.add(Block::Code(text.into()))
    }

    /// Adds a table, unless it has no rows.
    pub(crate) fn table<H: Into<String>, R: Into<Vec<String>>>(
        &mut self,
        headings: impl IntoIterator<Item = H>,
        rows: impl IntoIterator<Item = (Tone, R)>,
    ) -> &mut Self {
        let rows = Vec::from_iter(rows.into_iter().map(|(tone, row)| (tone, row.into())));
        if rows.is_empty() {
            return self;
        }
        self.add(Block::Table(headings.into_iter().map(Into::into).collect(), rows))
    }
}
