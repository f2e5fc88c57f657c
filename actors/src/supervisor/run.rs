//! The beginning and the end of a run.

use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use troupe_core::journal::JournalError;
use troupe_core::state::Phase;
use troupe_core::{Event, Note, Outcome, StopReason, rules};
use troupe_tools::briefing;

use super::{Handled, Report, Supervision};
use crate::tree::{retire, tell};
use crate::watchdog::{Alarm, WatchdogMsg};
use crate::{Error, RunResult};

pub(super) struct Run {
    reply: oneshot::Sender<Result<RunResult, Error>>,
    started: Instant,
    stage: Stage,
    _git: AbortOnDropHandle<()>,
}

enum Stage {
    /// Giving git a moment, with the prompt if there is one.
    Briefing(Option<String>),
    Working,
    /// Waiting for work that has been told to stop.
    WindingDown(Outcome),
}

impl Supervision {
    pub(super) fn prepare_run(
        &mut self,
        prompt: Option<String>,
        reply: oneshot::Sender<Result<RunResult, Error>>,
    ) -> Handled {
        let state = self.ledger.state();
        let refusal = match &prompt {
            _ if self.run.is_some() => Some(Error::Busy),
            Some(prompt) => prompt.trim().is_empty().then_some(Error::EmptyPrompt),
            None if state.prompts.is_empty() => Some(Error::EmptyPrompt),
            None => self.lacks_rights_to_recover().then_some(Error::NeedsAutonomy(state.auto)),
        };
        if let Some(error) = refusal {
            let _ = reply.send(Err(error));
            return Ok(());
        }
        let (myself, workspace) = (self.myself.clone(), self.workspace.clone());
        let _git = AbortOnDropHandle::new(tokio::spawn(async move {
            tell(&myself, Report::Briefed(briefing::git_status(&workspace).await).into());
        }));
        self.run =
            Some(Run { reply, started: Instant::now(), stage: Stage::Briefing(prompt), _git });
        let patience = briefing::git_patience(&self.workspace);
        if patience.is_zero() {
            return self.briefed(None);
        }
        self.set_alarm(Alarm::Briefing, patience);
        Ok(())
    }

    /// Begins the run, if it has not begun. A late git status joins the next request.
    pub(super) fn briefed(&mut self, git: Option<Note>) -> Handled {
        let Some(Run { stage, started, .. }) = &mut self.run else { return Ok(()) };
        let Stage::Briefing(prompt) = stage else { return self.record_news(git) };
        let (prompt, started) = (prompt.take(), *started);
        *stage = Stage::Working;
        self.clear_alarm(Alarm::Briefing);
        self.start_session(None);

        let (state, terms) = (self.ledger.state(), &self.terms);
        let (takes_up, is_configured) =
            (self.can_recover(), state.setup.as_ref() == Some(&terms.setup));
        let recovered = state.phase != Phase::Idle && prompt.is_none();
        // This comes first, since it tells the Session that no old request is under way.
        self.record(Event::RunStarted {
            cwd: terms.cwd.clone(),
            auto: terms.auto,
            recovered,
            schema: None,
        })?;
        if !is_configured {
            self.record(Event::Configured(self.terms.setup.clone()))?;
        }
        if takes_up {
            self.recover(prompt.is_none())?
        } else {
            self.close_open_work(|_| false)?
        }
        if let Some(left) = rules::time_left(self.situation()) {
            self.set_alarm(Alarm::OutOfTime(started), left);
        }
        self.record_news(briefing::instructions(&self.workspace))?;
        self.record_news(Some(briefing::environment(&self.workspace, self.shared.now())))?;
        self.record_news(git)?;
        prompt.map_or(Ok(()), |text| self.record(Event::Prompt { text, key: None }))
    }

    /// Records a background note, unless the model knows as much already.
    fn record_news(&mut self, note: Option<Note>) -> Handled {
        let known = &self.ledger.state().background;
        match note.filter(|note| known.get(&note.topic) != Some(&note.text)) {
            Some(note) => self.record(Event::Note(note)),
            None => Ok(()),
        }
    }

    /// Whether new work may begin.
    pub(super) fn is_working(&self) -> bool {
        matches!(self.run, Some(Run { stage: Stage::Working, .. }))
    }

    pub(super) fn interrupt(&mut self) -> Handled {
        self.briefed(None)?;
        let message = "interrupted".into();
        self.wind_down(Outcome::Stopped { reason: StopReason::Interrupted, message })
    }

    pub(super) fn out_of_time(&mut self, started: Instant) -> Handled {
        match &self.run {
            Some(run) if run.started == started => self.decide(rules::out_of_time),
            _ => Ok(()),
        }
    }

    /// Tells all work to stop. The run ends with `outcome` once that has reported.
    pub(super) fn wind_down(&mut self, outcome: Outcome) -> Handled {
        let Some(Run { stage: stage @ Stage::Working, .. }) = &mut self.run else { return Ok(()) };
        *stage = Stage::WindingDown(outcome);
        self.cancel_all()
    }

    pub(super) fn conclude_if_quiet(&mut self) -> Handled {
        if let Some(Run { stage: Stage::WindingDown(outcome), .. }) = &self.run
            && self.work.is_empty()
        {
            let outcome = outcome.clone();
            self.workspace.end_leftovers();
            tell(&self.watchdog, WatchdogMsg::ClearAll);
            self.close_open_work(|_| false)?;
            let total = self.ledger.state().total;
            self.record(Event::RunEnded { outcome: outcome.clone(), total })?;
            self.answer(outcome);
        }
        if self.run.is_none() && !self.closers.is_empty() {
            retire(&self.myself);
        }
        Ok(())
    }

    /// Work that cannot be recorded must not go on, so the supervisor fails and takes it along.
    pub(super) fn give_up(&mut self, error: JournalError) -> JournalError {
        let message = format!("{error}. All before that is kept; resume once it is put right");
        self.answer(Outcome::Failed { message });
        error
    }

    fn answer(&mut self, outcome: Outcome) {
        let Some(Run { reply, started, .. }) = self.run.take() else { return };
        let (run, session_id) = (&self.ledger.state().run, self.ledger.files().id().clone());
        let (answer, tally, duration) = (run.answer.clone(), run.tally, started.elapsed());
        tracing::info!(?outcome, tally.turns, "run over");
        let (files_changed, todos) =
            (Vec::from_iter(run.files.clone()), self.ledger.state().todos.clone());
        let result =
            RunResult { session_id, outcome, answer, files_changed, todos, tally, duration };
        let _ = reply.send(Ok(result));
    }
}
