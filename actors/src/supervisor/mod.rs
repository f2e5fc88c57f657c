//! One session's supervisor: the only writer of its journal, and the parent of all its work.
//!
//! It is a thin shell. The Session proposes a step, the pure rules say what to record, and each
//! action follows from a record that is already written. No handler awaits anything.

mod dispatch;
mod jobs;
mod message;
mod recovery;
mod requests;
mod restart;
mod run;
mod work;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use message::{Command, Report, SupervisorMsg};
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::oneshot;
use tracing::Span;
use troupe_core::journal::JournalError;
use troupe_core::rules::{Ruling, Situation};
use troupe_core::{Event, Record, turn};
use troupe_tools::Workspace;

use self::restart::Incarnation;
use self::run::Run;
use self::work::Work;
use crate::ledger::Ledger;
use crate::opening::{Opening, Terms};
use crate::runtime::Shared;
use crate::script::Recordings;
use crate::tree::{casualty, spawn_child, tell};
use crate::watchdog::{Alarm, Watchdog, WatchdogMsg};

pub(crate) struct Supervisor;

/// Only a journal that cannot be written keeps a supervisor from going on.
type Handled = Result<(), JournalError>;

pub(crate) struct Supervision {
    myself: ActorRef<SupervisorMsg>,
    shared: Arc<Shared>,
    span: Span,
    ledger: Ledger,
    terms: Terms,
    workspace: Arc<Workspace>,
    watchdog: ActorRef<WatchdogMsg>,
    /// `None` between a failure and a restart.
    session: Option<Incarnation>,
    /// The last record that the Session was sent. A step proposed before it saw that is stale.
    forwarded: u64,
    work: Work,
    /// What the Scripts that a crash cut short had done, until a run takes them up.
    recordings: Recordings,
    run: Option<Run>,
    /// Those who wait for the session to close. Last, so that the journal is free when they wake.
    closers: Vec<oneshot::Sender<()>>,
}

impl Actor for Supervisor {
    type Msg = SupervisorMsg;
    type State = Supervision;
    type Arguments = Opening;

    async fn pre_start(
        &self,
        myself: ActorRef<SupervisorMsg>,
        opening: Opening,
    ) -> Result<Supervision, ActorProcessingErr> {
        let Opening { shared, journal, history, recordings, terms } = opening;
        let (files, fold) = (journal.files().clone(), history.fold);
        let span = tracing::info_span!(parent: &shared.span, "supervisor", session = %files.id());
        let (machine, chars) = (shared.machine.clone(), shared.config.limits.output_chars.get());
        let workspace = Workspace::new(machine, terms.cwd.clone(), terms.auto, files, chars);
        workspace.remember(fold.state.seen.clone());
        let mut this = Supervision {
            watchdog: spawn_child(Watchdog, myself.clone(), myself.get_cell()),
            ledger: Ledger::new(journal, fold.state.clone()),
            workspace: workspace.into(),
            session: None,
            forwarded: fold.seq,
            work: Work::default(),
            run: None,
            closers: Vec::new(),
            myself,
            shared,
            span,
            terms,
            recordings,
        };
        this.start_session(Some(fold));
        Ok(this)
    }

    async fn handle(
        &self,
        _: ActorRef<SupervisorMsg>,
        message: SupervisorMsg,
        this: &mut Supervision,
    ) -> Result<(), ActorProcessingErr> {
        this.attend(|this| match message {
            SupervisorMsg::Command(command) => this.obey(command),
            SupervisorMsg::Report(report) => this.hear(report),
            SupervisorMsg::Alarm(alarm) => this.answer_alarm(alarm),
        })
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<SupervisorMsg>,
        event: SupervisionEvent,
        this: &mut Supervision,
    ) -> Result<(), ActorProcessingErr> {
        let Some((child, reason)) = casualty(event) else { return Ok(()) };
        if child.get_id() == this.watchdog.get_id() {
            return Err(reason.into());
        }
        this.attend(|this| match this.is_session(&child) {
            true => this.session_failed(format!("it crashed ({reason})")),
            false => this.worker_crashed(&child, &reason),
        })
    }
}

impl Supervision {
    /// Handles one message, then ends the run if that was the last thing it waited for.
    fn attend(
        &mut self,
        handle: impl FnOnce(&mut Self) -> Handled,
    ) -> Result<(), ActorProcessingErr> {
        let _entered = self.span.clone().entered();
        let handled = handle(self).and_then(|()| self.conclude_if_quiet());
        handled.map_err(|error| self.give_up(error).into())
    }

