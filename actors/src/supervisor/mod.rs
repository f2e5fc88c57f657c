//! One session's supervisor: the only writer of its journal, and the parent of all its work.
//!
//! It is a thin shell. The Session proposes a step, the pure rules say what to record, and each
//! action follows from a record that is already written. No handler awaits anything.

mod dispatch;
mod jobs;
mod message;
mod requests;
mod run;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use message::{Command, Report, SupervisorMsg};
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::oneshot;
use tracing::Span;
use troupe_core::journal::JournalError;
use troupe_core::rules::{Ruling, Situation};
use troupe_core::{Autonomy, Event, Record, Setup, turn};
use troupe_tools::Workspace;

use self::dispatch::Work;
use self::run::Run;
use crate::ledger::Ledger;
use crate::opening::Opening;
use crate::runtime::Shared;
use crate::session::{Session, SessionMsg, TurnLoop, View};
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
    setup: Arc<Setup>,
    cwd: PathBuf,
    auto: Autonomy,
    workspace: Arc<Workspace>,
    watchdog: ActorRef<WatchdogMsg>,
    session: ActorRef<SessionMsg>,
    /// The last record that the Session was sent. A step proposed before it saw that is stale.
    forwarded: u64,
    work: Work,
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
        let Opening { shared, journal, records, state, setup, model, cwd, auto, .. } = opening;
        let files = journal.files().clone();
        let span = tracing::info_span!(parent: &shared.span, "supervisor", session = %files.id());
        let (machine, chars) = (shared.machine.clone(), shared.config.limits.output_chars.get());
        let workspace = Arc::new(Workspace::new(machine, cwd.clone(), auto, files.clone(), chars));
        let mut view = View::default();
        for record in &records {
            view.follow(record);
            if let Event::ToolResult { output, .. } = &record.event {
                workspace.remember(&output.seen);
            }
        }
        let watchdog = spawn_child(Watchdog, myself.clone(), myself.get_cell());
        let turn_loop = TurnLoop {
            supervisor: myself.clone(),
            watchdog: watchdog.clone(),
            conversation: model.converse(files),
            span: tracing::info_span!(parent: &span, "session"),
            view,
        };
        Ok(Supervision {
            session: spawn_child(Session, turn_loop, myself.get_cell()),
            ledger: Ledger::new(journal, state),
            forwarded: 0,
            work: Work::default(),
            run: None,
            closers: Vec::new(),
            myself,
            shared,
            span,
            setup,
            cwd,
            auto,
            workspace,
            watchdog,
        })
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
        if this.is_vital(&child) {
            return Err(reason.into());
        }
        this.attend(|this| this.worker_crashed(&child, &reason))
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
            Report::Stored { key, value } => self.record(Event::Stored { key, value }),
            Report::Lingering { call, remark } => self.lingering(call, remark),
            Report::Finished { call, output } => self.finished(call, output),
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
        }
    }

    /// Writes `event`, then tells the actors that act on it.
    fn record(&mut self, event: Event) -> Handled {
        let record = self.ledger.record(event, self.shared.now())?;
        if turn::concerns(&record.event) {
            self.forwarded = record.seq;
            tell(&self.session, SessionMsg::Recorded(record.clone()));
        }
        self.follow_up(&record);
        Ok(())
    }

    fn follow_up(&mut self, record: &Arc<Record>) {
        let limits = &self.shared.config.limits;
        match &record.event {
            Event::Request => {
                self.set_alarm(Alarm::Silence(record.seq), limits.stream_silence);
                self.set_alarm(Alarm::Deadline(record.seq), limits.response_deadline);
            }
            Event::RequestFailed { retry_in_ms: Some(wait), .. } => {
                self.set_alarm(Alarm::Retry, Duration::from_millis(*wait));
            }
            Event::ToolResult { call, output, .. } => {
                self.workspace.remember(&output.seen);
                self.work.pass_to_script(*call, record);
            }
            _ => {}
        }
    }

    /// Asks one of the rules, and carries out its ruling.
    fn decide(&mut self, rule: impl FnOnce(Situation<'_>) -> Ruling) -> Handled {
        let (state, limits) = (self.ledger.state(), &self.shared.config.limits);
        let Ruling { events, end } = rule(Situation { state, limits, now: self.shared.now() });
        events.into_iter().try_for_each(|event| self.record(event))?;
        end.map_or(Ok(()), |outcome| self.wind_down(outcome))
    }

    fn is_vital(&self, child: &ActorCell) -> bool {
        [self.watchdog.get_id(), self.session.get_id()].contains(&child.get_id())
    }

    fn set_alarm(&self, alarm: Alarm, wait: Duration) {
        tell(&self.watchdog, WatchdogMsg::Set(alarm, wait));
    }

    fn clear_alarm(&self, alarm: Alarm) {
        tell(&self.watchdog, WatchdogMsg::Clear(alarm));
    }
}
