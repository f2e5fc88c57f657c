//! The beginning and the end of a run.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use troupe_core::config::RunBudget;
use troupe_core::journal::JournalError;
use troupe_core::state::Phase;
use troupe_core::{CallId, Event, Note, Outcome, StopReason, rules};
use troupe_tools::GitStatus;

use super::news::GitMoment;
use super::outage::OutageState;
use super::requests::Standing;
use super::suspension::Suspension;
use super::{Handled, Supervision};
use crate::base::actor::send_to;
use crate::limits::SharedBudget;
use crate::session::opening::ChildStatus;
use crate::session::watchdog::{Alarm, WatchdogMsg};
use crate::{Answer, Prompt, RunResult};

/// The least time between two looks at a time limit while its clock is stopped.
const PAUSED_CLOCK_CHECK: Duration = Duration::from_secs(1);

pub(super) struct Run {
    pub(super) replies: Vec<Answer<RunResult>>,
    /// What it and its sub-agents draw on, once it has begun.
    shared_budget: Option<Arc<SharedBudget>>,
    pub(super) standing: Standing,
    /// How much text and reasoning the latest request has been sent.
    pub(super) streamed_bytes: usize,
    pub(super) outage: OutageState,
    /// Set while it waits for its provider, to the start of the pause that is not yet journalled.
    pub(super) clock_stopped_at: Option<Instant>,
    /// Calls before this one were made before the prompt that began the run, if one did.
    pub(super) first_prompted_call: CallId,
    pub(super) started: Instant,
    stage: Stage,
}

/// What a run is for.
pub(super) enum Purpose {
    Prompt(Prompt),
    Finish,
    /// To finish the run of a prompt whose key has come again.
    Repeat,
    Compact,
}

enum Stage {
    /// Giving git a moment.
    Briefing(Purpose),
    Working,
    /// Waiting for work that has been told to stop.
    WindingDown(Outcome),
    Suspending(Suspension),
}

