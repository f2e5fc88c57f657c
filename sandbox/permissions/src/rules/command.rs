//! Rules about commands.

use wildmatch::WildMatch;

use super::RuleMatch;
use crate::programs;
use crate::shell::{Word, WordKind};

/// A program followed by words. Each may contain `*`.
#[derive(Clone, Debug)]
pub(super) struct CommandPattern(Vec<String>);

impl CommandPattern {
    pub(super) fn new(text: &str) -> Self {
        let mut words = shlex::split(text).unwrap_or_default();
        words.pop_if(|last| last == "*");
        Self(words)
    }

    /// Matches strictly, for allow rules: the command must begin with exactly these words.
    pub(super) fn is_prefix_of(&self, words: &[Word]) -> bool {
        let matches_word = |(index, (pattern, word)): (usize, (&String, &Word))| {
            let by_name =
                programs::name(word).filter(|_| index == 0 && programs::is_system_program(word));
            let is_path = index == 0 && by_name.is_none() && !pattern.contains('/');
            !is_path && by_name.into_iter().chain(word.literal()).any(|text| matches(pattern, text))
        };
        self.0.len() <= words.len() && self.0.iter().zip(words).enumerate().all(matches_word)
    }

    /// Matches broadly, for deny and ask rules: the program may have any path, the flags may come
    /// in any order, and other arguments may come in between.
    pub(super) fn match_broadly(&self, words: &[Word]) -> RuleMatch {
        let Some((program, patterns)) = self.0.split_first() else { return RuleMatch::No };
        let Some((first, args)) = words.split_first() else { return RuleMatch::No };
        let program = program.rsplit('/').next().unwrap_or(program);
        if !programs::name(first).is_some_and(|name| matches(program, name)) {
            return RuleMatch::No;
        }

        let (flags, operands): (Vec<_>, Vec<_>) =
            patterns.iter().partition(|pattern| pattern.len() > 1 && pattern.starts_with('-'));
        let flags = flags.into_iter().map(|flag| match_flag(args, flag));
        flags.chain([match_operands(args, &operands)]).min().unwrap_or(RuleMatch::No)
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    WildMatch::new(pattern).matches(text)
}

fn match_flag(args: &[Word], flag: &str) -> RuleMatch {
    let any_flag =
        |test: &dyn Fn(&str) -> bool| args.iter().any(|arg| arg.is_flag() && test(&arg.text));
    let matches_whole_flag = |given: &str| {
        let name = given.split('=').next().unwrap_or(given);
        let is_abbreviated = name.len() > 3 && name.starts_with("--") && flag.starts_with(name);
        matches(flag, given) || matches(flag, name) || is_abbreviated
    };
    let has_letter = |letter| any_flag(&|given| !given.starts_with("--") && given.contains(letter));
    let is_short_flags = !flag.starts_with("--") && flag.len() <= 4;
    if any_flag(&matches_whole_flag) || (is_short_flags && flag[1..].chars().all(has_letter)) {
        RuleMatch::Yes
    } else if args.iter().take_while(|arg| !arg.is("--")).any(Word::may_be_any_flag) {
        RuleMatch::Maybe
    } else {
        RuleMatch::No
    }
}

/// Matches `patterns` against `args` in order.
fn match_operands(mut args: &[Word], patterns: &[&String]) -> RuleMatch {
    let mut worst = RuleMatch::Yes;
    for (position, pattern) in patterns.iter().enumerate() {
        // A subcommand comes before any other operand, so `git clean` is not `git commit -m clean`.
        let is_subcommand = position == 0
            && pattern.chars().all(|character| character.is_alphabetic() || character == '-');
        let end = match first_certain_operand(args) {
            Some(index) if is_subcommand => index + 1,
            _ => args.len(),
        };

        let results = (0..end).map(|index| match_operand(pattern, args, index));
        // Takes the first of the best matches.
        match results.enumerate().rev().max_by_key(|(_, worst)| *worst) {
            None | Some((_, RuleMatch::No)) => return RuleMatch::No,
            Some((index, best)) => {
                worst = worst.min(best);
                args = &args[index + usize::from(best == RuleMatch::Yes)..];
            }
        }
    }
    worst
}
/// The index of the first argument that is surely an operand, and not a flag or a flag's value.
fn first_certain_operand(args: &[Word]) -> Option<usize> {
    (0..args.len()).find(|&index| {
        let word = &args[index];
        let may_be_value =
            index > 0 && args[index - 1].is_flag() && !args[index - 1].text.contains('=');
        word.literal().is_some() && !word.is_flag() && !word.text.starts_with('+') && !may_be_value
    })
}

fn match_operand(pattern: &str, args: &[Word], index: usize) -> RuleMatch {
    let word = &args[index];
    match word.kind {
        WordKind::Unknown if index > 0 && args[index - 1].is("-C") => RuleMatch::No,
        _ if word.kind <= WordKind::Glob && matches(pattern, &word.text) => RuleMatch::Yes,
        WordKind::Glob if matches(&word.text, pattern) || word.text.contains('[') => {
            RuleMatch::Maybe
        }
        WordKind::Unknown if pattern.contains('*') || pattern.starts_with(&word.text) => {
            RuleMatch::Maybe
        }
        WordKind::Split => RuleMatch::Maybe,
        _ => RuleMatch::No,
    }
}
