//! Rules about commands as Claude Code has them: one pattern for all the text, where `*` spans words.

use wildmatch::WildMatchPattern;

use super::Fit;
use super::command::CommandPattern;
use crate::programs;
use crate::shell::{self, Part, Word};

/// Only `*` is special.
type TextPattern = WildMatchPattern<'*', '\0'>;

const OPERATORS: [char; 5] = ['|', '&', ';', '<', '>'];
/// How far into a command the program behind `sudo -u root` and the like is looked for.
const MOST_WRAPPER_WORDS: usize = 8;

/// Stand for a space inside a word, and for a word that is not known, so that only `*` matches them.
const INNER_SPACE: &str = "\u{1}";
const UNKNOWN_WORD: &str = "\u{2}";

#[derive(Clone, Debug)]
pub(super) struct ClaudeCommandPattern {
    /// As it was written, less a `:*` or a ` *` at its end.
    text: String,
    /// Whether it had one, so that any words may follow.
    is_prefix: bool,
    /// Its words, if it is about one program.
    words: Option<Vec<String>>,
}

impl ClaudeCommandPattern {
    pub(super) fn new(pattern: &str) -> Self {
        let prefix = pattern.strip_suffix(":*").or(pattern.strip_suffix(" *"));
        let text = prefix.unwrap_or(pattern).trim().to_owned();
        Self { words: shlex::split(&text), text, is_prefix: prefix.is_some() }
    }

    /// Whether the command is just what the pattern says.
    pub(super) fn allows(&self, words: &[Word]) -> bool {
        let (Some(patterns), Some(program)) = (&self.words, words.first()) else { return false };
        let names_path = patterns.first().is_some_and(|first| first.contains('/'));
        if program.literal().is_none() || program.text.contains('/') && !names_path {
            return false;
        }
        let patterns = Vec::from_iter(patterns.iter().map(|word| word.replace(' ', INNER_SPACE)));
        let spell = |word: &Word| word.literal().unwrap_or(UNKNOWN_WORD).replace(' ', INNER_SPACE);
        let command = Vec::from_iter(words.iter().map(spell)).join(" ");
        let pattern = patterns.join(" ");
        matches(&pattern, &command) || self.is_prefix && matches(&format!("{pattern} *"), &command)
    }

    /// Whether one program's words may be what the pattern is about.
    pub(super) fn occurs_in(&self, words: &[Word]) -> Fit {
        let Some((program, args)) = words.split_first() else { return Fit::No };
        let spellings = [programs::name(program).unwrap_or(&program.text), &program.text];
        let fits_as_text = spellings.into_iter().any(|program| {
            let texts = [program].into_iter().chain(args.iter().map(|arg| arg.text.as_str()));
            let sources = [program].into_iter().chain(args.iter().map(|arg| arg.source.as_str()));
            self.fits_text(&Vec::from_iter(texts).join(" "))
                || self.fits_text(&Vec::from_iter(sources).join(" "))
        });
        match self.as_words() {
            _ if fits_as_text => Fit::Yes,
            Some(pattern) if !self.has_operator() => pattern.occurs_in(words),
            _ => Fit::No,
        }
    }

    /// Whether a whole shell text is what a pattern with pipes, redirects or assignments is about.
    pub(super) fn occurs_in_text(&self, text: &str) -> bool {
        let first_word = self.text.split(' ').next().unwrap_or_default();
        if !self.has_operator() && !first_word.contains('=') && !first_word.starts_with('*') {
            return false;
        }
        // Anything may come before it and after it.
        let command = format!(" {} ", spaced(text));
        let pattern = format!("* {}", spaced(&self.text));
        starts_with(&pattern, &command) || self.has_every_program_in(text)
    }

    /// Whether each program of a pipeline or a list runs somewhere in `text`, behind wrappers too.
    fn has_every_program_in(&self, text: &str) -> bool {
        let pieces = self.text.split(['|', '&', ';']).map(str::trim);
        let pieces = Vec::from_iter(pieces.filter(|piece| !piece.trim_matches('*').is_empty()));
        if pieces.len() < 2 {
            return false;
        }
        let parts = shell::parse(text, &|_| None).unwrap_or_default();
        pieces.into_iter().map(Self::new).all(|piece| {
            parts.iter().any(|part| match part {
                Part::Run(words) => (0..words.len().min(MOST_WRAPPER_WORDS))
                    .any(|start| piece.occurs_in(&words[start..]) == Fit::Yes),
                _ => false,
            })
        })
    }

    fn fits_text(&self, command: &str) -> bool {
        let unquoted = self.words.as_ref().map(|words| words.join(" "));
        [&self.text].into_iter().chain(&unquoted).any(|pattern| {
            matches(pattern, command) || self.is_prefix && starts_with(pattern, command)
        })
    }

    fn has_operator(&self) -> bool {
        self.text.contains(OPERATORS)
    }

    /// The same as one of Troupe's patterns, unless that would be about every command.
    fn as_words(&self) -> Option<CommandPattern> {
        let words = self.words.as_ref()?;
        let program = words.first()?;
        let names_program = !program.rsplit('/').next()?.trim_matches('*').is_empty();
        (names_program || program == "*" && words.len() > 1)
            .then(|| CommandPattern::new(&self.text))
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    TextPattern::new(pattern).matches(text)
}

/// Whether `text` is `prefix` and more. `npm run test` begins `npm run test:unit`, and `rm` does not
/// begin `rmdir`.
fn starts_with(prefix: &str, text: &str) -> bool {
    if prefix.ends_with([':', '.', '-', '=', '@', '*'])
        || prefix.ends_with('/') && !prefix.ends_with(" /")
    {
        return matches(&format!("{prefix}*"), text);
    }
    let boundaries = if prefix.ends_with(char::is_alphanumeric) { " :.-/=@" } else { " " };
    boundaries.chars().any(|boundary| matches(&format!("{prefix}{boundary}*"), text))
}

/// `text` with one space between words and around operators, however it was typed.
fn spaced(text: &str) -> String {
    let mut spaced = String::new();
    for char in text.chars() {
        if OPERATORS.contains(&char) {
            spaced.extend([' ', char, ' ']);
        } else {
            spaced.push(char);
        }
    }
    Vec::from_iter(spaced.split_whitespace()).join(" ")
}