impl Supervision {
    pub(super) fn prepare_run(&mut self, purpose: Purpose, reply: Answer<RunResult>) -> Handled {
        let is_prompted = matches!(purpose, Purpose::Prompt(_));
        let first_turn = if is_prompted { self.log.state().total.turns + 1 } else { 0 };
        self.run = Some(Run {
            first_prompted_call: CallId::new(first_turn, 0),
            replies: vec![reply],
            shared_budget: None,
            standing: Standing::None,
            streamed_bytes: 0,
            outage: OutageState::default(),
            clock_stopped_at: None,
            started: Instant::now(),
            stage: Stage::Briefing(purpose),
        });
        self.ask_git(GitMoment::Start);
        let patience = GitStatus::patience(&self.workspace);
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
        self.compaction_hooks.begin_run();
        self.start_session(None);

        let (state, settings) = (self.log.state(), &self.settings);
        let (schema, prompt) = match &purpose {
            Purpose::Prompt(prompt) => (prompt.schema.clone(), Some(prompt.text.as_str())),
            Purpose::Finish | Purpose::Repeat | Purpose::Compact => (state.schema.clone(), None),
        };
        let (takes_up, is_prompted) = (self.can_recover(), prompt.is_some());
        let recovered = state.phase != Phase::Idle && !is_prompted;
        let abandoned_request = self.abandonment();
        // This comes first, since it tells the Session that no old request is under way.
        self.record(Event::RunStarted {
            cwd: settings.cwd.clone(),
            auto: self.auto(),
            recovered,
            schema,
            restrictions: settings.guard.restriction_names(),
            budget: self.budget_for(&purpose),
        })?;
        if self.is_watched() {
            self.services.store.mark_latest(&self.project(), self.log.files())?;
        }
        self.open_purse();
        abandoned_request.map_or(Ok(()), |event| self.record(event))?;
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
            Purpose::Finish | Purpose::Repeat => Ok(()),
        }?;
        self.record_hook_notes()
    }

    pub(super) fn budget_for(&self, purpose: &Purpose) -> RunBudget {
        let state = self.log.state();
        match purpose {
            Purpose::Prompt(_) => self.settings.budget,
            Purpose::Repeat => rules::budget_to_finish(state, self.settings.budget, true),
            Purpose::Finish | Purpose::Compact => {
                rules::budget_to_finish(state, self.settings.budget, false)
            }
        }
    }

    /// The prompt of a run that is about to begin.
    pub(super) fn pending_prompt(&self) -> Option<&Prompt> {
        match &self.run.as_ref()?.stage {
            Stage::Briefing(Purpose::Prompt(prompt)) => Some(prompt),
            _ => None,
        }
    }

    /// Whether the run under way is for a summary alone.
    pub(super) fn is_only_compacting(&self) -> bool {
        match self.run.as_ref().map(|run| &run.stage) {
            Some(Stage::Briefing(purpose)) => matches!(purpose, Purpose::Compact),
            Some(_) => self.log.state().run.only_compacts,
            None => false,
        }
    }

    /// The folder that it works in, or that its worktree was made of.
    fn project(&self) -> PathBuf {
        let worktree = self.log.state().worktree.as_ref();
        worktree.map_or(self.settings.cwd.clone(), |it| {
            it.main_checkout().join(&it.project).components().collect()
        })
    }

    pub(super) fn record_prompt(&mut self, prompt: Prompt) -> Handled {
        let Prompt { text, key, attachments, .. } = prompt;
        self.record(Event::Prompt { text, key })?;
        if !self.settings.resolved_model.profile.vision
            && attachments.iter().any(|it| it.is_image())
        {
            let message = "the model is not shown the image, since its profile has no `vision`";
            self.record(Event::Warning { message: message.into() })?;
        }
        attachments.into_iter().try_for_each(|it| {
            self.record(match it.into_note(self.log.files()) {
                Ok(note) => Event::Note(note),
                Err(error) => Event::Warning { message: format!("an image is left out: {error}") },
            })
        })
    }

    fn open_purse(&mut self) {
        let outer =
            self.parent_budget.as_ref().map(|parent_budget| parent_budget.shared_budget.clone());
        let state = self.log.state();
        let shared_budget = SharedBudget::new(
            "its parent's",
            state.budget.limits(),
            state.run.budget_spent(),
            outer,
        );
        self.run.iter_mut().for_each(|run| run.shared_budget = Some(shared_budget.clone()));
    }

    pub(super) fn shared_budget(&self) -> Option<&Arc<SharedBudget>> {
        self.run.as_ref()?.shared_budget.as_ref()
    }

    /// Whether new work may begin.
    pub(super) fn is_working(&self) -> bool {
        matches!(self.run, Some(Run { stage: Stage::Working, .. }))
    }

    pub(super) fn interrupt(&mut self) -> Handled {
        self.interrupt_hooks()?;
        self.briefed(None)?;
        self.kill_for_suspension()?;
        let message = "interrupted".into();
        self.wind_down(Outcome::Stopped { reason: StopReason::Interrupted, message })
    }

    pub(super) fn out_of_time(&mut self, started: Instant) -> Handled {
        if self.run.as_ref().is_none_or(|run| run.started != started) {
            return Ok(());
        }
        self.record_pause()?;
        match self.consult(rules::time_left) {
            Some(left) if !left.is_zero() => {
                let is_paused = self.parent_budget.is_some() && self.is_clock_stopped();
                let wait = if is_paused { left.max(PAUSED_CLOCK_CHECK) } else { left };
                self.set_alarm(Alarm::OutOfTime(started), wait);
                Ok(())
            }
            _ => {
                self.kill_for_suspension()?;
                self.decide(rules::out_of_time)
            }
        }
    }

    /// Lets nothing more begin. The run ends with `outcome` once its work can be left for a resume.
    pub(super) fn suspend(&mut self, outcome: Outcome) -> Handled {
        self.briefed(None)?;
        if let Some(Run { stage: stage @ Stage::Working, standing, .. }) = &mut self.run {
            *stage = Stage::Suspending(Suspension::new(outcome));
            if matches!(standing, Standing::Waiting { .. }) {
                *standing = Standing::None;
            }
            self.abandon_stop_hooks();
        }
        Ok(())
    }

    pub(super) fn suspension(&mut self) -> Option<&mut Suspension> {
        match &mut self.run.as_mut()?.stage {
            Stage::Suspending(suspension) => Some(suspension),
            _ => None,
        }
    }

    /// Tells all work to stop. The run ends with `outcome` once that has reported.
    pub(super) fn wind_down(&mut self, outcome: Outcome) -> Handled {
        let Some(Run { stage: stage @ Stage::Working, standing, .. }) = &mut self.run else {
            return Ok(());
        };
        *stage = Stage::WindingDown(outcome);
        // A request that is under way keeps its room in the budgets until it has been charged.
        if matches!(standing, Standing::Waiting { .. }) {
            *standing = Standing::None;
        }
        self.abandon_stop_hooks();
        self.withdraw_all()?;
        self.cancel_all()
    }

    pub(super) fn conclude_if_quiet(&mut self) -> Handled {
        if let Some(Run { stage: Stage::WindingDown(outcome), .. }) = &self.run
            && self.work.is_empty()
        {
            let outcome = outcome.clone();
            if self.awaits_final_snapshot() {
                return Ok(());
            }
            self.close_open_work(|_| false)?;
            self.end_run(outcome, false)?;
        }
        Ok(())
    }

    /// Ends a run that has no work left.
    pub(super) fn end_run(&mut self, outcome: Outcome, suspended: bool) -> Handled {
        self.workspace.end_leftovers();
        self.news.rest();
        self.snapshots.end_run();
        self.warn_of_servers()?;
        send_to(&self.watchdog, WatchdogMsg::ClearAll);
        self.abandonment().map_or(Ok(()), |event| self.record(event))?;
        self.record_pause()?;
        if self.is_clock_stopped() && !suspended {
            // Its parent must not go on waiting for a provider on its behalf.
            self.report_to_patron(ChildStatus::OutageOver);
            self.report_to_patron(ChildStatus::BackingOff(false));
        }
        let total = self.log.state().total;
        self.record(Event::RunEnded { outcome: outcome.clone(), total, suspended })?;
        self.answer(outcome, suspended);
        Ok(())
    }

    /// Work that cannot be recorded must not go on, so the supervisor fails and takes it along.
    pub(super) fn give_up(&mut self, error: JournalError) -> JournalError {
        let message = format!("{error}. All before that is kept; resume once it is put right");
        self.answer(Outcome::Failed { message }, true);
        error
    }

    fn answer(&mut self, outcome: Outcome, is_suspended: bool) {
        let Some(Run { replies, started, .. }) = self.run.take() else { return };
        let result = RunResult { is_suspended, ..self.result(outcome, started.elapsed()) };
        tracing::info!(?result.outcome, result.tally.turns, "run over");
        replies.into_iter().for_each(|reply| drop(reply.send(Ok(result.clone()))));
    }

    /// The result of the latest run.
    pub(super) fn result(&self, outcome: Outcome, duration: Duration) -> RunResult {
        let id = self.log.files().id().clone();
        RunResult { duration, ..RunResult::of(id, self.log.state(), outcome, self.is_watched()) }
    }
}
