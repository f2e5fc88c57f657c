//! Finds where in a file a hunk belongs.

use std::ops::Range;

use bstr::ByteSlice;

use super::Hunk;
use crate::editing::{Mismatch, Strictness, ending_near, fold};

/// A file's lines, each of which has a line ending.
pub(super) struct FileLines<'a> {
    text: &'a [u8],
    /// The offset of each line's start, followed by the end of the last line.
    starts: Vec<usize>,
    exact: LineIndex,
    loose: LineIndex,
}

/// An index of folded lines, so that finding a hunk needs no pass over the whole file.
struct LineIndex {
    lines: Vec<Vec<u8>>,
    /// The line indexes, sorted by text and then by position.
    sorted: Vec<usize>,
}

impl LineIndex {
    fn new(lines: Vec<Vec<u8>>) -> Self {
        let mut sorted = Vec::from_iter(0..lines.len());
        sorted.sort_by_key(|&index| &lines[index]);
        Self { lines, sorted }
    }

    /// The indexes of the lines that start with `prefix`.
    fn starting_with(&self, prefix: &[u8]) -> &[usize] {
        let first = self.sorted.partition_point(|&index| *self.lines[index] < *prefix);
        let rest = &self.sorted[first..];
        &rest[..rest.partition_point(|&index| self.lines[index].starts_with(prefix))]
    }

    /// The first line of each occurrence of the `wanted` lines, in order.
    fn find(&self, wanted: &[Vec<u8>]) -> Vec<usize> {
        let occurrences = wanted.iter().map(|line| self.starting_with(line)).enumerate();
        let (offset, rarest) = occurrences.min_by_key(|(_, found)| found.len()).unwrap_or_default();
        let starts = rarest.iter().filter_map(|index| index.checked_sub(offset));
        starts.filter(|&start| self.lines[start..].starts_with(wanted)).collect()
    }
}

fn folded_lines(text: &[u8], strictness: Strictness) -> Vec<Vec<u8>> {
    fold(text, strictness).bytes.lines_with_terminator().map(<[u8]>::to_vec).collect()
}

impl<'a> FileLines<'a> {
    pub(super) fn new(text: &'a [u8]) -> Self {
        let starts =
            [0].into_iter().chain(text.find_iter("\n").map(|newline| newline + 1)).collect();
        let exact = LineIndex::new(folded_lines(text, Strictness::Exact));
        let loose = LineIndex::new(folded_lines(text, Strictness::Loose));
        Self { text, starts, exact, loose }
    }

