//! Puts a run to sleep while its jobs run, and delivers each job's result to the model once.

use super::{RuleInput, RuleOutcome};
use crate::state::Job;
use crate::{Event, Note, NoteKind, NudgeCause, Output, State, StopReason, text};

/// How many times `limits.sleep` may pass with no progress.
const MAX_STALLS: u32 = 3;

/// The undelivered results, except those that a running Script may still read.
fn results_for_model(state: &State) -> impl Iterator<Item = (&Job, &Output)> {
    state.jobs.undelivered().filter(|(job, _)| job.owner(state).is_none())
}

/// Puts every undelivered result into one note.
pub(super) fn deliver(RuleInput { state, limits, .. }: RuleInput<'_>) -> Option<RuleOutcome> {
    let ended: Vec<_> = results_for_model(state).collect();
    if ended.is_empty() {
        return None;
    }

    let share = (limits.output_chars.get() / ended.len()).max(1000);
    let mut note = Note::new(NoteKind::Jobs, "");
    let mut reports = Vec::new();
    for &(job, output) in &ended {
        // A single result is already within the limit.
        let mut text = output.text.clone();
        if ended.len() > 1 && text::head(&text, share).len() < text.len() {
            let mut buffer = text::ClipBuffer::new(share);
            buffer.push(text.as_bytes());
            text = buffer.take(&format!("; Jobs output {} gives it whole", job.id));
            note.cuts.push(job.id);
        }
        reports.push(job.format_result(&text));
        note.images.extend_from_slice(&output.images);
        note.delivers.push(job.id);
    }
    note.text = reports.join("\n\n");
    Some(Event::Note(note).into())
}

/// Wakes the model if a job that it waits for has ended.
pub fn wake(rule_input: RuleInput<'_>) -> Option<RuleOutcome> {
    let has_awaited_result = results_for_model(rule_input.state).any(|(job, _)| job.wake);
    if has_awaited_result { deliver(rule_input) } else { None }
}

pub(super) fn sleep(rule_input: RuleInput<'_>) -> Option<RuleOutcome> {
    rule_input.state.jobs.running().any(|job| job.wake).then(|| Event::Asleep.into())
}

/// Wakes the model or stops the run after a sleep of `limits.sleep`. `report` describes the jobs.
pub fn after_long_sleep(
    rule_input: RuleInput<'_>,
    made_progress: bool,
    report: &str,
) -> RuleOutcome {
    if !made_progress && rule_input.state.run.stalls + 1 >= MAX_STALLS {
        return stop_as_stalled(rule_input);
    }

    let (cause, advice) = if made_progress {
        (NudgeCause::Overslept, "End your turn to wait on.")
    } else {
        (
            NudgeCause::Stalled,
            "Nothing has happened in that time. Stop any that hang, or end your turn to wait on.",
        )
    };
    let slept = humantime::format_duration(rule_input.limits.sleep);
    let text = format!("You have waited {slept}, and jobs are still running. {advice}\n{report}");
    Event::Note(Note { cause: Some(cause), ..Note::new(NoteKind::Jobs, text) }).into()
}

/// Gives a model that waits with the `Jobs` tool the same time limit as a model that sleeps.
pub(super) fn stop_if_stalled(rule_input: RuleInput<'_>) -> Option<RuleOutcome> {
    let waited = rule_input.now.since(rule_input.state.run.waiting_since?);
    let limit = rule_input.limits.sleep.saturating_mul(MAX_STALLS);
    (waited >= limit).then(|| stop_as_stalled(rule_input))
}

fn stop_as_stalled(RuleInput { state, limits, .. }: RuleInput<'_>) -> RuleOutcome {
    let jobs: Vec<_> =
        state.jobs.running().take(5).map(|job| format!("{} ({})", job.id, job.label)).collect();
    let time = humantime::format_duration(limits.sleep.saturating_mul(MAX_STALLS));
    RuleOutcome::stop(StopReason::Stalled, format!("no progress for {time} in {}", jobs.join(", ")))
}
