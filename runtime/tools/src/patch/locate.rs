//! Finding a hunk's place in a file.

use std::ops::Range;

use bstr::ByteSlice;

use super::Hunk;
use crate::editing::{Mismatch, Strictness, ending_near, fold};

/// A file whose every line has an ending.
pub(super) struct Lines<'a> {
    text: &'a [u8],
    /// Where each line starts, and then where the last ends.
    starts: Vec<usize>,
    exact: Index,
    loose: Index,
}

/// Folded lines that can be looked up, so that a hunk costs no pass over the file.
struct Index {
    lines: Vec<Vec<u8>>,
    /// Their numbers in the order of their text, and of the file where that is equal.
    sorted: Vec<usize>,
}

impl Index {
    fn of(lines: Vec<Vec<u8>>) -> Self {
        let mut sorted = Vec::from_iter(0..lines.len());
        sorted.sort_by_key(|&at| &lines[at]);
        Self { lines, sorted }
    }

    fn starting_with(&self, start: &[u8]) -> &[usize] {
        let from = &self.sorted[self.sorted.partition_point(|&at| *self.lines[at] < *start)..];
        &from[..from.partition_point(|&at| self.lines[at].starts_with(start))]
    }

    /// Where each run of `wanted` begins, in order.
    fn find(&self, wanted: &[Vec<u8>]) -> Vec<usize> {
        let holders = wanted.iter().map(|line| self.starting_with(line)).enumerate();
        let (offset, rarest) = holders.min_by_key(|(_, it)| it.len()).unwrap_or_default();
        let places = rarest.iter().filter_map(|at| at.checked_sub(offset));
        places.filter(|&at| self.lines[at..].starts_with(wanted)).collect()
    }
}

fn folded_lines(text: &[u8], strictness: Strictness) -> Vec<Vec<u8>> {
    fold(text, strictness).bytes.lines_with_terminator().map(<[u8]>::to_vec).collect()
}

impl<'a> Lines<'a> {
    pub(super) fn of(text: &'a [u8]) -> Self {
        let starts =
            [0].into_iter().chain(text.find_iter("\n").map(|newline| newline + 1)).collect();
        let [exact, loose] =
            [Strictness::Exact, Strictness::Loose].map(|it| Index::of(folded_lines(text, it)));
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

    /// Whether `old` is anywhere in the file.
    pub(super) fn hold(&self, old: &str, exactly: bool) -> bool {
        old.is_empty() || !self.find(old, exactly).is_empty()
    }

    /// The index of the first line of `old`. The hunk before ended at `from`.
    pub(super) fn locate(
        &self,
        hunk: &Hunk<'_>,
        old: &str,
        from: usize,
        alone: bool,
    ) -> Result<usize, Mismatch> {
        let anchors = self.anchors(hunk);
        if old.is_empty() {
            return match (hunk.line, anchors) {
                _ if hunk.at_end => Ok(self.count()),
                (Some(line), _) => Ok(line.min(self.count())),
                (None, Ok(anchors)) if anchors.is_empty() => Ok(self.count()),
                (None, anchors) => {
                    choose(anchors?.iter().map(|line| line + 1).collect(), None, from, alone)
                }
            };
        }
        let fits = |at: &usize| !hunk.at_end || at + old.lines().count() == self.count();
        let [exact, loose] =
            [true, false].map(|it| Vec::from_iter(self.find(old, it).into_iter().filter(fits)));
        if let Some(line) = hunk.line.filter(|line| loose.contains(line)) {
            return Ok(line);
        }
        // A loose match under the named line beats an exact one far below it.
        let under = |anchor: &usize| loose.get(loose.partition_point(|at| at < anchor)).copied();
        let mut places = match anchors {
            Ok(anchors) => Vec::from_iter(anchors.iter().filter_map(under)),
            Err(unknown) if loose.len() > 1 && hunk.line.is_none() => return Err(unknown),
            Err(_) => Vec::new(),
        };
        places.dedup();
        // Two hunks in one function may both name it.
        if places.iter().all(|&at| at < from) {
            let exact_is_ahead = exact.iter().any(|&at| at >= from) || exact.len() == loose.len();
            places = if exact_is_ahead { exact } else { loose };
        }
        if places.is_empty() {
            Err(self.missing(old))
        } else {
            choose(places, hunk.line, from, alone)
        }
    }

    fn find(&self, old: &str, exactly: bool) -> Vec<usize> {
        let (index, strictness) = if exactly {
            (&self.exact, Strictness::Exact)
        } else {
            (&self.loose, Strictness::Loose)
        };
        index.find(&folded_lines(old.as_bytes(), strictness))
    }

    /// The lines that the hunk's last anchor may mean, each the first under the anchor before it.
    fn anchors(&self, hunk: &Hunk<'_>) -> Result<Vec<usize>, Mismatch> {
        let mut found: Vec<usize> = Vec::new();
        for anchor in &hunk.anchors {
            let wanted = fold(anchor.as_bytes(), Strictness::Loose).bytes;
            // The whole line is best, then its start up to the end of a word, then any start.
            let rank = |at: &usize| match self.loose.lines[*at].get(wanted.len())? {
                b'\n' => Some(0),
                next => Some(if next.is_ascii_alphanumeric() || *next == b'_' { 2 } else { 1 }),
            };
            let candidates = self.loose.starting_with(&wanted);
            let best = candidates.iter().filter_map(rank).min();
            let best =
                best.ok_or_else(|| Mismatch::Anchor(troupe_core::text::first_line(anchor, 200)))?;
            let mut lines =
                Vec::from_iter(candidates.iter().copied().filter(|at| rank(at) == Some(best)));
            lines.sort_unstable();
            let under = |outer: &usize| lines.get(lines.partition_point(|at| at <= outer)).copied();
            found = if found.is_empty() { lines } else { found.iter().filter_map(under).collect() };
            found.dedup();
        }
        Ok(found)
    }
}

/// Picks among equal places, of which there is at least one.
fn choose(
    places: Vec<usize>,
    hint: Option<usize>,
    from: usize,
    alone: bool,
) -> Result<usize, Mismatch> {
    let ahead = &places[places.partition_point(|&at| at < from)..];
    match (hint, ahead, places.as_slice()) {
        (_, _, [only]) => Ok(*only),
        (Some(hint), _, all) => {
            let among = if ahead.is_empty() { all } else { ahead };
            Ok(among.iter().copied().min_by_key(|at| at.abs_diff(hint)).unwrap_or(from))
        }
        // Hunks come in order, which is something to go by; a lone one has nothing.
        (None, [first, ..], _) if !alone => Ok(*first),
        _ => {
            let advice = "add context lines, or name an enclosing line after @@";
            Err(Mismatch::ambiguous(places.iter().map(|at| at + 1), advice))
        }
    }
}
