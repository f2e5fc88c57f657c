//! The beginning and the end of a run.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use troupe_core::journal::JournalError;
use troupe_core::state::Phase;
use troupe_core::{Autonomy, Event, Note, Outcome, StopReason, rules};
use troupe_tools::briefing;
use troupe_tools::git::Status;

use super::news::GitMoment;
use super::requests::Standing;
use super::{Handled, Supervision};
use crate::admission::Purse;
use crate::tree::tell;
use crate::watchdog::{Alarm, WatchdogMsg};
use crate::{Answer, Prompt, RunResult};

pub(super) struct Run {
    pub(super) replies: Vec<Answer<RunResult>>,
    /// What it and its sub-agents draw on, once it has begun.
    purse: Option<Arc<Purse>>,
    pub(super) standing: Standing,
    started: Instant,
    stage: Stage,
}

/// What a run is for.
pub(super) enum Purpose {
    Prompt(Prompt),
    Finish,
    Compact,
}

enum Stage {
    /// Giving git a moment.
    Briefing(Purpose),
    Working,
    /// Waiting for work that has been told to stop.
    WindingDown(Outcome),
}

impl Supervision {
    pub(super) fn prepare_run(&mut self, purpose: Purpose, reply: Answer<RunResult>) -> Handled {
        let (replies, started, stage) = (vec![reply], Instant::now(), Stage::Briefing(purpose));
        self.run = Some(Run { replies, purse: None, standing: Standing::None, started, stage });
        self.ask_git(GitMoment::Start);
        let patience = Status::patience(&self.workspace);
        if patience.is_zero() {
            return self.briefed(None);
        }
        self.set_alarm(Alarm::Briefing, patience);
        Ok(())
    }

    /// Begins the run, if it has not begun. A late git status joins the next request.
    pub(super) fn briefed(&mut self, git: Option<Note>) -> Handled {
        let Some(Run { stage, started, .. }) = &mut self.run else { return Ok(()) };
        let Stage::Briefing(purpose) = stage else { return self.record_news(git) };
        let (purpose, started) = (std::mem::replace(purpose, Purpose::Finish), *started);
        *stage = Stage::Working;
        self.clear_alarm(Alarm::Briefing);
        self.start_session(None);

        let (state, terms) = (self.ledger.state(), &self.terms);
        let (schema, prompt) = match &purpose {
            Purpose::Prompt(prompt) => (prompt.schema.clone(), Some(prompt.text.as_str())),
            Purpose::Finish | Purpose::Compact => (state.schema.clone(), None),
        };
        let (takes_up, is_prompted) = (self.can_recover(), prompt.is_some());
        let recovered = state.phase != Phase::Idle && !is_prompted;
        // This comes first, since it tells the Session that no old request is under way.
        self.record(Event::RunStarted {
            cwd: terms.cwd.clone(),
            auto: self.auto(),
            recovered,
            schema,
            restrictions: terms.guard.restrictions(),
        })?;
        if self.is_watched() {
            self.shared.store.mark_latest(&self.project(), self.ledger.files().id())?;
        }
        self.open_purse();
        self.cast_run(prompt)?;
        if takes_up {
            self.recover(!is_prompted)?
        } else {
            self.close_open_work(|_| false)?
        }
        if let Some(left) = self.consult(rules::time_left) {
            self.set_alarm(Alarm::OutOfTime(started), left);
        }
        self.brief(git)?;
        match purpose {
            Purpose::Prompt(prompt) => self.record_prompt(prompt),
            Purpose::Compact => self.record(Event::CompactionAsked { alone: true }),
            Purpose::Finish => Ok(()),
        }?;
        self.record_hook_notes()
    }

    /// The folder that it works in, or that its worktree was made of.
    fn project(&self) -> PathBuf {
        let worktree = self.ledger.state().worktree.as_ref();
        worktree.map_or(self.terms.cwd.clone(), |it| {
            it.repository.join(&it.project).components().collect()
        })
    }