    pub(super) fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub(super) fn slice(&self, lines: Range<usize>) -> &'a [u8] {
        &self.text[self.starts[lines.start]..self.starts[lines.end]]
    }

    pub(super) fn ending_at(&self, line: usize) -> &'static [u8] {
        ending_near(self.text, self.starts[line])
    }

    pub(super) fn missing(&self, old: &str) -> Mismatch {
        Mismatch::missing(self.text, old)
    }

    /// Whether `old` occurs anywhere in the file.
    pub(super) fn contains(&self, old: &str, strictness: Strictness) -> bool {
        old.is_empty() || !self.find(old, strictness).is_empty()
    }

    /// The index of the line where the hunk's `old` text starts.
    pub(super) fn locate(
        &self,
        hunk: &Hunk<'_>,
        old: &str,
        previous_end: usize,
        is_only_hunk: bool,
    ) -> Result<usize, Mismatch> {
        if old.is_empty() {
            return self.locate_insertion(hunk, previous_end, is_only_hunk);
        }

        let find_starts = |strictness| {
            let mut starts = self.find(old, strictness);
            starts.retain(|start| !hunk.at_end || start + old.lines().count() == self.count());
            starts
        };
        let exact = find_starts(Strictness::Exact);
        let loose = find_starts(Strictness::Loose);
        if let Some(line) = hunk.line
            && loose.contains(&line)
        {
            return Ok(line);
        }

        // A loose match right below an anchor beats an exact match far below it.
        let first_from =
            |anchor: &usize| loose.get(loose.partition_point(|start| start < anchor)).copied();
        let mut places = match self.find_anchors(hunk) {
            Ok(anchors) => Vec::from_iter(anchors.iter().filter_map(first_from)),
            Err(mismatch) if loose.len() > 1 && hunk.line.is_none() => return Err(mismatch),
            Err(_) => Vec::new(),
        };
        places.dedup();

        // Two hunks in one function may both use its header as their anchor.
        if places.iter().all(|&start| start < previous_end) {
            let exact_is_ahead = exact.iter().any(|&start| start >= previous_end);
            places = if exact_is_ahead || exact.len() == loose.len() { exact } else { loose };
        }
        if places.is_empty() {
            return Err(self.missing(old));
        }
        choose(places, hunk.line, previous_end, is_only_hunk)
    }

    /// Where a hunk that has no old text inserts its lines.
    fn locate_insertion(
        &self,
        hunk: &Hunk<'_>,
        previous_end: usize,
        is_only_hunk: bool,
    ) -> Result<usize, Mismatch> {
        if hunk.at_end {
            return Ok(self.count());
        }
        if let Some(line) = hunk.line {
            return Ok(line.min(self.count()));
        }

        let anchors = self.find_anchors(hunk)?;
        if anchors.is_empty() {
            return Ok(self.count());
        }
        choose(anchors.iter().map(|line| line + 1).collect(), None, previous_end, is_only_hunk)
    }

    fn find(&self, old: &str, strictness: Strictness) -> Vec<usize> {
        let index = match strictness {
            Strictness::Exact => &self.exact,
            Strictness::Loose => &self.loose,
        };
        index.find(&folded_lines(old.as_bytes(), strictness))
    }

    /// The lines that the hunk's last anchor may mean. Each is the first match below a match of the
    /// previous anchor.
    fn find_anchors(&self, hunk: &Hunk<'_>) -> Result<Vec<usize>, Mismatch> {
        let mut found: Vec<usize> = Vec::new();
        for anchor in &hunk.anchors {
            let lines = self.best_anchor_matches(anchor)?;
            let first_below =
                |outer: &usize| lines.get(lines.partition_point(|line| line <= outer)).copied();
            found = if found.is_empty() {
                lines
            } else {
                found.iter().filter_map(first_below).collect()
            };
            found.dedup();
        }
        Ok(found)
    }

    /// The lines that match `anchor` best, in order. A whole line is best, then a prefix that ends
    /// at a word boundary, then any prefix.
    fn best_anchor_matches(&self, anchor: &str) -> Result<Vec<usize>, Mismatch> {
        let wanted = fold(anchor.as_bytes(), Strictness::Loose).bytes;
        let rank = |index: &usize| match self.loose.lines[*index].get(wanted.len())? {
            b'\n' => Some(0),
            next if next.is_ascii_alphanumeric() || *next == b'_' => Some(2),
            _ => Some(1),
        };
        let candidates = self.loose.starting_with(&wanted);
        let Some(best) = candidates.iter().filter_map(rank).min() else {
            return Err(Mismatch::Anchor(troupe_core::text::first_line(anchor, 200)));
        };

        let mut lines =
            Vec::from_iter(candidates.iter().copied().filter(|index| rank(index) == Some(best)));
        lines.sort_unstable();
        Ok(lines)
    }
}

/// Picks one of several equally good `places`, of which there is at least one.
fn choose(
    places: Vec<usize>,
    line_hint: Option<usize>,
    previous_end: usize,
    is_only_hunk: bool,
) -> Result<usize, Mismatch> {
    if let [only] = places[..] {
        return Ok(only);
    }

    let ahead = &places[places.partition_point(|&start| start < previous_end)..];
    if let Some(hint) = line_hint {
        let candidates = if ahead.is_empty() { &places } else { ahead };
        let nearest = candidates.iter().copied().min_by_key(|start| start.abs_diff(hint));
        return Ok(nearest.unwrap_or(previous_end));
    }
    // Hunks come in order, so the next match is the likely one. A single hunk gives no such clue.
    if !is_only_hunk && let Some(next) = ahead.first() {
        return Ok(*next);
    }

    let advice = "add context lines, or name an enclosing line after @@";
    Err(Mismatch::ambiguous(places.iter().map(|start| start + 1), advice))
}
