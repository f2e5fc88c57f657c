//! Applies a patch's hunks to a file's content.

use std::ops::Range;

use bstr::ByteSlice;

use super::Hunk;
use super::locate::FileLines;
use crate::editing::{
    LevelWidth, LooseMatches, Mismatch, Strictness, check_encoding, ending_near, rewrite,
    split_bom, strip_ending,
};

/// The lines that one hunk changes, without its context, and what they become.
struct LineEdit {
    lines: Range<usize>,
    replacement: Vec<u8>,
}

pub(super) fn apply_hunks(
    hunks: &[Hunk<'_>],
    content: &[u8],
    loose_matches: &mut LooseMatches,
) -> Result<Vec<u8>, Mismatch> {
    if !hunks.is_empty() {
        let lines = hunks.iter().flat_map(|hunk| &hunk.lines).copied();
        check_encoding(content, &String::from_iter(lines.filter(|line| line.starts_with('+'))))?;
    }

    // Every line needs an ending, so the last line gets one for the duration.
    let (bom, body) = split_bom(content);
    let has_final_newline = body.is_empty() || body.ends_with(b"\n");
    let mut text = body.to_vec();
    if !has_final_newline {
        text.extend(ending_near(body, body.len()));
    }
    let file = FileLines::new(&text);
    let file_level = LevelWidth::of_file(&text);
    let in_hunk = |index: usize, mismatch| Mismatch::Hunk(index + 1, Box::new(mismatch));

    let mut edits = Vec::new();
    let mut previous_end = 0;
    for (index, hunk) in hunks.iter().enumerate() {
        let edit =
            plan_edit(&file, file_level, hunk, previous_end, hunks.len() == 1, loose_matches)
                .map_err(|mismatch| in_hunk(index, mismatch))?;
        previous_end = edit.lines.end;
        edits.push((index, edit));
    }
    edits.sort_by_key(|(_, edit)| (edit.lines.start, edit.lines.end));

    let mut output = bom.to_vec();
    let mut copied = 0;
    for (index, edit) in edits {
        if edit.lines.start < copied {
            return Err(in_hunk(index, Mismatch::Overlap));
        }
        output.extend(file.slice(copied..edit.lines.start));
        output.extend(edit.replacement);
        copied = edit.lines.end;
    }
    output.extend(file.slice(copied..file.count()));

    let wants_final_newline = hunks.last().and_then(|hunk| hunk.final_newline);
    if !wants_final_newline.unwrap_or(has_final_newline) {
        output.truncate(strip_ending(&output).len());
    }
    Ok(output)
}

fn plan_edit(
    file: &FileLines<'_>,
    file_level: Option<LevelWidth>,
    hunk: &Hunk<'_>,
    previous_end: usize,
    is_only_hunk: bool,
    loose_matches: &mut LooseMatches,
) -> Result<LineEdit, Mismatch> {
    let interpretations = hunk.interpretations();
    let matching =
        |strictness| interpretations.iter().find(|(old, _)| file.contains(old, strictness));
    let (old, new) = matching(Strictness::Exact)
        .or_else(|| matching(Strictness::Loose))
        .unwrap_or(&interpretations[0]);

    let start = file.locate(hunk, old, previous_end, is_only_hunk)?;
    let end = start + old.lines().count();
    let original = file.slice(start..end);
    loose_matches.compare(old, original, || start + 1);
    if *old != interpretations[0].0 {
        loose_matches.add_missing_marks(start + 1);
    }
    let rewritten = rewrite(original, old, new, file.ending_at(start), true, file_level)
        .ok_or_else(|| file.missing(old))?;

    // Neighbouring hunks may share their context, so unchanged lines are trimmed off both ends.
    let before = Vec::from_iter(original.lines_with_terminator());
    let after = Vec::from_iter(rewritten.lines_with_terminator());
    let leading = before.iter().zip(&after).take_while(|(old, new)| old == new).count();
    let from_end = before[leading..].iter().rev().zip(after[leading..].iter().rev());
    let trailing = from_end.take_while(|(old, new)| old == new).count();
    Ok(LineEdit {
        lines: start + leading..end - trailing,
        replacement: after[leading..after.len() - trailing].concat(),
    })
}
