//! Folds text for matching: removes the differences that a model cannot see or tends to get wrong.

use std::ops::Range;

use bstr::ByteSlice;

use super::strip_ending;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strictness {
    /// Only line endings may differ.
    Exact,
    /// Leading and trailing blanks may differ too, as may typographic quotes, dashes and spaces.
    Loose,
}

/// Folded text that remembers where each byte came from.
pub(crate) struct Folded {
    pub(crate) bytes: Vec<u8>,
    /// The offset in the original text of each byte, plus the end. A newline's origin is the start
    /// of everything that was folded into it.
    origins: Vec<u32>,
}

/// Folds `text`, which must be under 4 GiB.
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
            let trimmed = body.trim_with(is_blank);
            let trimmed_start = start + indent_of(body).len();
            for (from, to, character) in trimmed.char_indices() {
                match ascii_equivalent(character) {
                    Some(ascii) => push(&[ascii], trimmed_start + from),
                    None => push(&trimmed[from..to], trimmed_start + from),
                }
            }
            end = if trimmed.is_empty() { start } else { trimmed_start + trimmed.len() };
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
    /// The range of `text` that a non-empty `range` of the folded text came from.
    pub(super) fn original_range(&self, text: &[u8], range: Range<usize>) -> Range<usize> {
        let last = self.bytes[range.end - 1];
        let origin = self.origins[range.end - 1] as usize;
        let length = match last {
            b'\n' => text[origin..].find_byte(b'\n').map_or(0, |at| at + 1),
            same if same == text[origin] => 1,
            _ => bstr::decode_utf8(&text[origin..]).1,
        };
        self.origins[range.start] as usize..origin + length
    }
}

/// The ASCII character that a model is likely to write for `character`.
pub(super) fn ascii_equivalent(character: char) -> Option<u8> {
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
