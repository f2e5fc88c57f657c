//! The rules of the program that embeds the runtime.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::Duration;

use super::{Ruling, Situation};
use crate::{Cause, Origin, Reply, StopReason, Tally, Todo};

/// A rule of your own. It is asked before each request, and before a run ends with an answer. It
/// runs in the session's supervisor, so it must not block.
pub type Rule = dyn Fn(&Moment<'_>) -> Option<Verdict> + Send + Sync;

/// What a [`Rule`] wants done.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Tell the model this. At the end of a run, it then goes on; `limits.silent_turns` such nudges
    /// with no call in between stop it.
    Nudge(String),
    /// Stop the run, for this reason.
    Stop(String),
}

/// A run, as a [`Rule`] sees it.
pub struct Moment<'a> {
    situation: Situation<'a>,
    is_ending: bool,
}

impl Moment<'_> {
    /// Whether the run is about to end with [`answer`](Self::answer), and not to send a request.
    pub fn is_ending(&self) -> bool {
        self.is_ending
    }

    /// The model's latest words.
    pub fn answer(&self) -> &str {
        &self.situation.state.run.answer
    }

    /// The prompts of the task at hand.
    pub fn prompts(&self) -> &[String] {
        &self.situation.state.prompts
    }

    /// The model's last response, unless it has been prompted, nudged or woken since.
    pub fn last_reply(&self) -> Option<&Reply> {
        self.situation.state.unanswered.as_deref()
    }

    /// What the run has spent.
    pub fn tally(&self) -> Tally {
        self.situation.state.run.tally
    }

    /// How long it has been going.
    pub fn elapsed(&self) -> Duration {
        self.situation.state.run.elapsed(self.situation.now)
    }

    /// The files that its file tools have changed. Those of its commands are all known only at its end.
    pub fn files_changed(&self) -> impl Iterator<Item = &Path> {
        self.situation.state.run.files.iter().map(AsRef::as_ref)
    }

    /// The model's to-do list.
    pub fn todos(&self) -> &[Todo] {
        &self.situation.state.todos
    }

    /// Who started the session, if it is a sub-agent or a fleet's task.
    pub fn origin(&self) -> Option<&Origin> {
        self.situation.state.origin.as_deref()
    }
}

pub(super) fn before_asking(situation: Situation<'_>) -> Option<Ruling> {
    Some(match verdict(Moment { situation, is_ending: false })? {
        Verdict::Nudge(text) => Ruling::nudge(Cause::Advice, text),
        Verdict::Stop(message) => Ruling::stop(StopReason::Rule, message),
    })
}

pub(super) fn before_finishing(situation: Situation<'_>) -> Option<Ruling> {
    let objections = situation.state.run.objections;
    Some(match verdict(Moment { situation, is_ending: true })? {
        Verdict::Nudge(text) if objections >= situation.limits.silent_turns.get() => {
            Ruling::stop(StopReason::Rule, format!("{objections} nudges did not help: {text}"))
        }
        Verdict::Nudge(text) => Ruling::nudge(Cause::Objection, text),
        Verdict::Stop(message) => Ruling::stop(StopReason::Rule, message),
    })
}

/// Any stop, or else all the nudges in one. A rule that panics has not let the run pass.
fn verdict(moment: Moment<'_>) -> Option<Verdict> {
    let mut nudges = Vec::new();
    for rule in moment.situation.custom {
        match catch_unwind(AssertUnwindSafe(|| rule(&moment))) {
            Ok(None) => {}
            Ok(Some(Verdict::Nudge(text))) => nudges.push(text),
            Ok(stop) => return stop,
            Err(_) => return Some(Verdict::Stop("a custom rule panicked".into())),
        }
    }
    (!nudges.is_empty()).then(|| Verdict::Nudge(nudges.join("\n\n")))
}
