//! Prompts that are sent again. A key gives the result of the prompt that first had it.

use troupe_core::journal::{JournalError, Past, SessionFiles};
use troupe_core::state::Phase;
use troupe_core::{Event, Outcome, State, StopReason};

use super::commands::send;
use super::run::Purpose;
use super::{Handled, Supervision};
use crate::base::actor::run_blocking;
use crate::{Answer, RunResult};

impl Supervision {
    /// Whether a prompt with `key` is in the journal, or is about to be.
    pub(super) fn has_key(&self, key: &str) -> bool {
        let is_pending =
            self.pending_prompt().is_some_and(|prompt| prompt.key.as_deref() == Some(key));
        is_pending || self.log.state().keys.contains(key)
    }

    /// Answers a prompt whose key the session has had.
    pub(super) fn repeat(&mut self, key: String, reply: Answer<RunResult>) -> Handled {
        let is_latest = match self.pending_prompt() {
            Some(prompt) => prompt.key.as_ref() == Some(&key),
            None => self.log.state().latest_keys.contains(&key),
        };
        let is_compacting = self.is_only_compacting();
        let was_cut_short = self.was_cut_short();
        match &mut self.run {
            Some(run) if is_latest && !is_compacting => {
                run.replies.push(reply);
                return Ok(());
            }
            None if is_latest && was_cut_short => {
                return self.finish(Purpose::Repeat, reply);
            }
            _ => {}
        }
        let files = self.log.files().clone();
        let is_interactive = self.is_watched();
        tokio::spawn(async move {
            send(reply, run_blocking(move || stored_result(&files, &key, is_interactive)).await)
        });
        Ok(())
    }

    /// Whether the last run was ended from outside: by a crash, a suspension or an interrupt, or by a
    /// budget that it shared.
    fn was_cut_short(&self) -> bool {
        let state = self.log.state();
        match &state.outcome {
            _ if state.phase != Phase::Idle => true,
            Some(Outcome::Stopped { reason: StopReason::Interrupted, .. }) | None => true,
            Some(Outcome::Stopped {
                reason: StopReason::MaxCost | StopReason::MaxTokens | StopReason::MaxTurns,
                ..
            }) => {
                self.parent_budget.is_some()
                    && !state.budget.limits().is_reached(&state.run.budget_spent())
            }
            Some(_) => false,
        }
    }
}

/// The result of the run that took the prompt with `key`, or of the last run that went on with it.
fn stored_result(
    files: &SessionFiles,
    key: &str,
    is_interactive: bool,
) -> Result<RunResult, JournalError> {
    let result_of = |state: &State, outcome: Outcome| RunResult {
        is_repeat: true,
        ..RunResult::of(files.id().clone(), state, outcome, is_interactive)
    };
    let unfinished = || Outcome::Stopped {
        reason: StopReason::Interrupted,
        message: "it was cut short, and a later prompt took its place".into(),
    };
    let mut state = State::default();
    let mut result = None;
    // Set while the prompt's run has not ended, to how that stood before a later run began.
    let mut cut_short = None;
    for entry in Past::open(files)? {
        let (record, true) = entry? else { continue };
        let was_latest = state.latest_keys.contains(key);
        if was_latest
            && state.phase != Phase::Idle
            && matches!(record.event, Event::RunStarted { .. })
        {
            cut_short = Some(result_of(&state, unfinished()));
        }
        state.apply(&record);
        match record.event {
            _ if was_latest && !state.latest_keys.contains(key) => break,
            Event::RunEnded { outcome, suspended: false, .. }
                if was_latest && !state.run.only_compacts =>
            {
                if outcome == Outcome::Done {
                    return Ok(result_of(&state, outcome));
                }
                result = Some(result_of(&state, outcome));
                cut_short = None;
            }
            _ => {}
        }
    }
    Ok(cut_short.or(result).unwrap_or_else(|| result_of(&state, unfinished())))
}
