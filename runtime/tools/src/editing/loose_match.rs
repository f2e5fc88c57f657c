//! Describes how the text that an edit looked for differs from the text that it matched.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use troupe_core::text;

use super::fold::{indent_of, is_blank};

/// Starts the part of a report that tells of a loose match.
const REPORT_PREFIX: &str = "; loose match at ";
const LISTED_LINES: usize = 5;

/// The loose matches in one file.
#[derive(Debug, Default)]
pub(crate) struct LooseMatches {
    /// The line of the old file where each match starts.
    lines: BTreeSet<usize>,
    differences: BTreeSet<&'static str>,
}

impl LooseMatches {
    /// Notes how `wanted` differs from the text that was `found`, if it does. `line` gives the
    /// number of the first line.
    pub(crate) fn compare(&mut self, wanted: &str, found: &[u8], line: impl FnOnce() -> usize) {
        let mut differences = BTreeSet::new();
        for (wanted, found) in wanted.as_bytes().lines().zip(found.lines()) {
            let [wanted, found] = [wanted, found].map(split_blanks);
            let names = ["indentation", "kinds of quotes, dashes or spaces", "trailing space"];
            let differing = (0..names.len()).filter(|&part| wanted[part] != found[part]);
            differences.extend(differing.map(|part| names[part]));
        }
        if !differences.is_empty() {
            self.differences.extend(differences);
            self.lines.insert(line());
        }
    }

    /// Notes a hunk that matched only when some of its lines were taken to lack their marks.
    pub(crate) fn add_missing_marks(&mut self, line: usize) {
        self.differences.insert("the marks that start a hunk's lines");
        self.lines.insert(line);
    }

    /// The end of the file's line in a report. It is empty if every match was exact.
    pub(crate) fn report_suffix(&self) -> String {
        if self.lines.is_empty() {
            return String::new();
        }
        let noun = if self.lines.len() == 1 { "line" } else { "lines" };
        let lines = text::list(&self.lines, LISTED_LINES);
        let differences = Vec::from_iter(self.differences.iter().copied()).join(" and ");
        format!("{REPORT_PREFIX}{noun} {lines}, ignoring differences in {differences}")
    }

    /// The lines of `report` that tell of loose matches.
    pub(crate) fn lines_in_report(report: &str) -> String {
        Vec::from_iter(report.lines().filter(|line| line.contains(REPORT_PREFIX))).join("\n")
    }
}

/// Splits a line into its indentation, its text and its trailing blanks.
fn split_blanks(line: &[u8]) -> [&[u8]; 3] {
    let (text, trailing) = line.split_at(line.trim_end_with(is_blank).len());
    let (indent, text) = text.split_at(indent_of(text).len());
    [indent, text, trailing]
}
