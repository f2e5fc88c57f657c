//! What a model did in a probe, and the assertions that probes make about it.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use troupe_actors::{Event, ModelResponse, Outcome, text};

use crate::session_stats::SessionStats;

/// Replaces `{word}` with the code word, and `{filler}` with about 1,200 tokens of empty text.
pub(super) fn fill_template(template: &str, word: &str) -> String {
    let line = |number| format!("Line {number} of this record says nothing that matters here.\n");
    let filler: String = (1..=80).map(line).collect();
    template.replace("{word}", word).replace("{filler}", &filler)
}

pub(super) fn ensure(condition: bool, failure: &str) -> Result<(), String> {
    if condition { Ok(()) } else { Err(failure.into()) }
}

/// The session of one probe. Each `ensure_` method returns why the probe failed as its error.
pub(super) struct ProbeTranscript<'a> {
    /// The trial's code word.
    pub(super) word: &'a str,
    pub(super) folder: &'a Path,
    pub(super) stats: &'a SessionStats,
    pub(super) events: Vec<Event>,
}

impl ProbeTranscript<'_> {
    pub(super) fn replies(&self) -> impl Iterator<Item = &Arc<ModelResponse>> {
        self.events.iter().filter_map(|event| match event {
            Event::Response(reply) => Some(reply),
            _ => None,
        })
    }

    /// Returns the input of each call of the tool `name`.
    pub(super) fn calls(&self, name: &str) -> impl Iterator<Item = &Value> {
        self.events.iter().filter_map(move |event| match event {
            Event::ToolCall { tool, input, .. } if tool == name => Some(input),
            _ => None,
        })
    }

    pub(super) fn ensure_called(&self, tool: &str) -> Result<(), String> {
        ensure(self.calls(tool).next().is_some(), &format!("it did not call {tool}"))
    }

    pub(super) fn ensure_finished(&self) -> Result<(), String> {
        match &self.stats.outcome {
            Some(Outcome::Stopped { message, .. } | Outcome::Failed { message }) => {
                Err(message.clone())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn ensure_answer_has(&self, part: &str) -> Result<(), String> {
        self.ensure_finished()?;
        let answer = self.replies().last().map(|reply| reply.text()).unwrap_or_default();
        let failure = format!("its answer lacks `{part}`: {}", text::first_line(&answer, 60));
        ensure(answer.to_lowercase().contains(&part.to_lowercase()), &failure)
    }

    pub(super) fn ensure_file_is(&self, file: &str, template: &str) -> Result<(), String> {
        let actual = fs::read_to_string(self.folder.join(file)).unwrap_or_default();
        let expected = fill_template(template, self.word);
        ensure(actual.trim_end() == expected.trim_end(), &format!("{file} is not as was asked"))
    }
}
