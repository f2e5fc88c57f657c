//! Sleeping on background work, and handing its results to the model once.

use super::{Ruling, Situation};
use crate::{Event, Note, Topic, text};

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
