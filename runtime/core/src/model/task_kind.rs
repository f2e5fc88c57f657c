//! Classifies a task by the words of its prompt, without a request to a model.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Words, or prefixes of words, that mark work that takes judgement.
const HARD_WORDS: &str = "architect audit concurren deadlock debug design diagnos flaky intermittent \
                    investigat leak migrat optimis optimiz prove race redesign refactor regress \
                    review rewrite secur vulnerab why";
/// First words of a prompt that only wants something found or explained.
const LOOKUP_WORDS: &str = "count describe does explain find grep how is list locate look search show \
                      summarise summarize tell what where which who";
/// Words that turn such a prompt into a change.
const CHANGE_WORDS: &str = "add build change commit create delete edit fix implement make move remove \
                      rename replace update upgrade write";
/// A prompt with this many words is a specification.
const LONG_PROMPT_WORDS: usize = 400;
/// A prompt with fewer words, such as "go on", says nothing about its task.
const SHORT_PROMPT_WORDS: usize = 4;

/// How demanding a task is.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TaskKind {
    /// Finding or explaining something.
    Lookup,
    /// A straightforward change.
    Change,
    /// Debugging, design, review, or a long specification.
    Hard,
}

impl TaskKind {
    /// Classifies the first prompt of a session, as the router does.
    pub fn from_prompt(prompt: &str) -> Self {
        Self::classify(prompt, false).unwrap_or(Self::Change)
    }

    /// Classifies `prompt`, unless it is too short to tell. `explores` is set for a type of agent
    /// that only searches.
    pub(crate) fn classify(prompt: &str, explores: bool) -> Option<Self> {
        let words: Vec<_> = prompt
            .split(|character: char| !character.is_alphanumeric() && character != '_')
            .filter(|word| !word.is_empty())
            .take(LONG_PROMPT_WORDS)
            .map(str::to_lowercase)
            .collect();

        if words.iter().any(|word| marks_hard_work(word)) {
            return Some(if explores { Self::Change } else { Self::Hard });
        }
        if explores {
            return Some(Self::Lookup);
        }
        if words.len() == LONG_PROMPT_WORDS {
            return Some(Self::Hard);
        }
        if words.len() < SHORT_PROMPT_WORDS {
            return None;
        }

        let first_word = words.iter().find(|word| *word != "please");
        let is_lookup = first_word.is_some_and(|word| is_listed(word, LOOKUP_WORDS))
            && !words.iter().any(|word| is_listed(word, CHANGE_WORDS));
        Some(if is_lookup { Self::Lookup } else { Self::Change })
    }

    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::Lookup => "a look-up",
            Self::Change => "an ordinary change",
            Self::Hard => "a hard task",
        }
    }
}

/// A word with an underscore is an identifier, such as `debug_print`, and does not count.
fn marks_hard_work(word: &str) -> bool {
    !word.contains('_') && HARD_WORDS.split(' ').any(|prefix| word.starts_with(prefix))
}

fn is_listed(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prompts_are_sorted_by_what_they_ask() {
        let long = "word ".repeat(500);
        for (prompt, kind) in [
            ("Where is the config parsed?", Some(TaskKind::Lookup)),
            ("please list the callers of debug_print", Some(TaskKind::Lookup)),
            ("Find the typo in the README and fix it", Some(TaskKind::Change)),
            ("Übersetze die Fehlermeldungen ins Deutsche", Some(TaskKind::Change)),
            ("Why is startup slow?", Some(TaskKind::Hard)),
            ("review", Some(TaskKind::Hard)),
            (&long, Some(TaskKind::Hard)),
            ("yes, go on", None),
        ] {
            assert_eq!(TaskKind::classify(prompt, false), kind, "{prompt}");
        }
        let change = "Add a --quiet flag to the export command";
        assert_eq!(TaskKind::classify(change, true), Some(TaskKind::Lookup));
    }
}
