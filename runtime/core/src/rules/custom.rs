//! The rules of the program that embeds the runtime.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::Duration;

use super::{RuleInput, RuleOutcome};
use crate::{ModelResponse, NudgeCause, Origin, Spend, StopReason, Todo};

/// A custom rule. It is called before each request, and before a run ends with an answer. It runs
/// in the session's supervisor, so it must not block.
pub type CustomRule = dyn Fn(&RuleContext<'_>) -> Option<Verdict> + Send + Sync;

/// What a custom rule wants done.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Send the model this text. A run that was about to end goes on instead, but is stopped after
    /// `limits.silent_turns` such nudges with no call in between.
    Nudge(String),
    /// Stop the run, for this reason.
    Stop(String),
}

/// The view of a run that a custom rule gets.
pub struct RuleContext<'a> {
    rule_input: RuleInput<'a>,
    is_ending: bool,
}

impl RuleContext<'_> {
    /// Whether the run is about to end with [`answer`](Self::answer), rather than to send a
    /// request.
    pub fn is_ending(&self) -> bool {
        self.is_ending
    }

    /// Returns the model's latest text.
    pub fn answer(&self) -> &str {
        &self.rule_input.state.run.answer
    }

    /// Returns the prompts of the current task.
    pub fn prompts(&self) -> &[String] {
        &self.rule_input.state.prompts
    }

    /// Returns the model's last response, unless the model has been prompted, nudged or woken
    /// since.
    pub fn last_response(&self) -> Option<&ModelResponse> {
        self.rule_input.state.last_response.as_deref()
    }

    /// Returns what the run has spent.
    pub fn tally(&self) -> Spend {
        self.rule_input.state.run.tally
    }

    /// Returns how long the run has been active.
    pub fn elapsed(&self) -> Duration {
        self.rule_input.state.run.elapsed(self.rule_input.now)
    }

    /// Returns the files that the run's file tools have changed. The files that commands have
    /// changed are known in full only at the end of the run.
    pub fn files_changed(&self) -> impl Iterator<Item = &Path> {
        self.rule_input.state.run.files.iter().map(AsRef::as_ref)
    }

    /// Returns the model's to-do list.
    pub fn todos(&self) -> &[Todo] {
        &self.rule_input.state.todos
    }

    /// Returns the parent or the fleet, if the session is a sub-agent or a fleet's task.
    pub fn origin(&self) -> Option<&Origin> {
        self.rule_input.state.origin.as_deref()
    }
}

pub(super) fn before_request(rule_input: RuleInput<'_>) -> Option<RuleOutcome> {
    Some(match run_custom_rules(RuleContext { rule_input, is_ending: false })? {
        Verdict::Nudge(text) => RuleOutcome::nudge(NudgeCause::Advice, text),
        Verdict::Stop(message) => RuleOutcome::stop(StopReason::Rule, message),
    })
}

pub(super) fn before_finishing(rule_input: RuleInput<'_>) -> Option<RuleOutcome> {
    let objections = rule_input.state.run.objections;
    Some(match run_custom_rules(RuleContext { rule_input, is_ending: true })? {
        Verdict::Nudge(text) if objections >= rule_input.limits.silent_turns.get() => {
            RuleOutcome::stop(StopReason::Rule, format!("{objections} nudges did not help: {text}"))
        }
        Verdict::Nudge(text) => RuleOutcome::nudge(NudgeCause::Objection, text),
        Verdict::Stop(message) => RuleOutcome::stop(StopReason::Rule, message),
    })
}

/// Returns the first stop, or else all the nudges joined. A rule that panics stops the run.
fn run_custom_rules(context: RuleContext<'_>) -> Option<Verdict> {
    let mut nudges = Vec::new();
    for rule in context.rule_input.custom_rules {
        match catch_unwind(AssertUnwindSafe(|| rule(&context))) {
            Ok(None) => {}
            Ok(Some(Verdict::Nudge(text))) => nudges.push(text),
            Ok(stop) => return stop,
            Err(_) => return Some(Verdict::Stop("a custom rule panicked".into())),
        }
    }
    (!nudges.is_empty()).then(|| Verdict::Nudge(nudges.join("\n\n")))
}
