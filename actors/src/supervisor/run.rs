//! The beginning and the end of a run.

use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use troupe_core::journal::JournalError;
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
        let is_new = state.total.turns == 0 && !state.owed;
        let refusal = match &prompt {
            _ if self.run.is_some() => Some(Error::Busy),
            Some(prompt) => prompt.trim().is_empty().then_some(Error::EmptyPrompt),
            None => is_new.then_some(Error::EmptyPrompt),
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
        let Some(Run { stage, .. }) = &mut self.run else { return Ok(()) };
        let Stage::Briefing(prompt) = stage else { return self.record_news(git) };
        let prompt = prompt.take();
        *stage = Stage::Working;
        self.clear_alarm(Alarm::Briefing);

        self.close_open_work()?;
        if self.ledger.state().setup.as_ref() != Some(&self.setup) {
            self.record(Event::Configured(self.setup.clone()))?;
        }
        self.record(Event::RunStarted { cwd: self.cwd.clone(), auto: self.auto })?;
        self.record_news(briefing::instructions(&self.workspace))?;
        self.record_news(Some(briefing::environment(&self.workspace, self.shared.now())))?;
        self.record_news(git)?;
        prompt.map_or(Ok(()), |text| self.record(Event::Prompt { text }))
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
            self.close_open_work()?;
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

    fn close_open_work(&mut self) -> Handled {
        rules::close_open_work(self.ledger.state()).into_iter().try_for_each(|it| self.record(it))
    }

    fn answer(&mut self, outcome: Outcome) {
        let Some(Run { reply, started, .. }) = self.run.take() else { return };
        let (run, session_id) = (&self.ledger.state().run, self.ledger.files().id().clone());
        let (answer, tally, duration) = (run.answer.clone(), run.tally, started.elapsed());
        tracing::info!(?outcome, tally.turns, "run over");
        let _ = reply.send(Ok(RunResult { session_id, outcome, answer, tally, duration }));
    }
}
