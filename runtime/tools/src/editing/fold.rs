//! Text with the differences removed that a model cannot see or tends to get wrong.

use std::ops::Range;

use bstr::ByteSlice;

use super::strip_ending;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strictness {
    /// Only line endings may differ.
    Exact,
    /// So may the space at either end of a line, and typographic quotes, dashes and spaces.
    Loose,
}

/// Folded text that remembers where each byte came from.
pub(crate) struct Folded {
    pub(crate) bytes: Vec<u8>,
    /// One longer than `bytes`. A newline's origin is the start of all that was folded into it.
    origins: Vec<u32>,
}

/// `text` must be under 4 GiB.
pub(crate) fn fold(text: &[u8], strictness: Strictness) -> Folded {
    let mut folded = Folded { bytes: Vec::with_capacity(text.len()), origins: Vec::new() };
    let mut push = |bytes: &[u8], origin: usize| {
        folded.bytes.extend_from_slice(bytes);
        folded.origins.extend((origin as u32..).take(bytes.len()));
    };
    let mut start = 0;
    for line in text.lines_with_terminator() {
        let body = strip_ending(line);
        let mut end = start + body.len();
        if strictness == Strictness::Exact {
            push(body, start);
        } else {
            let (first, core) = (start + indent_of(body).len(), body.trim_with(is_blank));
            for (from, to, character) in core.char_indices() {
                let plain = plain(character).map(|plain| [plain]);
                push(plain.as_ref().map_or(&core[from..to], |plain| plain), first + from);
            }
            end = if core.is_empty() { start } else { first + core.len() };
        }
        if body.len() < line.len() {
            push(b"\n", end);
        }
        start += line.len();
    }
    folded.origins.push(text.len() as u32);
    folded
}

impl Folded {
    /// The bytes of `text` that a non-empty `range` of its folding came from.
    pub(super) fn original(&self, text: &[u8], range: Range<usize>) -> Range<usize> {
        let (last, origin) = (self.bytes[range.end - 1], self.origins[range.end - 1] as usize);
        let length = match last {
            b'\n' => text[origin..].find_byte(b'\n').map_or(0, |at| at + 1),
            same if same == text[origin] => 1,
            _ => bstr::decode_utf8(&text[origin..]).1,
        };
        self.origins[range.start] as usize..origin + length
    }
}

/// The ASCII that a model is apt to write for `character`.
pub(super) fn plain(character: char) -> Option<u8> {
    match character {
        '\u{2018}'..='\u{201B}' => Some(b'\''),
        '\u{201C}'..='\u{201F}' => Some(b'"'),
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some(b'-'),
        '\t' | '\u{A0}' | '\u{2002}'..='\u{200A}' | '\u{202F}' => Some(b' '),
        _ => None,
    }
}

pub(super) fn is_blank(character: char) -> bool {
    matches!(character, ' ' | '\t')
}

pub(super) fn indent_of(line: &[u8]) -> &[u8] {
    &line[..line.len() - line.trim_start_with(is_blank).len()]
}
