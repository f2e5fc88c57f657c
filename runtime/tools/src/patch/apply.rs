//! Changing a file where each hunk belongs.

use std::ops::Range;

use bstr::ByteSlice;

use super::locate::Lines;
use super::{FilePatch, Hunk};
use crate::editing::{Mismatch, check_encoding, ending_near, rewrite, split_bom, strip_ending};

impl FilePatch<'_> {
    /// `content` with every hunk applied.
    pub(crate) fn apply(&self, content: &[u8]) -> Result<Vec<u8>, Mismatch> {
        if !self.hunks.is_empty() {
            let lines = self.hunks.iter().flat_map(|hunk| &hunk.lines).copied();
            check_encoding(content, &String::from_iter(lines.filter(|it| it.starts_with('+'))))?;
        }
        let (bom, body) = split_bom(content);
        // Every line has an ending while we work.
        let unended = !body.is_empty() && !body.ends_with(b"\n");
        let text = [body, if unended { ending_near(body, body.len()) } else { b"" }].concat();
        let lines = Lines::of(&text);
        let numbered = |index: usize| move |mismatch| Mismatch::Hunk(index + 1, Box::new(mismatch));

        let (mut edits, mut next) = (Vec::new(), 0);
        for (index, hunk) in self.hunks.iter().enumerate() {
            let (place, new) =
                edit(&lines, hunk, next, self.hunks.len() == 1).map_err(numbered(index))?;
            next = place.end;
            edits.push((place, new, index));
        }
        edits.sort_by_key(|(place, ..)| (place.start, place.end));
        let (mut out, mut copied) = (bom.to_vec(), 0);
        for (place, new, index) in edits {
            if place.start < copied {
                return Err(numbered(index)(Mismatch::Overlap));
            }
            out.extend(lines.slice(copied..place.start).iter().chain(&new));
            copied = place.end;
        }
        out.extend(lines.slice(copied..lines.count()));
        if !self.hunks.last().and_then(|hunk| hunk.final_newline).unwrap_or(!unended) {
            out.truncate(strip_ending(&out).len());
        }
        Ok(out)
    }
}

/// The lines that `hunk` changes, without its context, and what they become.
fn edit(
    lines: &Lines<'_>,
    hunk: &Hunk<'_>,
    from: usize,
    alone: bool,
) -> Result<(Range<usize>, Vec<u8>), Mismatch> {
    let readings = hunk.readings();
    let fitting = |exactly| readings.iter().find(|(old, _)| lines.hold(old, exactly));
    let (old, new) = fitting(true).or_else(|| fitting(false)).unwrap_or(&readings[0]);
    let first = lines.locate(hunk, old, from, alone)?;
    let place = first..first + old.lines().count();
    let original = lines.slice(place.clone());
    let rewritten = rewrite(original, old, new, lines.ending_at(first), true);
    let rewritten = rewritten.ok_or_else(|| lines.missing(old))?;

    // Neighbouring hunks may share their context.
    let [before, after] =
        [original, &rewritten].map(|text| Vec::from_iter(text.lines_with_terminator()));
    let lead = before.iter().zip(&after).take_while(|(a, b)| a == b).count();
    let ends = before[lead..].iter().rev().zip(after[lead..].iter().rev());
    let trail = ends.take_while(|(a, b)| a == b).count();
    Ok((place.start + lead..place.end - trail, after[lead..after.len() - trail].concat()))
}
