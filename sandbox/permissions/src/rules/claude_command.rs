//! Command rules in Claude Code's syntax: one pattern for the whole text, in which `*` can span
//! words.

use wildmatch::WildMatchPattern;

use super::RuleMatch;
use super::command::CommandPattern;
use crate::programs;
use crate::shell::{self, ShellAction, Word};

/// Only `*` is special.
type TextPattern = WildMatchPattern<'*', '\0'>;

const OPERATORS: [char; 5] = ['|', '&', ';', '<', '>'];
/// How many words of a wrapper such as `sudo -u root` are skipped in search of the real program.
const MAX_WRAPPER_WORDS: usize = 8;

/// Placeholders for a space inside a word and for a computed word, which only `*` can match.
const INNER_SPACE: &str = "\u{1}";
const UNKNOWN_WORD: &str = "\u{2}";

#[derive(Clone, Debug)]
pub(super) struct ClaudeCommandPattern {
    /// The pattern as written, without a trailing `:*` or ` *`.
    text: String,
    /// Whether the pattern had that suffix, so that any words may follow.
    is_prefix: bool,
    /// The pattern's words, if it can be split as a shell would.
    words: Option<Vec<String>>,
}

impl ClaudeCommandPattern {
    pub(super) fn new(pattern: &str) -> Self {
        let prefix = pattern.strip_suffix(":*").or(pattern.strip_suffix(" *"));
        let text = prefix.unwrap_or(pattern).trim().to_owned();
        Self { words: shlex::split(&text), text, is_prefix: prefix.is_some() }
    }

    /// Matches strictly, for allow rules: the command must be exactly what the pattern says.
    pub(super) fn allows(&self, words: &[Word]) -> bool {
        let (Some(patterns), Some(program)) = (&self.words, words.first()) else { return false };
        let names_path = patterns.first().is_some_and(|first| first.contains('/'));
        if program.literal().is_none() || (program.text.contains('/') && !names_path) {
            return false;
        }

        let patterns = Vec::from_iter(patterns.iter().map(|word| word.replace(' ', INNER_SPACE)));
        let encode_word =
            |word: &Word| word.literal().unwrap_or(UNKNOWN_WORD).replace(' ', INNER_SPACE);
        let command = Vec::from_iter(words.iter().map(encode_word)).join(" ");
        let pattern = patterns.join(" ");
        matches(&pattern, &command)
            || (self.is_prefix && matches(&format!("{pattern} *"), &command))
    }

    /// Matches broadly, for deny and ask rules: whether one program's words may be what the pattern
    /// means.
    pub(super) fn match_broadly(&self, words: &[Word]) -> RuleMatch {
        let Some((program, args)) = words.split_first() else { return RuleMatch::No };
        let program_names = [programs::name(program).unwrap_or(&program.text), &program.text];
        let matches_as_text = program_names.into_iter().any(|program| {
            let texts = [program].into_iter().chain(args.iter().map(|arg| arg.text.as_str()));
            let sources = [program].into_iter().chain(args.iter().map(|arg| arg.source.as_str()));
            self.matches_text(&Vec::from_iter(texts).join(" "))
                || self.matches_text(&Vec::from_iter(sources).join(" "))
        });
        match self.as_words() {
            _ if matches_as_text => RuleMatch::Yes,
            Some(pattern) if !self.has_operator() => pattern.match_broadly(words),
            _ => RuleMatch::No,
        }
    }

    /// Matches a pattern with pipes, redirects or assignments against a whole shell text.
    pub(super) fn matches_shell_text(&self, text: &str) -> bool {
        let first_word = self.text.split(' ').next().unwrap_or_default();
        if !self.has_operator() && !first_word.contains('=') && !first_word.starts_with('*') {
            return false;
        }
        // Anything may come before and after the pattern.
        let command = format!(" {} ", normalize_spaces(text));
        let pattern = format!("* {}", normalize_spaces(&self.text));
        starts_with(&pattern, &command) || self.has_every_program_in(text)
    }

    /// Whether each program in the pattern's pipeline or list runs somewhere in `text`, even behind
    /// a wrapper.
    fn has_every_program_in(&self, text: &str) -> bool {
        let pieces = self.text.split(['|', '&', ';']).map(str::trim);
        let pieces = Vec::from_iter(pieces.filter(|piece| !piece.trim_matches('*').is_empty()));
        if pieces.len() < 2 {
            return false;
        }

        let parts = shell::parse(text, &|_| None).unwrap_or_default();
        pieces.into_iter().map(Self::new).all(|piece| {
            parts.iter().any(|part| match part {
                ShellAction::Run(words) => (0..words.len().min(MAX_WRAPPER_WORDS))
                    .any(|start| piece.match_broadly(&words[start..]) == RuleMatch::Yes),
                _ => false,
            })
        })
    }

    fn matches_text(&self, command: &str) -> bool {
        let unquoted = self.words.as_ref().map(|words| words.join(" "));
        [&self.text].into_iter().chain(&unquoted).any(|pattern| {
            matches(pattern, command) || (self.is_prefix && starts_with(pattern, command))
        })
    }

    fn has_operator(&self) -> bool {
        self.text.contains(OPERATORS)
    }

    /// Converts to Troupe's own kind of pattern, unless that would match every command.
    fn as_words(&self) -> Option<CommandPattern> {
        let words = self.words.as_ref()?;
        let program = words.first()?;
        let names_program = !program.rsplit('/').next()?.trim_matches('*').is_empty();
        (names_program || (program == "*" && words.len() > 1))
            .then(|| CommandPattern::new(&self.text))
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    TextPattern::new(pattern).matches(text)
}

/// Whether `text` continues `prefix` at a boundary: `npm run test:unit` continues `npm run test`,
/// but `rmdir` does not continue `rm`.
fn starts_with(prefix: &str, text: &str) -> bool {
    if prefix.ends_with([':', '.', '-', '=', '@', '*'])
        || (prefix.ends_with('/') && !prefix.ends_with(" /"))
    {
        return matches(&format!("{prefix}*"), text);
    }
    let boundaries = if prefix.ends_with(char::is_alphanumeric) { " :.-/=@" } else { " " };
    boundaries.chars().any(|boundary| matches(&format!("{prefix}{boundary}*"), text))
}

/// Puts exactly one space between the words of `text` and around its operators.
fn normalize_spaces(text: &str) -> String {
    let mut spaced = String::new();
    for character in text.chars() {
        if OPERATORS.contains(&character) {
            spaced.extend([' ', character, ' ']);
        } else {
            spaced.push(character);
        }
    }
    Vec::from_iter(spaced.split_whitespace()).join(" ")
}
