//! What a listing says of a session, from the two ends of its journal.

use serde::{Deserialize, Serialize};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;

use super::{JournalError, Reader, SessionFiles, at};
use crate::{Event, ModelName, Origin, Outcome, SessionId, Tally, Timestamp, text};

/// The first prompt comes after the setup and a few notes.
const HEAD_RECORDS: usize = 32;
/// More than any record that ends a run.
const TAIL_BYTES: u64 = 16 * 1024;

/// A session at a glance.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Summary {
    /// The session.
    pub session_id: SessionId,
    /// When it was last written to.
    pub updated: Timestamp,
    /// The folder it began in.
    pub cwd: Option<PathBuf>,
    /// The model it began with.
    pub model: Option<ModelName>,
    /// Who started it, if the user did not.
    pub origin: Option<Arc<Origin>>,
    /// The start of its first prompt.
    pub title: String,
    /// How its last run ended; `None` if that is under way or crashed.
    pub outcome: Option<Outcome>,
    /// Whether that run was suspended, so that a resume takes up all its work.
    #[serde(default)]
    pub is_suspended: bool,
    /// Why its latest request failed, if that is to be sent again.
    pub retrying: Option<String>,
    /// What it had spent by then.
    pub total: Option<Tally>,
}

impl Summary {
    /// Reads the summary without loading the history.
    pub fn read(files: &SessionFiles) -> Result<Self, JournalError> {
        let path = files.journal();
        let metadata = fs::metadata(&path).map_err(at(&path))?;
        let mut summary = Self {
            session_id: files.id().clone(),
            updated: metadata.modified().map_err(at(&path))?.into(),
            cwd: None,
            model: None,
            origin: None,
            title: String::new(),
            outcome: None,
            is_suspended: false,
            retrying: None,
            total: None,
        };
        for record in Reader::open(files)?.take(HEAD_RECORDS) {
            match record?.event {
                Event::Configured(setup) => summary.model = Some(setup.model.clone()),
                Event::RunStarted { cwd, .. } => summary.cwd = Some(cwd),
                Event::Assigned(origin) => summary.origin = Some(origin),

                Event::Prompt { text, .. } => {
                    summary.title = text::first_line(&text, 100);
                    break;
                }
                _ => {}
            }
        }
        // Starting inside a line costs only that line, which the reader skips as damaged.
        let tail = Reader::open_at(files, metadata.len().saturating_sub(TAIL_BYTES))?;
        let is_of_a_run = |event: &Event| {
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
        };
        let mut last = None;
        for event in tail.map_while(Result::ok).map(|record| record.event).filter(is_of_a_run) {
            match &event {
                Event::RequestFailed { failure, retry_in_ms: Some(_) } => {
                    summary.retrying = Some(failure.message.clone());
                }
                Event::Response(_) | Event::Compacted { .. } | Event::RunEnded { .. } => {
                    summary.retrying = None;
                }
                _ => {}
            }
            last = Some(event);
        }
        if let Some(Event::RunEnded { outcome, total, suspended }) = last {
            summary.outcome = Some(outcome);
            summary.total = Some(total);
            summary.is_suspended = suspended;
        }
        Ok(summary)
    }
}
