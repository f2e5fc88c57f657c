//! Simplifies a command for the parser. The outline has the same structure at the same offsets,
//! without the syntax that the parser gets wrong. That syntax is read from the real text instead.

use std::ops::Range;

pub(super) struct Outline {
    pub(super) text: Vec<u8>,
    pub(super) documents: Vec<HereDocument>,
}

/// Text that looks like a here-document. The outline shows it as a redirect from a file, and
/// blanks.
pub(super) struct HereDocument {
    /// The offset of the `<<`.
    pub(super) operator: usize,
    /// The offset of the newline that ends the operator's line.
    pub(super) newline: usize,
    pub(super) body: Range<usize>,
    /// Whether the delimiter is unquoted, so that the body is expanded.
    pub(super) expands: bool,
}

impl Outline {
    pub(super) fn from_source(source: &str) -> Self {
        // The parser treats other whitespace as blanks, and can crash on non-ASCII characters.
        let to_plain_ascii = |byte: u8| {
            if byte.is_ascii_graphic() || b" \t\n".contains(&byte) { byte } else { b'.' }
        };
        let mut outline =
            Self { text: source.bytes().map(to_plain_ascii).collect(), documents: Vec::new() };
        let mut index = 0;
        let mut last_body_end = 0;
        while index < outline.text.len() {
            index += match outline.text[index..] {
                [b'\\', ..] => 2,
                // The parser splits words such as `$a/$b.c`.
                [b'$', next, ..] if next.is_ascii_alphanumeric() || b"_$@*#?!-".contains(&next) => {
                    outline.replace(index, b"xx")
                }
                // The parser takes the dash of `cat - 2>file` for part of the redirect.
                [b' ', b'-', b' ', digit, b'<' | b'>', ..] if digit.is_ascii_digit() => {
                    outline.replace(index, b" x")
                }
                [b'<', b'<', b'<', ..] => outline.replace(index, b"<  "),
                [b'<', b'<', ..] => {
                    outline.extract_here_document(source, index, &mut last_body_end).unwrap_or(2)
                }
                _ => 1,
            };
        }
        outline
    }

    fn replace(&mut self, index: usize, bytes: &[u8]) -> usize {
        self.text[index..][..bytes.len()].copy_from_slice(bytes);
        bytes.len()
    }

    /// Blanks out the here-document at `operator`, and returns the length of its operator and
    /// delimiter. Returns `None` if it has no end. Its body cannot begin before `last_body_end`.
    fn extract_here_document(
        &mut self,
        source: &str,
        operator: usize,
        last_body_end: &mut usize,
    ) -> Option<usize> {
        let rest = &source[operator + 2..];
        let strips_tabs = rest.starts_with('-');
        let rest = rest[usize::from(strips_tabs)..].trim_start_matches([' ', '\t']);
        let written = rest.split(|character| " \t\n;&|<>)".contains(character)).next()?;
        let quoted = ['\'', '"']
            .into_iter()
            .find_map(|quote| written.strip_prefix(quote)?.strip_suffix(quote));
        let delimiter = quoted.or(written.strip_prefix('\\')).unwrap_or(written);
        if delimiter.is_empty()
            || !delimiter
                .chars()
                .all(|character| character.is_ascii_alphanumeric() || "_-.".contains(character))
        {
            return None;
        }

        let opened = source.len() - rest.len() + written.len();
        let mut newlines = source[opened..].match_indices('\n').map(|(index, _)| opened + index);
        let newline = newlines.find(|&offset| !source[..offset].ends_with('\\'))?;
        let start = newline.max(*last_body_end) + 1;
        let expands = written == delimiter;

        let mut end = start;
        let mut line = String::new();
        for piece in source.get(start..)?.split('\n') {
            end += piece.len() + 1;
            line += piece;
            let is_continued =
                expands && (piece.len() - piece.trim_end_matches('\\').len()) % 2 == 1;
            let compared = if strips_tabs { line.trim_start_matches('\t') } else { &line };
            if is_continued {
                line.pop();
            } else if compared == delimiter {
                *last_body_end = end - 1;
                self.text[start..*last_body_end].fill(b' ');
                self.text[operator + 1..opened].fill(b'.');
                self.documents.push(HereDocument {
                    operator,
                    newline,
                    body: start..*last_body_end,
                    expands,
                });
                return Some(opened - operator);
            } else if line.trim_start_matches('\t').starts_with(delimiter) && line.contains(')') {
                // Inside a substitution, bash would end the document here.
                return None;
            } else {
                line.clear();
            }
        }
        None
    }
}
