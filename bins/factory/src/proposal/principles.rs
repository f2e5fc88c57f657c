//! The five principles that every change is held to. Code checks what it can see, an agent reviews the
//! rest, and an experiment measures each.

use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Proposal, Revision};
use crate::verdict::Metric;

/// Every request pays for each character that a change adds.
const MAX_GROWTH: usize = 600;

/// A date, a time of day, or a path in somebody's home or in a temporary folder.
static PARTICULAR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{2}:[0-9]{2}:[0-9]{2}|/(home|Users|root|tmp)/[^ ]+",
    )
    .expect("the tests use it")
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

/// Each, with what shows a breach of it in an experiment.
pub(crate) const MEASURES: [(Principle, Metric); 5] = [
    (Principle::SpendTokensSparingly, Metric::Tokens),
    (Principle::KeepTheCache, Metric::CacheBreaks),
    (Principle::KeepTheHotPathShort, Metric::Requests),
    (Principle::TrackBackgroundWork, Metric::Polls),
    (Principle::AlwaysHaveANextStep, Metric::Stops),
];

pub(crate) const TEXT: &str = include_str!("../prompts/principles.md");

impl Principle {
    pub(crate) fn objection(self, why: &str) -> String {
        format!("{}: {why}", crate::conduct::name_of(self))
    }
}

/// What can be seen to be wrong with `revisions`.
pub(crate) fn objections(proposal: &Proposal, revisions: &[Revision]) -> Vec<String> {
    let growth = |revision: &Revision| {
        let chars = |side: usize| {
            revision.rewrites.iter().map(|it| it.texts[side].chars().count()).sum::<usize>()
        };
        chars(1).saturating_sub(chars(0))
    };
    let mut objections = Vec::new();
    if let Some(growth) = revisions.iter().map(growth).max().filter(|it| *it > MAX_GROWTH) {
        let why =
            format!("it adds {growth} characters to every request, and {MAX_GROWTH} is the most");
        objections.push(Principle::SpendTokensSparingly.objection(&why));
    }
    for rewrite in Revision::rewrites(revisions).into_iter().filter(|it| it.file().is_none()) {
        let ([old, new], passage) = (&rewrite.texts, &rewrite.passage);
        let drops = |part| old.contains(part) && !new.contains(part);
        let particulars = PARTICULAR.find_iter(new).map(|it| it.as_str());
        let tasks = proposal
            .seen
            .iter()
            .map(String::as_str)
            .filter(|it| it.contains(['-', '_']) && new.contains(it));
        if let Some(particular) = particulars.chain(tasks).find(|it| !old.contains(it)) {
            let why = format!("`{particular}` is true of one session, and all share `{passage}`");
            objections.push(Principle::KeepTheCache.objection(&why));
        }
        let needed = [
            ("{calling}", Principle::KeepTheHotPathShort, "how to batch calls"),
            ("woken", Principle::TrackBackgroundWork, "that the end of a job wakes the model"),
            ("{names}", Principle::AlwaysHaveANextStep, "which tools there are to search for"),
        ];
        for (_, principle, what) in needed.into_iter().filter(|it| drops(it.0)) {
            objections
                .push(principle.objection(&format!("`{passage}` would no longer say {what}")));
        }
    }
    objections
}
