//! One argument, as far as it can be known before the command runs.

use std::fmt;

use super::syntax::UNSUPPORTED_SYNTAX;
use super::{KnownVariables, Unparsable};

const MAX_BRACE_ALTERNATIVES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Word {
    /// The word's value, its glob pattern, or the prefix before its first unknown part.
    pub(crate) text: String,
    pub(crate) kind: WordKind,
    /// The word as it was written.
    pub(crate) source: String,
}

/// How much is known about a word, from most to least.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(crate) enum WordKind {
    #[default]
    Literal,
    /// The word expands to the names of the matching files.
    Glob,
    /// Every word that it expands to starts with its text.
    Unknown,
    /// The word expands to any number of words, with any text.
    Split,
}

impl Word {
    pub(crate) fn new(text: &str) -> Self {
        Self { text: text.into(), kind: WordKind::Literal, source: text.into() }
    }

    /// A placeholder for arguments that a program such as `xargs` supplies.
    pub(crate) fn placeholder(start: &str, kind: WordKind) -> Self {
        Self { text: start.into(), kind, source: format!("{start}…") }
    }

    pub(crate) fn literal(&self) -> Option<&str> {
        (self.kind == WordKind::Literal).then_some(&self.text)
    }

    pub(crate) fn is(&self, text: &str) -> bool {
        self.literal() == Some(text)
    }

    pub(crate) fn is_flag(&self) -> bool {
        self.text.starts_with('-') && !self.is("-")
    }

    /// Whether the word could expand to any flag at all.
    pub(crate) fn may_be_any_flag(&self) -> bool {
        match self.kind {
            WordKind::Literal | WordKind::Glob => false,
            WordKind::Unknown => {
                self.text.is_empty() || (self.is_flag() && !self.text.contains('='))
            }
            WordKind::Split => true,
        }
    }

    /// The word without its first `bytes`, such as the value in `--output=FILE`.
    pub(crate) fn after(&self, bytes: usize) -> Self {
        Self { text: self.text.get(bytes..).unwrap_or_default().into(), ..self.clone() }
    }

    /// Expands `a{b,c}`. A word with anything more complex is returned as it is.
    pub(super) fn expand_braces(self, known: KnownVariables<'_>) -> Vec<Self> {
        self.try_expand_braces(known).unwrap_or_else(|| vec![self])
    }

    fn try_expand_braces(&self, known: KnownVariables<'_>) -> Option<Vec<Self>> {
        let (start, rest) = self.source.split_once('{')?;
        let (list, end) = rest.split_once('}')?;
        let is_plain =
            !rest.contains('{') && !end.contains('}') && !self.source.contains(['\\', '$']);
        if !is_plain || !list.contains(',') || list.split(',').count() > MAX_BRACE_ALTERNATIVES {
            return None;
        }

        let mut words = Vec::new();
        for item in list.split(',') {
            let source = format!("{start}{item}{end}");
            if source.is_empty() {
                return None;
            }
            let mut word = Self { source: source.clone(), ..Self::default() };
            word.push_unquoted(&source, source.len(), known).ok()?;
            words.push(word);
        }
        Some(words)
    }

    pub(super) fn push(&mut self, text: &str) {
        if self.kind < WordKind::Unknown {
            self.text += text;
        }
    }

    /// Lowers what is known about the word to at most `kind`.
    pub(super) fn weaken(&mut self, kind: WordKind) {
        if kind > self.kind {
            self.kind = kind;
        }
    }

    /// Appends a variable's value. If the value is not known, the word becomes this `kind`.
    pub(super) fn push_value(&mut self, value: Option<String>, kind: WordKind) {
        match value.filter(|value| kind < WordKind::Split || !value.contains([' ', '*'])) {
            Some(value) => self.push(&value),
            None => self.weaken(kind),
        }
    }

    /// Appends the first `length` bytes of `text`, which are unquoted. `text` runs to the end of
    /// the word.
    pub(super) fn push_unquoted(
        &mut self,
        text: &str,
        length: usize,
        known: KnownVariables<'_>,
    ) -> Result<(), Unparsable> {
        let mut rest = text;
        let beyond = text.len() - length;
        while let Some(character) = rest.chars().next().filter(|_| rest.len() > beyond) {
            let is_first = rest.len() == self.source.len();
            rest = &rest[character.len_utf8()..];
            match character {
                '\\' => {
                    rest = self
                        .push_escaped(rest)
                        .filter(|rest| rest.len() >= beyond)
                        .ok_or(UNSUPPORTED_SYNTAX)?
                }
                '$' => rest = self.push_variable(rest, known, WordKind::Split)?,
                '~' if is_first => {
                    self.push_value(
                        known("HOME").filter(|_| rest.is_empty() || rest.starts_with('/')),
                        WordKind::Unknown,
                    );
                }
                '`' | '\'' | '"' | '(' | ')' | '<' | '>' | '|' | '&' | ';' | ' ' | '\t' | '\n' => {
                    return Err(UNSUPPORTED_SYNTAX);
                }
                '{' if rest
                    .rsplit_once('}')
                    .is_some_and(|(inside, _)| inside.contains(',') || inside.contains("..")) =>
                {
                    self.weaken(WordKind::Unknown);
                }
                _ => {
                    if matches!(character, '*' | '?') || (character == '[' && rest.contains(']')) {
                        self.weaken(WordKind::Glob);
                    }
                    self.push(character.encode_utf8(&mut [0; 4]));
                }
            }
        }
        Ok(())
    }

    /// Appends text that is inside double quotes.
    pub(super) fn push_quoted(
        &mut self,
        mut rest: &str,
        known: KnownVariables<'_>,
    ) -> Result<(), Unparsable> {
        while let Some(character) = rest.chars().next() {
            rest = &rest[character.len_utf8()..];
            match character {
                '\\' if rest.is_empty() || rest.starts_with(['$', '`', '"', '\\', '\n']) => {
                    rest = self.push_escaped(rest).ok_or(UNSUPPORTED_SYNTAX)?;
                }
                '$' if !rest.starts_with('\'') => {
                    let kind =
                        if rest.starts_with('@') { WordKind::Split } else { WordKind::Unknown };
                    rest = self.push_variable(rest, known, kind)?;
                }
                '`' | '"' => return Err(UNSUPPORTED_SYNTAX),
                _ => self.push(character.encode_utf8(&mut [0; 4])),
            }
        }
        Ok(())
    }

    /// Appends the character after a backslash, with which `rest` starts, and returns the remaining
    /// text.
    fn push_escaped<'a>(&mut self, rest: &'a str) -> Option<&'a str> {
        let (escaped, rest) = rest.split_at(rest.chars().next()?.len_utf8());
        self.push(escaped.trim_matches('\n'));
        Some(rest)
    }

    /// Appends the variable after a dollar sign, with which `rest` starts, and returns the
    /// remaining text.
    fn push_variable<'a>(
        &mut self,
        rest: &'a str,
        known: KnownVariables<'_>,
        kind: WordKind,
    ) -> Result<&'a str, Unparsable> {
        let length = match rest.as_bytes() {
            [b'(' | b'{' | b'[' | b'\'' | b'"', ..] | [b'\\', b'\n', ..] => {
                return Err(UNSUPPORTED_SYNTAX);
            }
            [first, ..] if b"$@*#?!-0123456789".contains(first) => 1,
            bytes => bytes
                .iter()
                .take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_')
                .count(),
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
