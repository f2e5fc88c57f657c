//! Rules about commands.

use wildmatch::WildMatch;

use super::Fit;
use crate::programs;
use crate::shell::{Kind, Word};

/// A program, then words, each of which may hold `*`.
#[derive(Clone, Debug)]
pub(super) struct CommandPattern(Vec<String>);

impl CommandPattern {
    pub(super) fn new(text: &str) -> Self {
        let mut words = shlex::split(text).unwrap_or_default();
        words.pop_if(|last| last == "*");
        Self(words)
    }

    /// Whether the command begins with these very words.
    pub(super) fn begins(&self, words: &[Word]) -> bool {
        let fits = |(index, (pattern, word)): (usize, (&String, &Word))| {
            let by_name = programs::name(word).filter(|_| index == 0 && programs::is_by_name(word));
            let is_path = index == 0 && by_name.is_none() && !pattern.contains('/');
            !is_path && by_name.into_iter().chain(word.literal()).any(|text| matches(pattern, text))
        };
        self.0.len() <= words.len() && self.0.iter().zip(words).enumerate().all(fits)
    }

    /// Whether the command is this one, with any path, flags in any order, and more in between.
    pub(super) fn occurs_in(&self, words: &[Word]) -> Fit {
        let (Some((program, patterns)), Some((first, args))) =
            (self.0.split_first(), words.split_first())
        else {
            return Fit::No;
        };
        let program = program.rsplit('/').next().unwrap_or(program);
        if !programs::name(first).is_some_and(|name| matches(program, name)) {
            return Fit::No;
        }
        let (flags, operands): (Vec<_>, Vec<_>) =
            patterns.iter().partition(|it| it.len() > 1 && it.starts_with('-'));
        let flags = flags.into_iter().map(|flag| has_flag(args, flag));
        flags.chain([has_operands(args, &operands)]).min().unwrap_or(Fit::No)
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    WildMatch::new(pattern).matches(text)
}

fn has_flag(args: &[Word], flag: &str) -> Fit {
    let has = |test: &dyn Fn(&str) -> bool| args.iter().any(|it| it.is_flag() && test(&it.text));
    let as_word = |given: &str| {
        let name = given.split('=').next().unwrap_or(given);
        let is_abbreviated = name.len() > 3 && name.starts_with("--") && flag.starts_with(name);
        matches(flag, given) || matches(flag, name) || is_abbreviated
    };
    let has_letter = |letter| has(&|given| !given.starts_with("--") && given.contains(letter));
    let is_letters = !flag.starts_with("--") && flag.len() <= 4;
    if has(&as_word) || is_letters && flag[1..].chars().all(has_letter) {
        Fit::Yes
    } else if args.iter().take_while(|it| !it.is("--")).any(Word::may_be_any_flag) {
        Fit::Maybe
    } else {
        Fit::No
    }
}

fn has_operands(mut args: &[Word], patterns: &[&String]) -> Fit {
    let mut fit = Fit::Yes;
    for (place, pattern) in patterns.iter().enumerate() {
        // A sub-command comes before any other operand, so `git clean` is not `git commit -m clean`.
        let is_sub_command =
            place == 0 && pattern.chars().all(|it| it.is_alphabetic() || it == '-');
        let may_be_value = |index: usize| {
            index > 0 && args[index - 1].is_flag() && !args[index - 1].text.contains('=')
        };
        let is_operand = |&index: &usize| {
            let word = &args[index];
            word.literal().is_some()
                && !word.is_flag()
                && !word.text.starts_with('+')
                && !may_be_value(index)
        };
        let end = (0..args.len())
            .find(is_operand)
            .filter(|_| is_sub_command)
            .map_or(args.len(), |it| it + 1);
        let fits = args[..end].iter().enumerate().map(|(index, word)| match word.kind {
            Kind::Unknown if index > 0 && args[index - 1].is("-C") => Fit::No,
            _ if word.kind <= Kind::Glob && matches(pattern, &word.text) => Fit::Yes,
            Kind::Glob if matches(&word.text, pattern) || word.text.contains('[') => Fit::Maybe,
            Kind::Unknown if pattern.contains('*') || pattern.starts_with(&word.text) => Fit::Maybe,
            Kind::Split => Fit::Maybe,
            _ => Fit::No,
        });
        // The best fit, and of those the first.
        match fits.enumerate().rev().max_by_key(|(_, fit)| *fit) {
            None | Some((_, Fit::No)) => return Fit::No,
            Some((index, best)) => {
                fit = fit.min(best);
                args = &args[index + usize::from(best == Fit::Yes)..];
            }
        }
    }
    fit
}
