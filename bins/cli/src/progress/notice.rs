//! What the runtime does of its own accord, in plain words.

use std::time::Duration;

use troupe_actors::cache::{CacheCheck, Finding};
use troupe_actors::router::Reason;
use troupe_actors::{Event, HookOutcome, HookRun, Note, Topic, text};

use super::style::short;

/// A line, which starts with a sign and a space.
pub(crate) struct Notice {
    /// Whether something went otherwise than planned.
    pub(crate) is_warning: bool,
    pub(crate) words: String,
}

impl Notice {
    pub(crate) fn of(event: &Event) -> Option<Self> {
        Some(match event {
            Event::RunStarted { recovered: true, .. } => {
                warning("↻ Taking up the run where it was cut short")
            }
            Event::Restarted { cause, .. } => {
                warning(format!("↻ Restarting the turn loop: {cause}"))
            }
            Event::Request { attempt: 1, summary: Some(_), .. } => {
                remark("… summarizing the history to free the window")
            }
            Event::Compacted { tokens_before, summary, .. } => warning(format!(
                "≡ Compacted about {tokens_before} tokens of history to a summary of {}",
                text::tokens(summary)
            )),
            Event::RequestFailed { failure, retry_in_ms: Some(0) } => {
                warning(format!("↻ {failure}"))
            }
            Event::RequestFailed { failure, retry_in_ms: Some(wait @ 100_000..) } => {
                let wait = humantime::format_duration(Duration::from_secs(wait / 1000));
                warning(format!("↻ {failure}; retrying in {wait}"))
            }
            Event::RequestFailed { failure, retry_in_ms: Some(wait) } => {
                warning(format!("↻ {failure}; retrying in {:.1}s", *wait as f64 / 1e3))
            }
            Event::Routed(route) => Self {
                is_warning: route.reason != Reason::Task,
                words: format!("→ {}: {}", route.to, route.message),
            },
            Event::CacheRenewed { .. } => remark("… the cache is kept alive"),
            Event::Warning { message } => warning(format!("! {message}")),
            Event::Note(note) => Self::of_note(note)?,
            Event::Hook(run) => Self::of_hook(run)?,
            Event::InputRewritten { .. } => remark("… a hook has changed the call's input"),
            Event::Asleep => remark("… asleep until a job ends"),
            _ => return None,
        })
    }

    /// An objection at a gate shows as a call's result, a nudge or the run's end instead.
    fn of_hook(run: &HookRun) -> Option<Self> {
        let is_shown = match run.outcome {
            HookOutcome::Failed => true,
            HookOutcome::Blocked => !run.point.is_gate() && !run.stops_run,
            _ => false,
        };
        let texts =
            is_shown.then_some(run.message.as_str()).into_iter().chain([run.notice.as_str()]);
        let said = Vec::from_iter(texts.filter(|text| !text.is_empty())).join(" ");
        let command = text::first_line(&run.command, 60);
        let words = format!("! {:?} hook `{command}`: {said}", run.point);
        (!said.is_empty()).then_some(Self { is_warning: true, words })
    }

    /// A rewrite that was meant is told only if `tells_all`.
    pub(crate) fn of_cache(check: &CacheCheck, tells_all: bool) -> Option<Self> {
        let is_warning = match check.finding {
            Finding::First | Finding::Appended => return None,
            Finding::Broke { cause: Some(_), .. } if !tells_all => return None,
            Finding::Broke { cause: None, .. } => true,
            _ => false,
        };
        let words =
            format!("! The cache lost {} tokens: {}", short(check.lost_tokens), check.finding);
        Some(Self { is_warning, words })
    }

    fn of_note(note: &Note) -> Option<Self> {
        // The first sentence gives the cause; the rest is advice to the model.
        let cause = note.text.split_once(". ").map_or(&*note.text, |(first, _)| first);
        Some(match note.topic {
            Topic::Nudge => warning(format!("! Nudged: {cause}")),
            Topic::Jobs if note.cause.is_some() => warning(format!("! Woken: {cause}")),
            Topic::Jobs => {
                let jobs = Vec::from_iter(note.delivers.iter().map(ToString::to_string));
                remark(format!("… the model is given the result of {}", jobs.join(", ")))
            }
            _ => return None,
        })
    }
}

fn warning(words: impl Into<String>) -> Notice {
    Notice { is_warning: true, words: words.into() }
}

fn remark(words: impl Into<String>) -> Notice {
    Notice { is_warning: false, words: words.into() }
}
