//! One argument, as far as it can be known before the command runs.

use std::fmt;

use super::syntax::UNUSUAL;
use super::{Known, Unreadable};

const MOST_ALTERNATIVES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Word {
    /// Its value, its pattern, or the part before what is unknown.
    pub(crate) text: String,
    pub(crate) kind: Kind,
    /// As it was written.
    pub(crate) source: String,
}

/// How little is known of a word.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(crate) enum Kind {
    #[default]
    Literal,
    /// The names of the files that match.
    Glob,
    /// Every word that it makes starts with its text.
    Unknown,
    /// Any number of words, of any text.
    Split,
}

impl Word {
    pub(crate) fn new(text: &str) -> Self {
        Self { text: text.into(), kind: Kind::Literal, source: text.into() }
    }

    /// Stands for arguments that a program such as `xargs` supplies.
    pub(crate) fn supplied(start: &str, kind: Kind) -> Self {
        Self { text: start.into(), kind, source: format!("{start}…") }
    }

    pub(crate) fn literal(&self) -> Option<&str> {
        (self.kind == Kind::Literal).then_some(&self.text)
    }

    pub(crate) fn is(&self, text: &str) -> bool {
        self.literal() == Some(text)
    }

    pub(crate) fn is_flag(&self) -> bool {
        self.text.starts_with('-') && !self.is("-")
    }

    /// Whether it could turn out to be any flag at all.
    pub(crate) fn may_be_any_flag(&self) -> bool {
        match self.kind {
            Kind::Literal | Kind::Glob => false,
            Kind::Unknown => self.text.is_empty() || self.is_flag() && !self.text.contains('='),
            Kind::Split => true,
        }
    }

    /// What follows its first `bytes`, such as the value in `--output=FILE`.
    pub(crate) fn after(&self, bytes: usize) -> Self {
        Self { text: self.text.get(bytes..).unwrap_or_default().into(), ..self.clone() }
    }

    /// The words that `a{b,c}` stands for. Anything less plain stays unknown.
    pub(super) fn alternatives(self, known: Known<'_>) -> Vec<Self> {
        let expand = || {
            let (start, rest) = self.source.split_once('{')?;
            let (list, end) = rest.split_once('}').filter(|(list, _)| list.contains(','))?;
            let is_plain =
                !rest.contains('{') && !end.contains('}') && !self.source.contains(['\\', '$']);
            let word = |item| {
                let source = format!("{start}{item}{end}");
                let mut word = Self { source: source.clone(), ..Self::default() };
                word.push_bare(&source, source.len(), known)
                    .ok()
                    .filter(|()| is_plain && !source.is_empty())?;
                Some(word)
            };
            let items = list.split(',');
            (items.clone().count() <= MOST_ALTERNATIVES)
                .then(|| items.map(word).collect::<Option<Vec<_>>>())?
        };
        expand().unwrap_or(vec![self])
    }

    pub(super) fn push(&mut self, text: &str) {
        if self.kind < Kind::Unknown {
            self.text += text;
        }
    }

    pub(super) fn weaken(&mut self, kind: Kind) {
        if kind > self.kind {
            self.kind = kind;
        }
    }

    /// Adds the value of a variable. If that is not known, the word is of this `kind`.
    pub(super) fn push_value(&mut self, value: Option<String>, kind: Kind) {
        match value.filter(|it| kind < Kind::Split || !it.contains([' ', '*'])) {
            Some(value) => self.push(&value),
            None => self.weaken(kind),
        }
    }

    /// Adds the first `length` bytes of `text`, which stand outside quotes. It runs to the word's end.
    pub(super) fn push_bare(
        &mut self,
        text: &str,
        length: usize,
        known: Known<'_>,
    ) -> Result<(), Unreadable> {
        let (mut rest, beyond) = (text, text.len() - length);
        while let Some(character) = rest.chars().next().filter(|_| rest.len() > beyond) {
            let is_first = rest.len() == self.source.len();
            rest = &rest[character.len_utf8()..];
            match character {
                '\\' => {
                    rest = self.push_escaped(rest).filter(|it| it.len() >= beyond).ok_or(UNUSUAL)?
                }
                '$' => rest = self.push_variable(rest, known, Kind::Split)?,
                '~' if is_first => {
                    self.push_value(
                        known("HOME").filter(|_| rest.is_empty() || rest.starts_with('/')),
                        Kind::Unknown,
                    );
                }
                '`' | '\'' | '"' | '(' | ')' | '<' | '>' | '|' | '&' | ';' | ' ' | '\t' | '\n' => {
                    return Err(UNUSUAL);
                }
                '{' if rest
                    .rsplit_once('}')
                    .is_some_and(|(it, _)| it.contains(',') || it.contains("..")) =>
                {
                    self.weaken(Kind::Unknown);
                }
                _ => {
                    if matches!(character, '*' | '?') || character == '[' && rest.contains(']') {
                        self.weaken(Kind::Glob);
                    }
                    self.push(character.encode_utf8(&mut [0; 4]));
                }
            }
        }
        Ok(())
    }

    /// Adds text that stands in double quotes.
    pub(super) fn push_quoted(
        &mut self,
        mut rest: &str,
        known: Known<'_>,
    ) -> Result<(), Unreadable> {
        while let Some(character) = rest.chars().next() {
            rest = &rest[character.len_utf8()..];
            match character {
                '\\' if rest.is_empty() || rest.starts_with(['$', '`', '"', '\\', '\n']) => {
                    rest = self.push_escaped(rest).ok_or(UNUSUAL)?;
                }
                '$' if !rest.starts_with('\'') => {
                    let kind = if rest.starts_with('@') { Kind::Split } else { Kind::Unknown };
                    rest = self.push_variable(rest, known, kind)?;
                }
                '`' | '"' => return Err(UNUSUAL),
                _ => self.push(character.encode_utf8(&mut [0; 4])),
            }
        }
        Ok(())
    }

    /// `rest` follows a backslash. Gives what follows the escape.
    fn push_escaped<'a>(&mut self, rest: &'a str) -> Option<&'a str> {
        let (escaped, rest) = rest.split_at(rest.chars().next()?.len_utf8());
        self.push(escaped.trim_matches('\n'));
        Some(rest)
    }

    /// `rest` follows a dollar sign. Gives what follows the variable, if there is one.
    fn push_variable<'a>(
        &mut self,
        rest: &'a str,
        known: Known<'_>,
        kind: Kind,
    ) -> Result<&'a str, Unreadable> {
        let length = match rest.as_bytes() {
            [b'(' | b'{' | b'[' | b'\'' | b'"', ..] | [b'\\', b'\n', ..] => return Err(UNUSUAL),
            [first, ..] if b"$@*#?!-0123456789".contains(first) => 1,
            bytes => {
                bytes.iter().take_while(|it| it.is_ascii_alphanumeric() || **it == b'_').count()
            }
        };
        match length {
            0 => self.push("$"),
            _ => self.push_value(known(&rest[..length]), kind),
        }
        Ok(&rest[length..])
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.source)
    }
}
