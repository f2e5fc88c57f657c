//! What a listing says of a session, from the two ends of its journal.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_core::{Event, ModelName, Origin, Outcome, SessionId, Spend, Timestamp, text};

use super::{JournalError, Reader, SessionFiles};

/// The first prompt comes after the setup and a few notes.
const HEAD_RECORDS: usize = 32;
/// The end of a run is usually among this many last records.
const SHORT_TAIL_RECORDS: usize = 2;
/// More records than can follow the end of a run, or a failure that is still being retried.
const LONG_TAIL_RECORDS: usize = 128;

/// A session at a glance.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Summary {
    /// The session's id.
    pub session_id: SessionId,
    /// When the session was last written to.
    pub updated: Timestamp,
    /// The folder that the session began in.
    pub cwd: Option<PathBuf>,
    /// The model that the session began with.
    pub model: Option<ModelName>,
    /// Who started the session, if the user did not.
    pub origin: Option<Arc<Origin>>,
    /// The start of the first prompt.
    pub title: String,
    /// How the last run ended; `None` if that run is under way or crashed.
    pub outcome: Option<Outcome>,
    /// Whether that run was suspended, so that a resume takes up all its work.
    #[serde(default)]
    pub is_suspended: bool,
    /// Why the latest request failed, if it is to be sent again.
    pub retrying: Option<String>,
    /// What the session had spent by the end of its last run.
    pub total: Option<Spend>,
}

impl Summary {
    /// Reads the summary without loading the history.
    pub fn read(files: &SessionFiles) -> Result<Self, JournalError> {
        let info = files.journal_info()?;
        let mut summary = Self {
            session_id: info.session,
            updated: info.updated.into(),
            cwd: None,
            model: None,
            origin: None,
            title: String::new(),
            outcome: None,
            is_suspended: false,
            retrying: None,
            total: None,
        };
        summary.read_head(Reader::open(files)?)?;
        summary.read_tail(Reader::open_before(files, info.end, SHORT_TAIL_RECORDS)?);
        if summary.outcome.is_none() {
            summary.read_tail(Reader::open_before(files, info.end, LONG_TAIL_RECORDS)?);
        }
        Ok(summary)
    }

    fn read_head(&mut self, head: Reader) -> Result<(), JournalError> {
        for record in head.take(HEAD_RECORDS) {
            match record?.event {
                Event::Configured(setup) => self.model = Some(setup.model.clone()),
                Event::RunStarted { cwd, .. } => self.cwd = Some(cwd),
                Event::Assigned(origin) => self.origin = Some(origin),
                Event::Prompt { text, .. } => {
                    self.title = text::first_line(&text, 100);
                    break;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn read_tail(&mut self, tail: Reader) {
        let mut last = None;
        for event in tail.map_while(Result::ok).map(|record| record.event).filter(is_part_of_run) {
            match &event {
                Event::RequestFailed { failure, retry_in_ms: Some(_) } => {
                    self.retrying = Some(failure.message.clone());
                }
                Event::Response(_) | Event::Compacted { .. } | Event::RunEnded { .. } => {
                    self.retrying = None;
                }
                _ => {}
            }
            last = Some(event);
        }
        if let Some(Event::RunEnded { outcome, total, suspended }) = last {
            self.outcome = Some(outcome);
            self.total = Some(total);
            self.is_suspended = suspended;
        }
    }
}

/// The other events may be written between runs.
fn is_part_of_run(event: &Event) -> bool {
    !matches!(
        event,
        Event::Hook(_)
            | Event::Restricted(_)
            | Event::Forked { .. }
            | Event::Rewound { .. }
            | Event::WorktreePlanned(_)
            | Event::WorktreeReady(_)
            | Event::FilesPlanned { call: None, .. }
    )
}
