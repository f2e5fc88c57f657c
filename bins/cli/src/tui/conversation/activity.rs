//! The line that says what a run is waiting for.

use troupe_actors::{Event, Timestamp, text};
use troupe_daemon::protocol::Update;

use crate::tui::text::theme::{ACCENT, FAINT, PLAIN};
use crate::tui::text::{Row, piece, span_of};

const SPINNER: [&str; 8] = ["⠋", "⠙", "⠸", "⢰", "⣠", "⣄", "⡆", "⠇"];
const SPIN_MS: u64 = 125;
const THOUGHT_CHARS: usize = 60;

#[derive(Default)]
pub(super) enum Activity {
    #[default]
    Waiting,
    /// With the start of its latest line of reasoning, and whether that line is over.
    Thinking(String, bool),
    Writing,
    Summarizing,
    Retrying(Timestamp),
    Working,
    Asleep,
}

impl Activity {
    pub(super) fn follow(&mut self, update: &Update) {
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
            Update::Reasoning { text } => self.thinking_on(text),
            Update::Diff { .. } => return,
            _ => Self::Writing,
        };
    }

    fn thinking_on(&mut self, more: &str) -> Self {
        let so_far = match self {
            Self::Thinking(line, is_over) => {
                format!("{line}{}{more}", if *is_over { "\n" } else { "" })
            }
            _ => more.into(),
        };
        let last = so_far.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
        Self::Thinking(text::head(last, 2 * THOUGHT_CHARS).into(), so_far.ends_with('\n'))
    }

    pub(super) fn is_summarizing(&self) -> bool {
        matches!(self, Self::Summarizing)
    }

    pub(super) fn row(&self, started: Timestamp, now: Timestamp, is_asking: bool) -> Row {
        let words = match self {
            _ if is_asking => "Waiting for you".into(),
            Self::Waiting => "Waiting for the model".into(),
            Self::Thinking(..) => "Thinking".into(),
            Self::Writing => "Writing".into(),
            Self::Summarizing => "Summarizing".into(),
            Self::Retrying(at) => {
                format!("Retrying in {}s", at.since(now).as_millis().div_ceil(1000))
            }
            Self::Working => "Working".into(),
            Self::Asleep => "Asleep until a job ends".into(),
        };
        let mut rest = format!(" · {}", span_of(now.since(started)));
        if let Self::Thinking(line, _) = self {
            rest += &format!(" · {}", text::first_line(line.trim_matches('*'), THOUGHT_CHARS));
        }
        let sign =
            if is_asking { "?" } else { SPINNER[(now.0 / SPIN_MS) as usize % SPINNER.len()] };
        Row::from_iter([piece(ACCENT, format!("{sign} ")), piece(PLAIN, words), piece(FAINT, rest)])
    }
}
