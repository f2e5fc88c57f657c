//! Parses flags and operands by the conventions of `getopt`. Flags are passed as space-separated
//! lists, such as `-o --output`.

use super::is_listed;
use crate::shell::Word;

#[derive(Clone, Copy)]
pub(super) struct Args<'a>(pub(super) &'a [Word]);

impl<'a> Args<'a> {
    /// Whether any of `flags` is present: alone, combined with other letters, abbreviated, or with
    /// a value.
    pub(super) fn has(self, flags: &str) -> bool {
        self.0.iter().any(|word| {
            flags.split_whitespace().any(|flag| find_value_offset(flag, word).is_some())
        })
    }

    /// Like [`has`](Self::has), but also true if a computed argument could be one of the flags.
    pub(super) fn may_have(self, flags: &str) -> bool {
        self.has(flags)
            || self.0.iter().take_while(|word| !word.is("--")).any(Word::may_be_any_flag)
    }

    /// The values given to any of `flags`.
    pub(super) fn values(self, flags: &str) -> Vec<Word> {
        let value = |(index, word): (usize, &Word)| {
            let end = flags.split_whitespace().find_map(|flag| find_value_offset(flag, word))?;
            let is_attached = end < word.text.len() || word.literal().is_none();
            if is_attached { Some(word.after(end)) } else { self.0.get(index + 1).cloned() }
        };
        self.0.iter().enumerate().filter_map(value).collect()
    }

    /// The words that are neither flags nor flags' values. `value_flags` lists the flags that take
    /// a value.
    pub(super) fn operands(mut self, value_flags: &str) -> Vec<&'a Word> {
        let mut operands = Vec::new();
        loop {
            let (flags, rest) = self.split(value_flags);
            if flags.0.last().is_some_and(|flag| flag.is("--")) {
                operands.extend(rest.0);
                return operands;
            }
            let Some((operand, more)) = rest.0.split_first() else { return operands };
            operands.push(operand);
            self = Self(more);
        }
    }

    /// Splits at the first operand, into the leading flags and the rest.
    pub(super) fn split(self, value_flags: &str) -> (Self, Self) {
        let mut count = 0;
        while let Some(word) = self.0.get(count).filter(|word| word.is_flag()) {
            let takes_next = word.literal().is_some_and(|flag| takes_next_word(flag, value_flags));
            count += 1 + usize::from(takes_next);
            if word.is("--") {
                break;
            }
        }
        let (flags, rest) = self.0.split_at(count.min(self.0.len()));
        (Self(flags), Self(rest))
    }

    /// Returns the first word, which is empty if it is not a literal, and the rest.
    pub(super) fn first(self) -> (&'a str, Self) {
        match self.0.split_first() {
            Some((first, rest)) => (first.literal().unwrap_or_default(), Self(rest)),
            None => ("", self),
        }
    }
}

/// Whether the word after `flag` is its value, as after `-o` or `-xo` but not after `-oFILE`.
fn takes_next_word(flag: &str, value_flags: &str) -> bool {
    if is_listed(value_flags, flag) {
        return true;
    }
    if flag.starts_with("--") {
        return false;
    }
    let first_valued = flag
        .char_indices()
        .skip(1)
        .find(|(_, letter)| is_listed(value_flags, &format!("-{letter}")));
    first_valued.is_some_and(|(index, _)| index + 1 == flag.len())
}

/// If `word` contains `flag`, returns the offset at which an attached value would begin.
fn find_value_offset(flag: &str, word: &Word) -> Option<usize> {
    let text = &*word.text;
    if flag.starts_with("--") {
        let name = text.split('=').next().unwrap_or_default();
        (name.len() > 2 && flag.starts_with(name)).then(|| text.len().min(name.len() + 1))
    } else if flag.len() > 2 {
        (text == flag).then_some(text.len())
    } else if text.starts_with('-') && !text.starts_with("--") {
        let letters =
            text[1..].split(|character: char| !character.is_ascii_alphanumeric()).next()?;
        letters.find(&flag[1..]).map(|index| index + 2)
    } else {
        None
    }
}
