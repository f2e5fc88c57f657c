//! Why a change does not fit a file, with enough of the file for the model to put it right.

use bstr::ByteSlice;
use troupe_core::text;

const SHOWN_LINES: usize = 12;
/// How many lines are compared one by one in looking for the nearest.
const COMPARED_LINES: usize = 20_000;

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
    #[error("hunk {0}: {1}")]
    Hunk(usize, Box<Mismatch>),
}

impl Mismatch {
    /// Shows the lines of `content` that are most like `wanted`.
    pub(crate) fn missing(content: &[u8], wanted: &str) -> Self {
        if wanted.contains(char::REPLACEMENT_CHARACTER) && !content.is_utf8() {
            return Self::Encoding("only its ASCII parts can be matched");
        }
        let lines: Vec<_> =
            content.lines().take(COMPARED_LINES).map(|it| it.to_str_lossy()).collect();
        let wanted: Vec<_> = wanted.lines().take(SHOWN_LINES).map(str::trim).collect();
        let probes = wanted.iter().enumerate().filter(|(_, line)| line.len() > 2).take(3);
        let likeness = |start: usize| -> f64 {
            let pairs =
                probes.clone().filter_map(|(at, probe)| Some((lines.get(start + at)?, probe)));
            let short = |line| text::head(line, 200);
            pairs.map(|(line, probe)| strsim::sorensen_dice(short(line.trim()), short(probe))).sum()
        };
        let scores = (0..lines.len()).rev().map(|start| (likeness(start), start));
        let best = scores.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|(score, _)| *score > 0.3);
        Self::Missing(best.map_or_else(String::new, |(_, start)| {
            let shown = lines.iter().zip(1..).skip(start.saturating_sub(1)).take(wanted.len() + 2);
            let shown =
                shown.map(|(line, number)| format!("\n{number}\t{}", text::head(line, 300)));
            format!(" The nearest lines are:{}", shown.collect::<String>())
        }))
    }

    /// `lines` are numbered from 1.
    pub(crate) fn ambiguous(
        lines: impl ExactSizeIterator<Item = usize>,
        advice: &'static str,
    ) -> Self {
        let count = lines.len();
        let mut first: Vec<_> = lines.take(8).map(|line| line.to_string()).collect();
        first.dedup();
        let lines = first.join(", ") + if count > 8 { ", …" } else { "" };
        Self::Ambiguous { count, lines, advice }
    }
}

/// ASCII is the same in every encoding that can be edited; anything else would be mixed in wrongly.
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
