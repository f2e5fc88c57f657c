//! What a step has to say, in one form for the terminal and for the page.

pub(crate) mod figures;
mod page;
mod plot;

use std::path::PathBuf;

pub use plot::Plot;
pub(crate) use plot::Point;
use serde::Serialize;
use serde_json::{Value, json};
use troupe_actors::{Outcome, Tally};

use crate::error::Result;
use crate::runs::{Run, replace};

pub(crate) const PAGE: &str = "report.html";

/// The result of a step.
pub(crate) trait Findings: Serialize {
    const KIND: &str;

    fn describe(&self, run: &Run, document: &mut Document);

    fn outcome(&self) -> Outcome {
        Outcome::Done
    }
}

/// What an order came to.
pub struct Report {
    /// For programs.
    pub json: Value,
    /// For people.
    pub blocks: Vec<Block>,
    /// The page, which has those and more.
    pub page: Option<PathBuf>,
    /// Whether all was well.
    pub outcome: Outcome,
}

impl Report {
    /// Writes the page and the JSON into `run`.
    pub(crate) fn of<T: Findings>(run: &Run, findings: &T) -> Result<Self> {
        let (mut document, page) = (Document::default(), run.path(PAGE));
        findings.describe(run, &mut document);
        replace(&page, page::render(&format!("Troupe factory: {}", run.id), &document))?;
        let mut json = json!({"type": T::KIND, "id": run.id, "page": page});
        if let (Some(all), Value::Object(own)) = (json.as_object_mut(), json!(findings)) {
            all.extend(own);
        }
        run.write("report.json", &json)?;
        Ok(Self { page: Some(page), outcome: findings.outcome(), ..Self::bare(json, document) })
    }

    /// For a run that has nothing to show until it is finished.
    pub(crate) fn cut_short(run: &Run, kind: &str, outcome: Outcome, spent: Tally) -> Self {
        let mut document = Document::default();
        document.text(figures::spent(&spent));
        let json = json!({"type": kind, "id": run.id, "stopped": outcome, "spent": spent});
        Self { outcome, ..Self::bare(json, document) }
    }

    pub(crate) fn bare(json: Value, document: Document) -> Self {
        let blocks = document.blocks.into_iter().filter(|it| it.0).map(|it| it.1).collect();
        Self { json, blocks, page: None, outcome: Outcome::Done }
    }
}

/// How something came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    /// Neither well nor badly.
    Plain,
    /// Well.
    Good,
    /// Badly.
    Bad,
    /// It is not known, or needs a look.
    Unsure,
}

/// A part of a report. Its text may be a model's.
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
    /// The page of another run, and what it is.
    Link(PathBuf, String),
    /// Only a page has these.
    Plots(Vec<Plot>),
}

#[derive(Default)]
pub(crate) struct Document {
    /// Each with whether the terminal shows it too.
    blocks: Vec<(bool, Block)>,
    is_detail: bool,
}

impl Document {
    pub(crate) fn add(&mut self, block: Block) -> &mut Self {
        self.blocks.push((!self.is_detail, block));
        self
    }

    /// What `write` adds is for the page alone.
    pub(crate) fn detail(&mut self, write: impl FnOnce(&mut Self)) {
        self.is_detail = true;
        write(self);
        self.is_detail = false;
    }

    pub(crate) fn heading(&mut self, text: impl Into<String>) -> &mut Self {
        self.add(Block::Heading(text.into()))
    }

    pub(crate) fn text(&mut self, text: impl Into<String>) -> &mut Self {
        self.note(Tone::Plain, text)
    }

    pub(crate) fn note(&mut self, tone: Tone, text: impl Into<String>) -> &mut Self {
        self.add(Block::Text(tone, text.into()))
    }

    pub(crate) fn code(&mut self, text: impl Into<String>) -> &mut Self {
        self.add(Block::Code(text.into()))
    }

    /// One with no rows is left out.
    pub(crate) fn table<H: Into<String>, R: Into<Vec<String>>>(
        &mut self,
        headings: impl IntoIterator<Item = H>,
        rows: impl IntoIterator<Item = (Tone, R)>,
    ) -> &mut Self {
        let rows = Vec::from_iter(rows.into_iter().map(|(tone, row)| (tone, row.into())));
        match rows.is_empty() {
            true => self,
            false => self.add(Block::Table(headings.into_iter().map(Into::into).collect(), rows)),
        }
    }
}
