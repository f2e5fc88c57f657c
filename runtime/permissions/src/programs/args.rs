//! Flags and operands, by the conventions of `getopt`. Flags are given as lists, like `-o --output`.

use super::listed;
use crate::shell::Word;

#[derive(Clone, Copy)]
pub(super) struct Args<'a>(pub(super) &'a [Word]);

impl<'a> Args<'a> {
    /// Whether any of `flags` is there: alone, among other letters, abbreviated, or with a value.
    pub(super) fn has(self, flags: &str) -> bool {
        self.0.iter().any(|word| flags.split_whitespace().any(|flag| end_of(flag, word).is_some()))
    }

    /// The same, counting what is not known yet.
    pub(super) fn may_have(self, flags: &str) -> bool {
        self.has(flags) || self.0.iter().take_while(|it| !it.is("--")).any(Word::may_be_any_flag)
    }

    /// What is given to any of `flags`.
    pub(super) fn values(self, flags: &str) -> Vec<Word> {
        let value = |(index, word): (usize, &Word)| {
            let end = flags.split_whitespace().find_map(|flag| end_of(flag, word))?;
            let is_attached = end < word.text.len() || word.literal().is_none();
            if is_attached { Some(word.after(end)) } else { self.0.get(index + 1).cloned() }
        };
        self.0.iter().enumerate().filter_map(value).collect()
    }

    /// The words that are neither flags nor the values of those that are `valued`.
    pub(super) fn operands(mut self, valued: &str) -> Vec<&'a Word> {
        let mut operands = Vec::new();
        loop {
            let (flags, rest) = self.split(valued);
            match rest.0.split_first() {
                _ if flags.0.last().is_some_and(|it| it.is("--")) => operands.extend(rest.0),
                Some((operand, more)) => {
                    operands.push(operand);
                    self = Self(more);
                    continue;
                }
                None => {}
            }
            return operands;
        }
    }

    /// The flags at the start, and all from the first operand on.
    pub(super) fn split(self, valued: &str) -> (Self, Self) {
        let mut count = 0;
        while let Some(word) = self.0.get(count).filter(|it| it.is_flag()) {
            let takes_next = word.literal().is_some_and(|flag| {
                let mut letters = flag.char_indices().skip(1).filter(|_| !flag.starts_with("--"));
                let first = letters.find(|(_, letter)| listed(valued, &format!("-{letter}")));
                listed(valued, flag) || first.is_some_and(|(index, _)| index + 1 == flag.len())
            });
            count += 1 + usize::from(takes_next);
            if word.is("--") {
                break;
            }
        }
        let (flags, rest) = self.0.split_at(count.min(self.0.len()));
        (Self(flags), Self(rest))
    }

    /// The first word if it is known, and the rest.
    pub(super) fn first(self) -> (&'a str, Self) {
        match self.0.split_first() {
            Some((first, rest)) => (first.literal().unwrap_or_default(), Self(rest)),
            None => ("", self),
        }
    }
}

/// Where the value would begin, if `word` holds `flag`.
fn end_of(flag: &str, word: &Word) -> Option<usize> {
    let text = &*word.text;
    if flag.starts_with("--") {
        let name = text.split('=').next().unwrap_or_default();
        (name.len() > 2 && flag.starts_with(name)).then(|| text.len().min(name.len() + 1))
    } else if flag.len() > 2 {
        (text == flag).then_some(text.len())
    } else if text.starts_with('-') && !text.starts_with("--") {
        let letters = text[1..].split(|it: char| !it.is_ascii_alphanumeric()).next()?;
        letters.find(&flag[1..]).map(|index| index + 2)
    } else {
        None
    }
}
