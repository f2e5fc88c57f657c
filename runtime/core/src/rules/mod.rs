//! The rules that supervise a run. Each is a pure function from a session's state to the events that
//! should be recorded, so it holds for every model and can be tested without waiting.
//!
//! To add a rule, write a function of the type `BuiltInRule` in this folder, and list it in one of
//! the three tables in this file.

mod answer;
mod budget;
mod cache;
mod checks;
mod compaction;
mod custom;
mod hooks;
mod jobs;
mod outage;
mod recovery;
mod refusal;
mod repeats;
mod request_size;
mod response;
mod retry;
mod silence;
mod todos;
mod verify;

pub use answer::answer_format_note;
pub use budget::{
    BudgetSnapshot, budget_to_finish, stop_for_time_limit, stop_if_tools_overspent, time_left,
};
pub use cache::{check_cache, time_until_renewal};
pub use compaction::after_summary;
pub use custom::{CustomRule, RuleContext, Verdict};
pub use hooks::after_stop_hook;
pub use jobs::{after_long_sleep, wake};
pub use outage::{
    OutageDecision, OutageWait, ProviderHealth, after_giving_up, outage_timeout_outcome,
    reclassify_for_working_model,
};
pub use recovery::{NOT_RUN_MESSAGE, UNKNOWN_OUTCOME_MESSAGE, close_open_work};
pub use request_size::{OutputCapacity, PROGRESS_INTERVAL_TOKENS, estimate_spend, request_need};
pub use response::check_response;
pub use retry::{MAX_RETRY_AFTER, after_crash, after_failure};
pub use todos::keep_answer;
pub use verify::{verify_failure_outcome, verify_retry_prompt};

use crate::limits::{Budget, Limits};
use crate::model::OptionalRule;
use crate::{
    Event, FailureKind, Note, NoteKind, NudgeCause, Outcome, Spend, State, StopReason, Timestamp,
};

/// Everything that a rule decides from.
#[derive(Clone, Copy)]
pub struct RuleInput<'a> {
    /// The session's state.
    pub state: &'a State,
    /// The session's limits.
    pub limits: &'a Limits,
    /// What the run may spend.
    pub budget: &'a Budget,
    /// The budgets that the session shares with other sessions.
    pub shared_budgets: &'a [BudgetSnapshot],
    /// The embedding program's own rules.
    pub custom_rules: &'a [Box<CustomRule>],
    /// The rules that the model's profile turns off.
    pub disabled_rules: &'a [OptionalRule],
    /// Whether the model has a tool that runs commands.
    pub can_run_commands: bool,
    /// Whether a `verify` command is run on the answer, by the session or by its fleet.
    pub is_verified: bool,
    /// The model's context window, in tokens.
    pub window: u64,
    /// The least that the next request can cost, however short its response.
    pub next_request: Spend,
    /// The current time.
    pub now: Timestamp,
}

/// A decision: record these events, then end the run if there is an outcome.
#[derive(Debug, Default, PartialEq)]
pub struct RuleOutcome {
    /// What to record.
    pub events: Vec<Event>,
    /// How the run ends, if it does.
    pub end: Option<Outcome>,
}

impl From<Event> for RuleOutcome {
    fn from(event: Event) -> Self {
        Self { events: vec![event], end: None }
    }
}

impl From<Outcome> for RuleOutcome {
    fn from(outcome: Outcome) -> Self {
        Self { events: Vec::new(), end: Some(outcome) }
    }
}

impl RuleOutcome {
    fn nudge(cause: NudgeCause, text: impl Into<String>) -> Self {
        Event::Note(Note { cause: Some(cause), ..Note::new(NoteKind::Nudge, text) }).into()
    }

    fn stop(reason: StopReason, message: String) -> Self {
        Outcome::Stopped { reason, message }.into()
    }
}

/// A rule looks at a step that is about to be taken. It returns `None` to let the step go ahead.
type BuiltInRule = fn(RuleInput<'_>) -> Option<RuleOutcome>;

/// The first of these rules to return a decision replaces the request.
const INSTEAD_OF_REQUEST: &[BuiltInRule] = &[
    compaction::end_compaction_run,
    budget::stop_if_spent,
    silence::stop_if_always_truncated,
    repeats::stop,
    jobs::stop_if_stalled,
    compaction::summarize_if_due,
];

/// All of these rules run. Each may add a note to the request, or end the run.
const BEFORE_REQUEST: &[BuiltInRule] =
    &[jobs::deliver, repeats::nudge, budget::warn_if_nearly_spent, custom::before_request];

/// The first of these rules to return a decision replaces the run's ending as a success.
const BEFORE_FINISHING: &[BuiltInRule] = &[
    compaction::end_compaction_run,
    refusal::fail_if_refused,
    silence::nudge_or_stop,
    jobs::wake,
    jobs::sleep,
    checks::remind,
    todos::remind,
    answer::correct_or_fail,
    custom::before_finishing,
    verify::retry_or_fail,
];

/// Decides what happens when the turn loop proposes a request.
pub fn before_request(rule_input: RuleInput<'_>) -> RuleOutcome {
    if let Some(decision) = INSTEAD_OF_REQUEST.iter().find_map(|rule| rule(rule_input)) {
        return decision;
    }

    let mut events = Vec::new();
    for rule in BEFORE_REQUEST {
        let Some(decision) = rule(rule_input) else { continue };
        if decision.end.is_some() {
            return decision;
        }
        events.extend(decision.events);
    }
    events.push(Event::Request { attempt: 1, summary: None, output_limit: None });
    RuleOutcome { events, end: None }
}

/// Decides what is sent once the wait after a failed request is over.
pub fn before_retrying(rule_input: RuleInput<'_>) -> RuleOutcome {
    let run = &rule_input.state.run;
    let needs_new_request = matches!(
        run.failures.last(),
        Some(FailureKind::Overflow | FailureKind::PromptCut | FailureKind::UnusableSummary)
    );
    if needs_new_request {
        return before_request(rule_input);
    }
    if let Some(stop) = budget::stop_if_spent(rule_input) {
        return stop;
    }
    Event::Request { attempt: run.attempt + 1, summary: run.summary, output_limit: None }.into()
}

/// Decides what happens when the turn loop proposes to end the run.
pub fn before_finishing(rule_input: RuleInput<'_>) -> RuleOutcome {
    BEFORE_FINISHING.iter().find_map(|rule| rule(rule_input)).unwrap_or(Outcome::Done.into())
}
