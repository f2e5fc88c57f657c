//! Carrying the model's change over to the file's own bytes.

use bstr::ByteSlice;
use similar::{Algorithm, DiffOp, capture_diff_slices};

use super::fold::{indent_of, is_blank, plain};
use super::indent::Indents;

/// Past this many lines on both sides a diff could take long, and all lines count as changed.
const MAX_DIFF_LINES: usize = 10_000;

/// `original` is a part of a file, and `old` the model's spelling of it, with as many lines. Gives
/// `new` in the file's spelling: what the model left alone keeps its bytes, and the rest takes the
/// local indentation and line ending. `starts_line` tells whether the part begins a line.
///
/// Gives nothing if the model's indentation contradicts the file's.
pub(crate) fn rewrite(
    original: &[u8],
    old: &str,
    new: &str,
    ending: &[u8],
    starts_line: bool,
) -> Option<Vec<u8>> {
    let (old, new) = (split(old.as_bytes()), split(new.as_bytes()));
    let mut file = split(original);
    file.resize(old.len(), Line::default());
    let pairs = old.iter().zip(&file).skip(usize::from(!starts_line));
    let pairs = pairs.filter(|(old, _)| !old.body.trim().is_empty());
    let indents = Indents::learn(pairs.map(|(old, file)| (old.indent(), file.indent())))?;

    let mut out = Vec::new();
    for (index, counterpart) in align(&old, &new).into_iter().enumerate() {
        let (line, pair) = (new[index], counterpart.map(|at| (old[at], file[at])));
        match pair {
            Some((old, file)) if old.body == line.body => out.extend(file.body),
            _ if line.body.trim().is_empty() => out.extend(line.body),
            _ => {
                let mid_line = index == 0 && !starts_line;
                out.extend(if mid_line {
                    line.indent().into()
                } else {
                    indents.translate(line.indent())
                });
                match pair {
                    Some((old, file)) => merge(file.text(), old.text(), line.text(), &mut out),
                    None => out.extend(line.text()),
                }
            }
        }
        if index + 1 < new.len() {
            let own = pair.map(|(_, file)| file.ending).filter(|own| !own.is_empty());
            out.extend(own.unwrap_or(ending));
        }
    }
    Some(out)
}

/// The line ending of the line that holds byte `at`, or else of the one before.
pub(crate) fn ending_near(text: &[u8], at: usize) -> &'static [u8] {
    let newline =
        text[at..].find_byte(b'\n').map(|next| at + next).or(text[..at].rfind_byte(b'\n'));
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

/// The last line is what follows the last newline, and may be empty.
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
    let [before, after] = [old, new].map(|lines| Vec::from_iter(lines.iter().map(|it| it.body)));
    let mut counterparts = vec![None; new.len()];
    for op in capture_diff_slices(Algorithm::Myers, &before, &after) {
        if matches!(op, DiffOp::Equal { .. } | DiffOp::Replace { .. }) {
            op.new_range().zip(op.old_range()).for_each(|(at, old)| counterparts[at] = Some(old));
        }
    }
    counterparts
}

/// Writes `new`, taking each stretch that it shares with `old` from `file`, which may spell it with
/// other quotes or dashes.
fn merge(file: &[u8], old: &[u8], new: &[u8], out: &mut Vec<u8>) {
    if file == old || old.len().max(new.len()) > 2000 {
        return out.extend(new);
    }
    let [file, old, new] = [file, old, new].map(|text| {
        Vec::from_iter(text.char_indices().map(|(from, to, it)| (it, &text[from..to])))
    });
    let alike = |a: char, b: char| plain(a).map_or(a, char::from) == plain(b).map_or(b, char::from);
    for op in capture_diff_slices(Algorithm::Myers, &old, &new) {
        for (offset, &(character, bytes)) in new[op.new_range()].iter().enumerate() {
            let kept = file.get(op.old_range().start + offset);
            let kept =
                kept.filter(|it| matches!(op, DiffOp::Equal { .. }) && alike(it.0, character));
            out.extend(kept.map_or(bytes, |&(_, bytes)| bytes));
        }
    }
}
