//! Sleeping on background work, and handing its results to the model once.

use super::{Ruling, Situation};
use crate::{Cause, Event, Note, StopReason, Topic, text};

/// How many times `limits.sleep` may pass with no progress.
const STALLS: u32 = 3;

/// Puts every result that the model has not had into one note.
pub(super) fn deliver(Situation { state, limits, .. }: Situation<'_>) -> Option<Ruling> {
    let ended: Vec<_> = state.jobs.undelivered().collect();
    let share = limits.output_chars.get().checked_div(ended.len())?.max(1000);
    let mut note = Note::new(Topic::Jobs, "");
    let mut reports = Vec::new();
    for &(job, output) in &ended {
        // A lone result is within the cap already.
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
    situation.state.jobs.undelivered().find(|(job, _)| job.wake)?;
    deliver(situation)
}

pub(super) fn sleep(situation: Situation<'_>) -> Option<Ruling> {
    situation.state.jobs.running().any(|job| job.wake).then(|| Event::Asleep.into())
}

/// Decides what comes of a sleep that lasted `limits.sleep`. `report` says how the jobs stand.
pub fn after_long_sleep(situation: Situation<'_>, progress: bool, report: &str) -> Ruling {
    if !progress && situation.state.run.stalls + 1 >= STALLS {
        return stalled(situation);
    }
    let (cause, advice) = match progress {
        true => (Cause::Overslept, "End your turn to wait on."),
        false => (
            Cause::Stalled,
            "Nothing has happened in that time. Stop any that hang, or end your turn to wait on.",
        ),
    };
    let slept = humantime::format_duration(situation.limits.sleep);
    let text = format!("You have waited {slept}, and jobs are still running. {advice}\n{report}");
    Event::Note(Note { cause: Some(cause), ..Note::new(Topic::Jobs, text) }).into()
}

/// A model that waits in `Jobs` instead of sleeping gets as long, and no longer.
pub(super) fn stop_if_waiting_in_vain(situation: Situation<'_>) -> Option<Ruling> {
    let waited = situation.now.since(situation.state.run.waiting_since?);
    (waited >= situation.limits.sleep.saturating_mul(STALLS)).then(|| stalled(situation))
}

fn stalled(Situation { state, limits, .. }: Situation<'_>) -> Ruling {
    let jobs = state.jobs.running().take(5).map(|job| format!("{} ({})", job.id, job.label));
    let time = humantime::format_duration(limits.sleep.saturating_mul(STALLS));
    let message = format!("no progress for {time} in {}", Vec::from_iter(jobs).join(", "));
    Ruling::stop(StopReason::Stalled, message)
}
