//! What the parser is shown of a command: the same structure at the same offsets, without the things
//! that it gets wrong. Those are read from the real text instead.

use std::ops::Range;

pub(super) struct Outline {
    pub(super) text: Vec<u8>,
    pub(super) documents: Vec<HereDocument>,
}

/// What looks like a here-document. In the outline it is a redirect from a file, and blank lines.
pub(super) struct HereDocument {
    /// Where its `<<` is.
    pub(super) operator: usize,
    /// The newline that it follows.
    pub(super) newline: usize,
    pub(super) body: Range<usize>,
    pub(super) expands: bool,
}

impl Outline {
    pub(super) fn of(source: &str) -> Self {
        // The parser takes other spaces for blanks, and can crash on a character past ASCII.
        let plain = |byte: u8| {
            if byte.is_ascii_graphic() || b" \t\n".contains(&byte) { byte } else { b'.' }
        };
        let mut this = Self { text: source.bytes().map(plain).collect(), documents: Vec::new() };
        let (mut index, mut free) = (0, 0);
        while index < this.text.len() {
            index += match this.text[index..] {
                [b'\\', ..] => 2,
                // It splits words such as `$a/$b.c`.
                [b'$', next, ..] if next.is_ascii_alphanumeric() || b"_$@*#?!-".contains(&next) => {
                    this.replace(index, b"xx")
                }
                // It takes the dash of `cat - 2>file` for a part of the redirect.
                [b' ', b'-', b' ', digit, b'<' | b'>', ..] if digit.is_ascii_digit() => {
                    this.replace(index, b" x")
                }
                [b'<', b'<', b'<', ..] => this.replace(index, b"<  "),
                [b'<', b'<', ..] => this.lift(source, index, &mut free).unwrap_or(2),
                _ => 1,
            };
        }
        this
    }

    fn replace(&mut self, index: usize, bytes: &[u8]) -> usize {
        self.text[index..][..bytes.len()].copy_from_slice(bytes);
        bytes.len()
    }

    /// Takes out the here-document at `operator`, if it ends, and gives the length of its opening. No
    /// body begins before `free`.
    fn lift(&mut self, source: &str, operator: usize, free: &mut usize) -> Option<usize> {
        let rest = &source[operator + 2..];
        let strips_tabs = rest.starts_with('-');
        let rest = rest[usize::from(strips_tabs)..].trim_start_matches([' ', '\t']);
        let written = rest.split(|it| " \t\n;&|<>)".contains(it)).next()?;
        let quoted =
            ['\'', '"'].into_iter().find_map(|it| written.strip_prefix(it)?.strip_suffix(it));
        let delimiter = quoted.or(written.strip_prefix('\\')).unwrap_or(written);
        if delimiter.is_empty()
            || !delimiter.chars().all(|it| it.is_ascii_alphanumeric() || "_-.".contains(it))
        {
            return None;
        }
        let opened = source.len() - rest.len() + written.len();
        let mut newlines = source[opened..].match_indices('\n').map(|(index, _)| opened + index);
        let newline = newlines.find(|&it| !source[..it].ends_with('\\'))?;
        let (start, expands) = (newline.max(*free) + 1, written == delimiter);
        let (mut end, mut line) = (start, String::new());
        for piece in source.get(start..)?.split('\n') {
            end += piece.len() + 1;
            line += piece;
            if expands && (piece.len() - piece.trim_end_matches('\\').len()) % 2 == 1 {
                line.pop();
            } else if delimiter == if strips_tabs { line.trim_start_matches('\t') } else { &line } {
                *free = end - 1;
                self.text[start..*free].fill(b' ');
                self.text[operator + 1..opened].fill(b'.');
                self.documents.push(HereDocument {
                    operator,
                    newline,
                    body: start..*free,
                    expands,
                });
                return Some(opened - operator);
            } else if line.trim_start_matches('\t').starts_with(delimiter) && line.contains(')') {
                // Inside a substitution, bash would end it here.
                return None;
            } else {
                line.clear();
            }
        }
        None
    }
}
