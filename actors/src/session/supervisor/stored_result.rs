//! The result of an earlier run, for a prompt whose key has come again.

use troupe_core::state::Phase;
use troupe_core::{Event, Outcome, State, StopReason};
use troupe_journal::{HistoryIter, JournalError, SessionFiles};

use super::open_session::{OpenSession, on_blocking_pool};
use crate::{Error, ReplyPort, RunResult};

pub(super) fn reply(key: String, port: ReplyPort<RunResult>, session: &OpenSession) {
    let files = session.files.clone();
    let is_watched = session.is_watched();
    let task = session.spawn(on_blocking_pool(move || {
        let _ = port.send(read_result(&files, &key, is_watched).map_err(Error::from));
    }));
    task.detach();
}

/// The result of the run that took the prompt with `key`, or of the last run that went on with it.
fn read_result(
    files: &SessionFiles,
    key: &str,
    is_watched: bool,
) -> Result<RunResult, JournalError> {
    let result_of = |state: &State, outcome: Outcome| RunResult {
        is_repeat: true,
        ..RunResult::from_state(files.id().clone(), state, outcome, is_watched)
    };
    let unfinished = || Outcome::Stopped {
        reason: StopReason::Interrupted,
        message: "it was cut short, and a later prompt took its place".into(),
    };

    let mut state = State::default();
    let mut result = None;
    for entry in HistoryIter::open(files)? {
        let (record, is_current) = entry?;
        if !is_current {
            continue;
        }
        let was_latest = state.latest_keys.contains(key);
        let starts_run = matches!(record.event, Event::RunStarted { .. });
        if was_latest && starts_run && state.phase != Phase::Idle {
            // This stands unless the new run goes on with the prompt, and ends.
            result = Some(result_of(&state, unfinished()));
        }

        state.apply(&record);
        if !was_latest {
            continue;
        }
        if !state.latest_keys.contains(key) {
            break;
        }
        if let Event::RunEnded { outcome, suspended: false, .. } = record.event
            && !state.run.only_compacts
        {
            if outcome == Outcome::Done {
                return Ok(result_of(&state, outcome));
            }
            result = Some(result_of(&state, outcome));
        }
    }
    Ok(result.unwrap_or_else(|| result_of(&state, unfinished())))
}
