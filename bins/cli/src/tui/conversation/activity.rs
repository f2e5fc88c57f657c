//! The line that says what a run is waiting for.

use troupe_actors::{Event, Timestamp, text};
use troupe_daemon::protocol::Update;

use crate::output::time::format_duration;
use crate::tui::text::theme::{ACCENT, FAINT, PLAIN};
use crate::tui::text::{Row, styled_span};

const SPINNER: [&str; 8] = ["⠋", "⠙", "⠸", "⢰", "⣠", "⣄", "⡆", "⠇"];
const SPINNER_FRAME_MS: u64 = 125;
const REASONING_CHARS: usize = 60;

#[derive(Default)]
pub(super) enum Activity {
    #[default]
    Waiting,
    Thinking {
        /// The start of the latest line of the model's reasoning.
        line: String,
        is_line_complete: bool,
    },
    Writing,
    Summarizing,
    /// A failed request is sent again at this time.
    Retrying(Timestamp),
    Working,
    Asleep,
}

impl Activity {
    pub(super) fn apply(&mut self, update: &Update) {
        *self = match update {
            Update::Record(record) => match record.event {
                Event::Request { summary: Some(_), .. } => Self::Summarizing,
                Event::Request { .. } => Self::Waiting,
                Event::RequestFailed { retry_in_ms: Some(wait), .. } => {
                    Self::Retrying(Timestamp(record.at.0 + wait))
                }
                Event::Response(_) => Self::Working,
                Event::Asleep => Self::Asleep,
                _ => return,
            },
            _ if self.is_summarizing() => return,
            Update::Reasoning { text } => self.with_more_reasoning(text),
            Update::Diff { .. } => return,
            _ => Self::Writing,
        };
    }

    fn with_more_reasoning(&self, delta: &str) -> Self {
        let reasoning = match self {
            Self::Thinking { line, is_line_complete: true } => format!("{line}\n{delta}"),
            Self::Thinking { line, is_line_complete: false } => format!("{line}{delta}"),
            _ => delta.into(),
        };
        let last_line = reasoning.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
        Self::Thinking {
            line: text::head(last_line, 2 * REASONING_CHARS).into(),
            is_line_complete: reasoning.ends_with('\n'),
        }
    }

    pub(super) fn is_summarizing(&self) -> bool {
        matches!(self, Self::Summarizing)
    }

    pub(super) fn row(&self, started: Timestamp, now: Timestamp, is_asking: bool) -> Row {
        let label = match self {
            _ if is_asking => "Waiting for you".into(),
            Self::Waiting => "Waiting for the model".into(),
            Self::Thinking { .. } => "Thinking".into(),
            Self::Writing => "Writing".into(),
            Self::Summarizing => "Summarizing".into(),
            Self::Retrying(at) => {
                format!("Retrying in {}s", at.since(now).as_millis().div_ceil(1000))
            }
            Self::Working => "Working".into(),
            Self::Asleep => "Asleep until a job ends".into(),
        };

        let mut details = format!(" · {}", format_duration(now.since(started)));
        if let Self::Thinking { line, .. } = self {
            details += &format!(" · {}", text::first_line(line.trim_matches('*'), REASONING_CHARS));
        }

        let sign = if is_asking {
            "?"
        } else {
            SPINNER[(now.0 / SPINNER_FRAME_MS) as usize % SPINNER.len()]
        };
        Row::from_iter([
            styled_span(ACCENT, format!("{sign} ")),
            styled_span(PLAIN, label),
            styled_span(FAINT, details),
        ])
    }
}
