//! Explains why a change does not match a file, with enough of the file for the model to correct
//! it.

use std::borrow::Cow;

use bstr::ByteSlice;
use troupe_core::text;

const SHOWN_LINES: usize = 12;
/// How many of a file's lines are compared in the search for the closest match.
const COMPARED_LINES: usize = 20_000;
/// Lines that are less similar than this are not worth showing.
const MIN_SIMILARITY: f64 = 0.3;
/// How many places of an ambiguous match are listed.
const LISTED_PLACES: usize = 8;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Mismatch {
    #[error("the text to replace was not found.{0}")]
    Missing(String),
    #[error("the text to replace matches in {count} places (lines {lines}); {advice}.")]
    Ambiguous { count: usize, lines: String, advice: &'static str },
    #[error("its encoding is not UTF-8, and {0}. Convert it first, with iconv for instance.")]
    Encoding(&'static str),
    #[error(
        "the text to replace starts inside the indentation of line {0}; give whole lines, \
         indented as they are in the file."
    )]
    Indented(usize),
    #[error("the line after @@ is not in the file: {0}")]
    Anchor(String),
    #[error("it changes the same lines as another hunk.")]
    Overlap,
    #[error("the result would be too large.")]
    TooLarge,
    #[error("{0}")]
    Notebook(String),
    #[error(
        "it is a PDF, whose text cannot be edited. Change what it was made from and make it \
         again, or use a PDF library in a command."
    )]
    Pdf,
    #[error("hunk {0}: {1}")]
    Hunk(usize, Box<Mismatch>),
}

impl Mismatch {
    /// The error for text that was not found. Quotes the lines of `content` most like `wanted`.
    pub(crate) fn missing(content: &[u8], wanted: &str) -> Self {
        if wanted.contains(char::REPLACEMENT_CHARACTER) && !content.is_utf8() {
            return Self::Encoding("only its ASCII parts can be matched");
        }
        let lines: Vec<_> =
            content.lines().take(COMPARED_LINES).map(ByteSlice::to_str_lossy).collect();
        let wanted: Vec<_> = wanted.lines().take(SHOWN_LINES).map(str::trim).collect();
        let Some(start) = most_similar_start(&lines, &wanted) else {
            return Self::Missing(String::new());
        };

        let mut hint = String::from(" The nearest lines are:");
        for (line, number) in
            lines.iter().zip(1..).skip(start.saturating_sub(1)).take(wanted.len() + 2)
        {
            hint += &format!("\n{number}\t{}", text::head(line, 300));
        }
        Self::Missing(hint)
    }

    /// The error for text that matches at all these `lines`, which are numbered from 1.
    pub(crate) fn ambiguous(
        lines: impl ExactSizeIterator<Item = usize>,
        advice: &'static str,
    ) -> Self {
        let count = lines.len();
        let mut first: Vec<_> = lines.take(LISTED_PLACES).map(|line| line.to_string()).collect();
        first.dedup();
        let lines = first.join(", ") + if count > LISTED_PLACES { ", …" } else { "" };
        Self::Ambiguous { count, lines, advice }
    }
}

/// Refuses an edit that would mix encodings. Only ASCII is the same in every editable encoding.
pub(crate) fn check_encoding(content: &[u8], added: &str) -> Result<(), Mismatch> {
    if is_utf16(content) {
        Err(Mismatch::Encoding("UTF-16 cannot be edited"))
    } else if !added.is_ascii() && !content.is_utf8() {
        Err(Mismatch::Encoding("only ASCII can be added to it"))
    } else {
        Ok(())
    }
}

pub(crate) fn is_utf16(content: &[u8]) -> bool {
    content.starts_with(b"\xFF\xFE") || content.starts_with(b"\xFE\xFF")
}

/// The index of the first line where `lines` are most like `wanted`, judging by three of its lines.
fn most_similar_start(lines: &[Cow<'_, str>], wanted: &[&str]) -> Option<usize> {
    let probes =
        Vec::from_iter(wanted.iter().enumerate().filter(|(_, line)| line.len() > 2).take(3));
    let mut best_start = None;
    let mut best_score = MIN_SIMILARITY;
    for start in 0..lines.len() {
        let mut score = 0.0;
        for (offset, probe) in &probes {
            if let Some(line) = lines.get(start + offset) {
                score +=
                    strsim::sorensen_dice(text::head(line.trim(), 200), text::head(probe, 200));
            }
        }
        if score > best_score {
            best_start = Some(start);
            best_score = score;
        }
    }
    best_start
}
