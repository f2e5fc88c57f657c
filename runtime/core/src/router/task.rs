//! Telling the kind of a task from its prompt, at no cost and with no request.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Words, or starts of words, of work that takes judgement.
const HARD: &str = "architect audit concurren deadlock debug design diagnos flaky intermittent \
                    investigat leak migrat optimis optimiz prove race redesign refactor regress \
                    review rewrite secur vulnerab why";
/// First words of a request that only wants something found or told.
const LOOKUP: &str = "count describe does explain find grep how is list locate look search show \
                      summarise summarize tell what where which who";
/// Words that make a change of it after all.
const CHANGE: &str = "add build change commit create delete edit fix implement make move remove \
                      rename replace update upgrade write";
/// A prompt this long is a specification.
const LONG_WORDS: usize = 400;
/// One this short, such as "go on", says nothing of its task.
const SHORT_WORDS: usize = 4;

/// How much a task asks of a model.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TaskKind {
    /// Finding or explaining something.
    Lookup,
    /// A change whose shape is plain.
    Change,
    /// Debugging, design, review, or a long specification.
    Hard,
}

impl TaskKind {
    /// What the router takes a new session's `prompt` for.
    pub fn of_prompt(prompt: &str) -> Self {
        Self::of(prompt, false).unwrap_or(Self::Change)
    }

    /// The kind of `prompt`, if it shows one. `explores` is for a type of agent that only searches.
    pub(super) fn of(prompt: &str, explores: bool) -> Option<Self> {
        let words =
            prompt.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|it| !it.is_empty());
        let words = Vec::from_iter(words.take(LONG_WORDS).map(str::to_lowercase));
        let is_in = |list: &str, word: &String| list.split(' ').any(|it| it == word);
        let is_hard =
            |word: &String| HARD.split(' ').any(|it| word.starts_with(it) && !word.contains('_'));
        let first = words.iter().find(|it| *it != "please");
        match words.len() {
            _ if words.iter().any(is_hard) => {
                Some(if explores { Self::Change } else { Self::Hard })
            }
            _ if explores => Some(Self::Lookup),
            LONG_WORDS => Some(Self::Hard),
            ..SHORT_WORDS => None,
            _ if first.is_some_and(|it| is_in(LOOKUP, it))
                && !words.iter().any(|it| is_in(CHANGE, it)) =>
            {
                Some(Self::Lookup)
            }
            _ => Some(Self::Change),
        }
    }

    pub(super) fn in_words(self) -> &'static str {
        match self {
            Self::Lookup => "a look-up",
            Self::Change => "an ordinary change",
            Self::Hard => "a hard task",
        }
    }
}
