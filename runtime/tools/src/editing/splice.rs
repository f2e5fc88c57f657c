//! Applies the model's change to the file's own bytes, keeping the file's formatting.

use bstr::ByteSlice;
use similar::{Algorithm, DiffOp, capture_diff_slices};

use super::fold::{ascii_equivalent, indent_of, is_blank};
use super::indent::{IndentMap, LevelWidth};

/// With more lines than this on both sides, a diff could be slow, so lines are paired by position.
const MAX_DIFF_LINES: usize = 10_000;
/// A longer line is replaced whole, without a diff of its characters.
const MAX_MERGED_LINE_BYTES: usize = 2000;

/// Returns `new` in the file's formatting. What the model left alone keeps its bytes, and the rest
/// gets the local indentation and line `ending`.
///
/// `original` is a part of the file, and `old` is the model's version of that part, with as many
/// lines. `starts_line` says whether the part begins at the start of a line.
///
/// Returns `None` if the model's indentation contradicts the file's.
pub(crate) fn rewrite(
    original: &[u8],
    old: &str,
    new: &str,
    ending: &[u8],
    starts_line: bool,
    file_level: Option<LevelWidth>,
) -> Option<Vec<u8>> {
    let old = split(old.as_bytes());
    let new = split(new.as_bytes());
    let mut file = split(original);
    file.resize(old.len(), Line::default());

    let whole_lines = old.iter().zip(&file).skip(usize::from(!starts_line));
    let samples = whole_lines.filter(|(old, _)| !old.body.trim().is_empty());
    let mut indents = IndentMap::learn(samples.map(|(old, file)| (old.indent(), file.indent())))?;
    if let Some(file_level) = file_level {
        let whole_lines = new.iter().skip(usize::from(!starts_line));
        let with_text = whole_lines.filter(|line| !line.body.trim().is_empty());
        indents.learn_level(file_level, with_text.map(|line| line.indent()));
    }

    let mut output = Vec::new();
    for (index, counterpart) in align(&old, &new).into_iter().enumerate() {
        let line = new[index];
        let pair = counterpart.map(|old_index| (old[old_index], file[old_index]));
        match pair {
            Some((old, file)) if old.body == line.body => output.extend(file.body),
            _ if line.body.trim().is_empty() => output.extend(line.body),
            _ => {
                if index == 0 && !starts_line {
                    output.extend(line.indent());
                } else {
                    output.extend(indents.translate(line.indent()));
                }
                match pair {
                    Some((old, file)) => merge(file.text(), old.text(), line.text(), &mut output),
                    None => output.extend(line.text()),
                }
            }
        }

        if index + 1 < new.len() {
            match pair {
                Some((_, file)) if !file.ending.is_empty() => output.extend(file.ending),
                _ => output.extend(ending),
            }
        }
    }
    Some(output)
}

/// The line ending of the line that contains the byte at `offset`, or else of the previous line.
pub(crate) fn ending_near(text: &[u8], offset: usize) -> &'static [u8] {
    let newline = text[offset..]
        .find_byte(b'\n')
        .map(|next| offset + next)
        .or(text[..offset].rfind_byte(b'\n'));
    if newline.is_some_and(|newline| text[..newline].ends_with(b"\r")) { b"\r\n" } else { b"\n" }
}

pub(crate) fn strip_ending(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line))
}

#[derive(Clone, Copy, Default)]
struct Line<'a> {
    body: &'a [u8],
    ending: &'a [u8],
}

impl<'a> Line<'a> {
    fn indent(self) -> &'a [u8] {
        indent_of(self.body)
    }

    fn text(self) -> &'a [u8] {
        self.body.trim_start_with(is_blank)
    }
}

/// Splits `text` into lines. The last line is what follows the last newline, and may be empty.
fn split(text: &[u8]) -> Vec<Line<'_>> {
    let parts = text.lines_with_terminator().map(|line| line.split_at(strip_ending(line).len()));
    let mut lines: Vec<_> = parts.map(|(body, ending)| Line { body, ending }).collect();
    if lines.last().is_none_or(|last| !last.ending.is_empty()) {
        lines.push(Line::default());
    }
    lines
}

/// For each new line, the old line that it keeps or replaces.
fn align(old: &[Line<'_>], new: &[Line<'_>]) -> Vec<Option<usize>> {
    if old.len().min(new.len()) > MAX_DIFF_LINES {
        return (0..new.len()).map(|index| (index < old.len()).then_some(index)).collect();
    }

    let [before, after] =
        [old, new].map(|lines| Vec::from_iter(lines.iter().map(|line| line.body)));
    let mut counterparts = vec![None; new.len()];
    for op in capture_diff_slices(Algorithm::Myers, &before, &after) {
        if matches!(op, DiffOp::Equal { .. } | DiffOp::Replace { .. }) {
            for (new_index, old_index) in op.new_range().zip(op.old_range()) {
                counterparts[new_index] = Some(old_index);
            }
        }
    }
    counterparts
}

/// Appends `new` to `output`. Characters that `new` shares with `old` are taken from `file`, which
/// may have other quotes or dashes there.
fn merge(file: &[u8], old: &[u8], new: &[u8], output: &mut Vec<u8>) {
    if file == old || old.len().max(new.len()) > MAX_MERGED_LINE_BYTES {
        output.extend(new);
        return;
    }

    let [file, old, new] = [file, old, new].map(characters);
    let folded = |character| ascii_equivalent(character).map_or(character, char::from);
    for op in capture_diff_slices(Algorithm::Myers, &old, &new) {
        let is_unchanged = matches!(op, DiffOp::Equal { .. });
        for (offset, &(character, bytes)) in new[op.new_range()].iter().enumerate() {
            if is_unchanged
                && let Some(&(in_file, file_bytes)) = file.get(op.old_range().start + offset)
                && folded(in_file) == folded(character)
            {
                output.extend(file_bytes);
            } else {
                output.extend(bytes);
            }
        }
    }
}

/// Each character of `text`, with its bytes.
fn characters(text: &[u8]) -> Vec<(char, &[u8])> {
    text.char_indices().map(|(from, to, character)| (character, &text[from..to])).collect()
}
