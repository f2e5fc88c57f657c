//! The five principles that every change is held to. Code checks what it can see, an agent reviews the
//! rest, and an experiment measures each.

use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::change::Rewrite;
use super::{ModelChange, Proposal};
use crate::session_stats::variant_name;
use crate::verdict::Metric;

/// Every request pays for each character that a change adds.
const MAX_ADDED_CHARS: usize = 600;

/// A date, a time of day, or a path in somebody's home or in a temporary folder.
static SESSION_SPECIFIC: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{2}:[0-9]{2}:[0-9]{2}|/(home|Users|root|tmp)/[^ ]+",
    )
    .expect("the pattern is valid")
});

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Principle {
    SpendTokensSparingly,
    KeepTheCache,
    KeepTheHotPathShort,
    TrackBackgroundWork,
    AlwaysHaveANextStep,
}

/// Each principle, with the metric that shows a violation of it in an experiment.
pub(crate) const METRICS: [(Principle, Metric); 5] = [
    (Principle::SpendTokensSparingly, Metric::Tokens),
    (Principle::KeepTheCache, Metric::CacheBreaks),
    (Principle::KeepTheHotPathShort, Metric::Requests),
    (Principle::TrackBackgroundWork, Metric::Polls),
    (Principle::AlwaysHaveANextStep, Metric::Stops),
];

/// Parts of the built-in text that a change may not remove, with their principle and their meaning.
const REQUIRED_PARTS: [(&str, Principle, &str); 3] = [
    ("{calling}", Principle::KeepTheHotPathShort, "how to batch calls"),
    ("woken", Principle::TrackBackgroundWork, "that the end of a job wakes the model"),
    ("{names}", Principle::AlwaysHaveANextStep, "which tools there are to search for"),
];

/// The principles as agents are told them.
pub(crate) const PROMPT: &str = include_str!("../prompts/principles.md");

impl Principle {
    pub(crate) fn objection(self, why: &str) -> String {
        format!("{}: {why}", variant_name(self))
    }
}

/// Returns the violations of the principles that code can detect in `changes`.
pub(crate) fn find_violations(proposal: &Proposal, changes: &[ModelChange]) -> Vec<String> {
    let mut objections = Vec::new();
    let growth = changes.iter().map(added_chars).max().unwrap_or(0);
    if growth > MAX_ADDED_CHARS {
        let why = format!(
            "it adds {growth} characters to every request, and {MAX_ADDED_CHARS} is the most"
        );
        objections.push(Principle::SpendTokensSparingly.objection(&why));
    }

    for rewrite in ModelChange::unique_rewrites(changes) {
        if rewrite.instruction_file().is_some() {
            continue;
        }
        let passage = &rewrite.passage;
        if let Some(text) = find_session_specific_text(proposal, rewrite) {
            let why = format!("`{text}` is true of one session, and all share `{passage}`");
            objections.push(Principle::KeepTheCache.objection(&why));
        }
        for (part, principle, meaning) in REQUIRED_PARTS {
            if rewrite.old_text().contains(part) && !rewrite.new_text().contains(part) {
                let why = format!("`{passage}` would no longer say {meaning}");
                objections.push(principle.objection(&why));
            }
        }
    }
    objections
}

fn added_chars(change: &ModelChange) -> usize {
    let mut before = 0;
    let mut after = 0;
    for rewrite in &change.rewrites {
        before += rewrite.old_text().chars().count();
        after += rewrite.new_text().chars().count();
    }
    after.saturating_sub(before)
}

/// Finds a date, time, path or task name that `rewrite` adds.
fn find_session_specific_text<'a>(proposal: &'a Proposal, rewrite: &'a Rewrite) -> Option<&'a str> {
    let new = rewrite.new_text();
    let matches = SESSION_SPECIFIC.find_iter(new).map(|found| found.as_str());
    // A task whose name is one plain word could appear in the text by chance.
    let tasks =
        proposal.seen.iter().filter(|task| task.contains(['-', '_']) && new.contains(*task));
    matches.chain(tasks.map(String::as_str)).find(|text| !rewrite.old_text().contains(text))
}
