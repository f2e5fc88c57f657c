//! Puts a run to sleep while its jobs run, and delivers each job's result to the model once.

use super::{Ruling, Situation};
use crate::{Cause, Event, Note, StopReason, Topic, text};

/// How many times `limits.sleep` may pass with no progress.
const MAX_STALLS: u32 = 3;

/// Puts every undelivered result into one note.
pub(super) fn deliver(Situation { state, limits, .. }: Situation<'_>) -> Option<Ruling> {
    let ended: Vec<_> = state.jobs.undelivered().collect();
    if ended.is_empty() {
        return None;
    }

    let share = (limits.output_chars.get() / ended.len()).max(1000);
    let mut note = Note::new(Topic::Jobs, "");
    let mut reports = Vec::new();
    for &(job, output) in &ended {
        // A single result is already within the limit.
        let text = match ended.len() {
            1 => output.text.clone(),
            _ => text::clip(&output.text, share),
        };
        reports.push(job.report(&text));
        note.images.extend_from_slice(&output.images);
        note.delivers.push(job.id);
    }
    note.text = reports.join("\n\n");
    Some(Event::Note(note).into())
}

/// Wakes the model if a job that it waits for has ended.
pub fn wake(situation: Situation<'_>) -> Option<Ruling> {
    let has_awaited_result = situation.state.jobs.undelivered().any(|(job, _)| job.wake);
    if has_awaited_result { deliver(situation) } else { None }
}

pub(super) fn sleep(situation: Situation<'_>) -> Option<Ruling> {
    situation.state.jobs.running().any(|job| job.wake).then(|| Event::Asleep.into())
}

/// Wakes the model or stops the run after a sleep of `limits.sleep`. `report` describes the jobs.
pub fn after_long_sleep(situation: Situation<'_>, made_progress: bool, report: &str) -> Ruling {
    if !made_progress && situation.state.run.stalls + 1 >= MAX_STALLS {
        return stop_as_stalled(situation);
    }

    let (cause, advice) = if made_progress {
        (Cause::Overslept, "End your turn to wait on.")
    } else {
        (
            Cause::Stalled,
            "Nothing has happened in that time. Stop any that hang, or end your turn to wait on.",
        )
    };
    let slept = humantime::format_duration(situation.limits.sleep);
    let text = format!("You have waited {slept}, and jobs are still running. {advice}\n{report}");
    Event::Note(Note { cause: Some(cause), ..Note::new(Topic::Jobs, text) }).into()
}

/// Gives a model that waits with the `Jobs` tool the same time limit as a model that sleeps.
pub(super) fn stop_if_stalled(situation: Situation<'_>) -> Option<Ruling> {
    let waited = situation.now.since(situation.state.run.waiting_since?);
    let limit = situation.limits.sleep.saturating_mul(MAX_STALLS);
    (waited >= limit).then(|| stop_as_stalled(situation))
}

fn stop_as_stalled(Situation { state, limits, .. }: Situation<'_>) -> Ruling {
    let jobs: Vec<_> =
        state.jobs.running().take(5).map(|job| format!("{} ({})", job.id, job.label)).collect();
    let time = humantime::format_duration(limits.sleep.saturating_mul(MAX_STALLS));
    Ruling::stop(StopReason::Stalled, format!("no progress for {time} in {}", jobs.join(", ")))
}