    pub(super) fn record_prompt(&mut self, prompt: Prompt) -> Handled {
        let Prompt { text, key, attachments, .. } = prompt;
        self.record(Event::Prompt { text, key })?;
        if !self.terms.cast.profile.vision && attachments.iter().any(|it| it.is_image()) {
            let message = "the model is not shown the image, since its profile has no `vision`";
            self.record(Event::Warning { message: message.into() })?;
        }
        attachments.into_iter().try_for_each(|it| {
            self.record(match it.into_note(self.ledger.files()) {
                Ok(note) => Event::Note(note),
                Err(error) => Event::Warning { message: format!("an image is left out: {error}") },
            })
        })
    }

    fn open_purse(&mut self) {
        let outer = self.patron.as_ref().map(|patron| patron.purse.clone());
        let purse =
            Purse::new("its parent's", self.terms.budget, self.ledger.state().run.tally, outer);
        self.run.iter_mut().for_each(|run| run.purse = Some(purse.clone()));
    }

    pub(super) fn purse(&self) -> Option<&Arc<Purse>> {
        self.run.as_ref()?.purse.as_ref()
    }

    /// Whether new work may begin.
    pub(super) fn is_working(&self) -> bool {
        matches!(self.run, Some(Run { stage: Stage::Working, .. }))
    }

    pub(super) fn interrupt(&mut self) -> Handled {
        self.interrupt_hooks()?;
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
        let Some(Run { stage: stage @ Stage::Working, standing, .. }) = &mut self.run else {
            return Ok(());
        };
        *stage = Stage::WindingDown(outcome);
        *standing = Standing::None;
        self.abandon_stop_hooks();
        self.withdraw_all()?;
        self.cancel_all()
    }

    pub(super) fn conclude_if_quiet(&mut self) -> Handled {
        if let Some(Run { stage: Stage::WindingDown(outcome), .. }) = &self.run
            && self.work.is_empty()
        {
            let outcome = outcome.clone();
            self.workspace.end_leftovers();
            self.news.rest();
            self.warn_of_servers()?;
            tell(&self.watchdog, WatchdogMsg::ClearAll);
            self.close_open_work(|_| false)?;
            let total = self.ledger.state().total;
            self.record(Event::RunEnded { outcome: outcome.clone(), total })?;
            self.answer(outcome, false);
        }

        Ok(())
    }

    /// Work that cannot be recorded must not go on, so the supervisor fails and takes it along.
    pub(super) fn give_up(&mut self, error: JournalError) -> JournalError {
        let message = format!("{error}. All before that is kept; resume once it is put right");
        self.answer(Outcome::Failed { message }, true);
        error
    }

    fn answer(&mut self, outcome: Outcome, is_unrecorded: bool) {
        let Some(Run { replies, started, .. }) = self.run.take() else { return };
        let result = RunResult { is_unrecorded, ..self.result(outcome, started.elapsed()) };
        tracing::info!(?result.outcome, result.tally.turns, "run over");
        replies.into_iter().for_each(|reply| drop(reply.send(Ok(result.clone()))));
    }

    /// The result of the latest run.
    pub(super) fn result(&self, outcome: Outcome, duration: Duration) -> RunResult {
        let (state, run) = (self.ledger.state(), &self.ledger.state().run);
        let schema = state.schema.as_ref().filter(|_| outcome == Outcome::Done);
        RunResult {
            session_id: self.ledger.files().id().clone(),
            is_plan: outcome == Outcome::Done
                && self.is_watched()
                && self.auto() == Autonomy::ReadOnly
                && !run.only_compacts
                && briefing::is_plan(&run.answer),
            outcome,
            answer: run.answer.clone(),
            structured: schema.and_then(|schema| schema.read(&run.answer).ok()),
            files_changed: Vec::from_iter(run.files.clone()),
            todos: state.todos.clone(),
            tally: run.tally,
            context: state.context.breakdown(),
            duration,
            is_unrecorded: false,
        }
    }
}