    fn obey(&mut self, command: Command) -> Handled {
        match command {
            Command::Run { prompt, reply } => self.prepare_run(prompt, reply),
            Command::Interrupt => self.interrupt(),
            Command::Subscribe(reply) => {
                let _ = reply.send(self.ledger.subscribe());
                Ok(())
            }
            Command::Close(closer) => {
                self.closers.push(closer);
                self.interrupt()
            }
        }
    }

    fn hear(&mut self, report: Report) -> Handled {
        match report {
            Report::Briefed(note) => self.briefed(note),
            Report::Proposed { seen, step } if seen == self.forwarded => self.review(step),
            Report::Proposed { .. } => Ok(()),
            Report::Streamed { request, delta } => self.streamed(request, delta),
            Report::Answered { request, result } => self.answered(request, result),
            Report::Called { call, tool, input } => self.call_from_script(call, tool, input),
            Report::Signalled { call, signal } => self.signalled(call, signal),
            Report::Stored { call, key, value } => self.record(Event::Stored { call, key, value }),
            Report::Ticked { call, now } if self.work.running.contains_key(&call) => {
                self.record(Event::Tick { call, now })
            }
            Report::Ticked { .. } => Ok(()),
            Report::Lingering { call, remark } => self.lingering(call, remark),
            Report::Finished { call, output } => self.finished(call, *output),
        }
    }

    fn answer_alarm(&mut self, alarm: Alarm) -> Handled {
        match alarm {
            Alarm::Briefing => self.briefed(None),
            Alarm::Silence(request) => self.fell_silent(request),
            Alarm::Deadline(request) => self.ran_too_long(request),
            Alarm::Retry => self.retry(),
            Alarm::Patience(call) => self.stop_waiting(call),
            Alarm::Abandon(call) => self.abandon(call),
            Alarm::Wake => self.wake(),
            Alarm::Sleep(since) => self.overslept(since),
            Alarm::OutOfTime(started) => self.out_of_time(started),
            Alarm::Wedged(record) => self.session_wedged(record),
            Alarm::Restart => {
                self.start_session(None);
                Ok(())
            }
        }
    }

    /// Writes `event`, then tells the actors that act on it.
    fn record(&mut self, event: Event) -> Handled {
        #[cfg(test)]
        self.shared.tripwire.get().map_or(Ok(()), |trip| trip(&event))?;
        let record = self.ledger.record(event, self.shared.now())?;
        if turn::concerns(&record.event) {
            self.forward(&record);
        }
        self.follow_up(&record);
        Ok(())
    }

    fn follow_up(&mut self, record: &Arc<Record>) {
        let limits = &self.shared.config.limits;
        match &record.event {
            Event::Request { .. } => {
                self.set_alarm(Alarm::Silence(record.seq), limits.stream_silence);
                self.set_alarm(Alarm::Deadline(record.seq), limits.response_deadline);
            }
            Event::RequestFailed { retry_in_ms: Some(wait), .. } => {
                self.set_alarm(Alarm::Retry, Duration::from_millis(*wait));
            }
            Event::Restarted { restart_in_ms, .. } => {
                self.set_alarm(Alarm::Restart, Duration::from_millis(*restart_in_ms));
            }
            Event::Asleep => {
                self.set_alarm(Alarm::Sleep(record.seq), limits.sleep);
                self.work.pulse_at_sleep = self.pulse();
            }
            Event::Tick { call, .. } => self.work.pass_to_script(*call, record),
            Event::ToolResult { call, output, .. } => {
                self.workspace.remember(output.seen.iter().map(|it| (it.path.clone(), it.digest)));
                call.parent()
                    .into_iter()
                    .for_each(|script| self.work.pass_to_script(script, record));
            }
            _ => {}
        }
    }

    /// Asks one of the rules, and carries out its ruling.
    fn decide(&mut self, rule: impl FnOnce(Situation<'_>) -> Ruling) -> Handled {
        let Ruling { events, end } = rule(self.situation());
        events.into_iter().try_for_each(|event| self.record(event))?;
        end.map_or(Ok(()), |outcome| self.wind_down(outcome))
    }

    fn situation(&self) -> Situation<'_> {
        let (state, limits) = (self.ledger.state(), &self.shared.config.limits);
        Situation {
            state,
            limits,
            budget: &self.terms.budget,
            shared: &[],
            custom: &[],
            window: self.terms.window,
            now: self.shared.now(),
        }
    }

    fn set_alarm(&self, alarm: Alarm, wait: Duration) {
        tell(&self.watchdog, WatchdogMsg::Set(alarm, wait));
    }

    fn clear_alarm(&self, alarm: Alarm) {
        tell(&self.watchdog, WatchdogMsg::Clear(alarm));
    }
}
