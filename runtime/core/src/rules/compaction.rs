//! Replaces the history with a summary when it is about to fill the context window, or has.

use std::fmt::Write;

use super::{RuleInput, RuleOutcome};
use crate::text::estimate_tokens;
use crate::{
    Event, Failure, FailureKind, FinishReason, ModelResponse, NoteKind, Outcome, State, StopReason,
    SummaryPlan,
};

/// How many attempts the model gets at a usable summary.
const MAX_ATTEMPTS: usize = 3;
/// A summary or a condensed history any smaller would be worth nothing.
const MIN_TOKENS: u64 = 300;

/// How the context window is divided, in tokens.
struct WindowBudget {
    limit: u64,
    summary: u64,
    /// Above this size, one more result and a summary might not both fit.
    threshold: u64,
}

impl WindowBudget {
    fn new(RuleInput { state, limits, window, .. }: RuleInput<'_>) -> Self {
        let limit = limits.context_tokens.map_or(window, |tokens| tokens.get().into());
        let limit = limit.min(state.context.served_window.unwrap_or(u64::MAX));
        let summary = u64::from(limits.summary_tokens.get()).min((limit / 8).max(MIN_TOKENS));
        Self { limit, summary, threshold: limit.saturating_sub(summary + limit / 16) }
    }
}

pub(super) fn summarize_if_due(rule_input: RuleInput<'_>) -> Option<RuleOutcome> {
    let state = rule_input.state;
    let State { context, run, .. } = state;
    let window = WindowBudget::new(rule_input);
    let overflows =
        run.failure_count(FailureKind::Overflow) + run.failure_count(FailureKind::PromptCut);
    let unusable = run.failure_count(FailureKind::UnusableSummary);
    let is_out_of_attempts = unusable >= MAX_ATTEMPTS;

    // With nothing to summarize and only an estimate of the size, let the provider decide.
    let is_untried = !context.compactable && context.floor.is_none();
    let is_needed = overflows > 0 || (context.tokens > window.threshold && !is_untried);
    // A run that has other work goes on without a requested summary that cannot be had.
    let is_wanted = run.compaction_asked && (!is_out_of_attempts || run.only_compacts);
    if !is_needed && !is_wanted {
        return None;
    }

    if is_out_of_attempts {
        let message = format!(
            "the history needs a summary, and the model gave no usable summary in {MAX_ATTEMPTS} attempts. \
             The history is untouched; go on with another model"
        );
        return Some(RuleOutcome::stop(StopReason::Context, message));
    }

    let was_smallest = run.summary.and_then(|plan| plan.history_tokens) == Some(MIN_TOKENS);
    let smallest_failed =
        was_smallest && run.failures.last().is_some_and(|kind| kind.is_too_long());
    if !context.compactable || context.floor > Some(window.threshold) || smallest_failed {
        let message = explain_full_window(state, &window, overflows > 0);
        return Some(RuleOutcome::stop(StopReason::Context, message));
    }

    let plan = plan_summary(rule_input, &window, overflows, unusable + 1 == MAX_ATTEMPTS);
    Some(Event::Request { attempt: 1, summary: Some(plan), output_limit: None }.into())
}

/// Sending the whole history reuses the cache, so the history is condensed only if that cannot
/// work.
fn plan_summary(
    rule_input: RuleInput<'_>,
    window: &WindowBudget,
    overflows: usize,
    is_last_attempt: bool,
) -> SummaryPlan {
    let context = rule_input.state.context;
    let history = context.tokens.saturating_sub(context.prefix);
    let space = window.threshold.saturating_sub(context.prefix);
    let is_too_long =
        context.tokens + window.summary / 2 > context.served_window.unwrap_or(rule_input.window);

    let history_tokens = if overflows > 0 {
        // Two thirds after the first overflow, and half as much after each further one.
        (history.min(space) * 4 / 3) >> overflows.min(60)
    } else if is_too_long || is_last_attempt {
        space
    } else {
        return SummaryPlan { summary_tokens: window.summary, history_tokens: None };
    };
    let history_tokens = history_tokens.max(MIN_TOKENS);
    let summary_tokens = (history_tokens / 2).max(MIN_TOKENS).min(window.summary);
    SummaryPlan { summary_tokens, history_tokens: Some(history_tokens) }
}

/// Ends a run that existed only for a summary, with the outcome of the run before it.
pub(super) fn end_compaction_run(RuleInput { state, .. }: RuleInput<'_>) -> Option<RuleOutcome> {
    if !state.run.only_compacts || state.run.compaction_asked {
        return None;
    }
    Some(state.outcome.clone().unwrap_or(Outcome::Done).into())
}

fn explain_full_window(state: &State, budget: &WindowBudget, overflowed: bool) -> String {
    let instructions =
        state.background_notes.get(&NoteKind::Instructions).map_or(0, |text| estimate_tokens(text));
    let request: u64 = state.prompts.iter().map(|prompt| estimate_tokens(prompt)).sum();
    let rest = state.context.tokens.saturating_sub(state.context.prefix + instructions + request);
    let mut advice = "";
    let window = match state.context.served_window {
        Some(read) => {
            advice = ", which is the server's context length (for Ollama, OLLAMA_CONTEXT_LENGTH)";
            format!("the server cut the prompt to {read} tokens without saying so")
        }
        None if overflowed => {
            "the provider says that the request does not fit the model's window".into()
        }
        None => format!("the window of {} tokens is full", budget.limit),
    };
    format!(
        "{window}, and compaction cannot free enough. It holds about {} tokens of system prompt \
         and tools, {instructions} of project instructions, {request} of your request and {rest} \
         of history. Shorten those, or use a larger window{advice}",
        state.context.prefix
    )
}

/// Accepts the response to a summary request, or treats it as a failed attempt.
pub fn after_summary(rule_input: RuleInput<'_>, reply: &ModelResponse) -> RuleOutcome {
    let summary = reply.text().trim().to_owned();
    let ModelResponse { usage, cost_usd, .. } = *reply;
    let flaw = match reply.stop {
        FinishReason::Cut => "it was too long",
        FinishReason::Refused => "the model refused",
        FinishReason::Finished if reply.calls().next().is_some() => {
            "the model called a tool instead"
        }
        FinishReason::Finished if summary.is_empty() => "it was empty",
        FinishReason::Finished => {
            let standing = describe_open_work(rule_input);
            let tokens_before = rule_input.state.context.tokens;
            return Event::Compacted { summary, standing, tokens_before, usage, cost_usd }.into();
        }
    };
    let failure = Failure::new(FailureKind::UnusableSummary, format!("no usable summary: {flaw}"));
    super::after_failure(rule_input, Failure { usage, cost_usd, ..failure }, 0.0)
}

/// Lists the to-dos, jobs and stored keys, which the model must not lose whatever its summary says.
fn describe_open_work(RuleInput { state, now, .. }: RuleInput<'_>) -> String {
    let mut text = String::new();
    let mut section = |heading, lines: Vec<String>| {
        if !lines.is_empty() {
            let _ = write!(text, "{heading}:\n{}\n\n", lines.join("\n"));
        }
    };
    section("Your to-do list", state.todos.iter().map(ToString::to_string).collect());
    section("Your running jobs", state.jobs.running().map(|job| job.describe(now)).collect());
    let keys = state.store.keys().take(50).map(|key| crate::text::first_line(key, 100));
    section("The keys that load() knows", keys.collect());
    text.trim_end().into()
}
