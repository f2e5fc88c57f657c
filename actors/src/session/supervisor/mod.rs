//! One session's supervisor: the only writer of its journal, and the parent of all its work.
//!
//! It is a thin shell. The Session proposes a step, the pure rules say what to record, and each
//! action follows from a record that is already written. No handler awaits anything.

mod agents;
mod asking;
mod clock;
mod closing;
mod commands;
mod compaction_hooks;
mod dispatch;
mod hooks;
mod jobs;
mod keep_alive;
mod keys;
mod message;
mod news;
mod outage;
mod pictures;
mod recovery;
mod refusals;
mod requests;
mod restart;
mod routing;
mod run;
mod snapshots;
mod spending;
mod suspension;
mod work;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use message::{Internal, InternalMsg};
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::Semaphore;
use tracing::Span;
use troupe_core::journal::JournalError;
use troupe_core::rules::{Ruling, Situation};
use troupe_core::{Autonomy, Event, Note, Record, turn};
use troupe_telemetry::Tracer;
use troupe_tools::{Workspace, briefing};

use self::asking::Asking;
use self::closing::Closing;
use self::compaction_hooks::CompactionHooks;
use self::hooks::Hooking;
use self::news::{GitMoment, News};
use self::restart::Incarnation;
use self::run::Run;
use self::snapshots::SnapshotTasks;
use self::work::Work;
use crate::SessionMsg;
use crate::base::actor::{ActorStateCell, send_to, spawn_child, unexpected_exit};
use crate::calls::{CallEvent, Recordings};
use crate::session::Services;
use crate::session::log::SessionLog;
use crate::session::opening::{ParentBudget, SessionInit, SessionSettings, TreePosition};
use crate::session::watchdog::{Alarm, Watchdog, WatchdogMsg};

pub(crate) struct Supervisor(pub(crate) ActorStateCell<Supervision>);

/// Only a journal that cannot be written keeps a supervisor from going on.
type Handled = Result<(), JournalError>;

pub(crate) struct Supervision {
    myself: ActorRef<SessionMsg>,
    services: Arc<Services>,
    span: Span,
    log: SessionLog,
    tracer: Tracer,
    settings: SessionSettings,
    workspace: Arc<Workspace>,
    watchdog: ActorRef<WatchdogMsg>,
    /// `None` between a failure and a restart.
    session: Option<Incarnation>,
    /// The last record that the Session was sent. A step proposed before it saw that is stale.
    forwarded: u64,
    work: Work,
    /// What the Scripts that a crash cut short had done, until a run takes them up. After a
    /// suspension that is yet to be read.
    recordings: Option<Recordings>,
    run: Option<Run>,
    position: TreePosition,
    parent_budget: Option<ParentBudget>,
    /// Its latest call or words, in a line.
    doing: String,
    asking: Asking,
    hooking: Hooking,
    compaction_hooks: CompactionHooks,
    news: News,
    snapshots: SnapshotTasks,
    /// How many requests have applied for admission.
    applications: u64,
    /// Last, so that the journal is free when those who wait for the end are woken.
    closing: Closing,
}

impl Actor for Supervisor {
    type Msg = SessionMsg;
    type State = ();
    type Arguments = Box<SessionInit>;

    async fn pre_start(
        &self,
        myself: ActorRef<SessionMsg>,
        opening: Box<SessionInit>,
    ) -> Result<(), ActorProcessingErr> {
        self.0.fill(Supervision::new(myself, *opening).into());
        Ok(())
    }

    async fn handle(
        &self,
        _: ActorRef<SessionMsg>,
        message: SessionMsg,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        self.0.with(|this| this.attend(|this| this.obey(message)))
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<SessionMsg>,
        event: SupervisionEvent,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        let Some((child, reason)) = unexpected_exit(event) else { return Ok(()) };
        self.0.with(|this| {
            if child.get_id() == this.watchdog.get_id() {
                return Err(reason.into());
            }
            this.attend(|this| match this.is_session(&child) {
                true => this.session_failed(format!("it crashed ({reason})")),
                false => this.worker_crashed(&child, &reason),
            })
        })
    }
}

impl Supervision {
    fn new(myself: ActorRef<SessionMsg>, opening: SessionInit) -> Self {
        let SessionInit {
            services,
            journal,
            fold,
            recordings,
            settings,
            rights,
            types,
            skills,
            child_spec,
            ..
        } = opening;
        let (files, limits) = (journal.files().clone(), &services.config.limits);
        let span = tracing::info_span!(parent: &services.span, "supervisor", session = %files.id());
        let (parent_budget, position, child_workspace) = match child_spec {
            Some(it) => (Some(it.parent_budget), it.position, it.child_workspace),
            None => Default::default(),
        };
        let position = position.unwrap_or_else(|| {
            let slots = Semaphore::new(limits.agents.get() as usize).into();
            TreePosition {
                top: files.id().clone(),
                top_actor: myself.clone(),
                depth: 0,
                slots,
                slot: None,
                types,
                skills: skills.clone(),
            }
        });
        let (machine, chars) = (services.machine.clone(), limits.output_chars.get());
        let mut workspace = Workspace::new(machine, rights, files, chars);
        (workspace.variables, workspace.asks) = (child_workspace.variables, settings.approvals);
        (workspace.skills, workspace.has_user) = (skills, settings.interactive);
        let inherited_servers = child_workspace.servers.filter(|_| {
            settings.worktree.is_none() && workspace.rights.worktree_mapping().is_some()
        });
        workspace.servers = inherited_servers
            .unwrap_or_else(|| services.mcp.start(&settings.servers, &workspace.rights));
        workspace.worktree_note = settings
            .worktree
            .as_ref()
            .map(|open| briefing::describe_worktree(&open.worktree, &open.baseline));
        workspace.changes = snapshots::tracker(
            &myself,
            limits.snapshot_size.as_u64(),
            journal.files(),
            &fold.state,
        );
        let origin = fold.state.origin.as_ref().filter(|_| position.depth > 0);
        workspace.agent_type = origin.map(|origin| origin.name.clone());
        workspace.remember(fold.state.seen.clone());
        if let Some(model) = &fold.state.answered_by {
            services.last_responses.record(model, Duration::ZERO);
        }
        let mut this = Self {
            watchdog: spawn_child(Watchdog, myself.clone(), myself.get_cell()),
            tracer: services.telemetry.tracer(journal.files().id()),
            log: SessionLog::new(journal, fold.state.clone()),
            workspace: workspace.into(),
            session: None,
            forwarded: fold.seq,
            work: Work::default(),
            run: None,
            doing: String::new(),
            asking: Asking::default(),
            hooking: Hooking::default(),
            compaction_hooks: CompactionHooks::default(),
            news: News::default(),
            snapshots: SnapshotTasks::default(),
            applications: 0,
            closing: Closing::default(),
            myself,
            services,
            span,
            settings,
            recordings: Some(recordings),
            position,
            parent_budget,
        };
        this.report_arrears();
        this.start_session(Some(fold));
        this
    }

    /// Handles one message, then ends the run if that was the last thing it waited for.
    fn attend(
        &mut self,
        handle: impl FnOnce(&mut Self) -> Handled,
    ) -> Result<(), ActorProcessingErr> {
        if self.services.tree.is_halted() {
            return Ok(());
        }
        let _entered = self.span.clone().entered();
        let handled = handle(self)
            .and_then(|()| self.suspend_if_quiet())
            .and_then(|()| self.conclude_if_quiet());
        handled.map_err(|error| self.give_up(error))?;
        self.close_if_asked();
        Ok(())
    }

    fn hear(&mut self, report: InternalMsg) -> Handled {
        match report {
            InternalMsg::Alarm(alarm) => self.answer_alarm(alarm),
            InternalMsg::GitAnswered(status) => self.git_answered(status),
            InternalMsg::Proposed { seen, step } if seen == self.forwarded => self.review(step),
            InternalMsg::Proposed { .. } => Ok(()),
            InternalMsg::Admitted { application, admission } => {
                self.admitted(application, *admission)
            }
            InternalMsg::Held(outage) => self.held(outage),
            InternalMsg::Streamed { request, delta } => self.streamed(request, delta),
            InternalMsg::Answered { request, result } => self.answered(request, result),
            InternalMsg::Renewed(reply) => self.renewed(&reply),
            InternalMsg::Call(event) => self.handle_call_event(event),
            InternalMsg::Spent { call, agent, total, doing } => {
                self.agent_spent(call, agent, total, doing)
            }
            InternalMsg::AgentBackingOff(is_waiting) => self.backing_off(is_waiting),
            InternalMsg::AgentOutage(outage) => self.announce_outage(outage),
            InternalMsg::AgentOutageOver => self.announce_recovery(),
            InternalMsg::AgentRefused(calls) => self.record_refusals(calls),
            InternalMsg::AgentSuspended { call, outcome, provider } => {
                self.agent_suspended(call, outcome, &provider)
            }
            InternalMsg::Suspend(outcome) => self.suspend(outcome),
            InternalMsg::Questioning { question, reply } => self.ask_question(*question, reply),
            InternalMsg::Vetted { round, heard } => self.vetted(round, *heard),
            InternalMsg::StopHeard { seen, heard } => self.stop_heard(seen, &heard),
            InternalMsg::CompactionHooksRan { application, admission, heard } => {
                self.compaction_hooks_ran(application, *admission, &heard)
            }
            InternalMsg::StoppedByHook(outcome) => self.wind_down(outcome),
            InternalMsg::EndHooksRan(heard) => self.end_hooks_ran(&heard),
            InternalMsg::Settled(settlement) => {
                self.settled(*settlement);
                Ok(())
            }
            InternalMsg::Snapshot { event, recorded } => self.record_snapshot(*event, recorded),
            InternalMsg::FinalSnapshotTaken => {
                self.snapshots.end_run();
                Ok(())
            }
        }
    }

    fn handle_call_event(&mut self, event: CallEvent) -> Handled {
        match event {
            CallEvent::Called { call, tool, input } => self.call_from_script(call, tool, input),
            CallEvent::Signalled { call, signal } => self.signalled(call, signal),
            CallEvent::Stored { .. } if self.run.is_none() => Ok(()),
            CallEvent::Stored { call, key, value } => {
                self.record(Event::Stored { call, key, value })
            }
            CallEvent::Ticked { call, now } if self.work.running.contains_key(&call) => {
                self.record(Event::Tick { call, now })
            }
            CallEvent::Ticked { .. } => Ok(()),
            CallEvent::Sleeping { call, until } => {
                self.script_sleeps(call, until);
                Ok(())
            }
            CallEvent::Lingering { call, remark } => self.lingering(call, remark),
            CallEvent::Finished { call, output } => self.finished(call, *output),
            CallEvent::Delegating { call, errand, reply } => self.delegate(call, *errand, reply),
            CallEvent::ApprovalNeeded { approval, reply } => self.ask_leave(*approval, reply),
        }
    }

    fn answer_alarm(&mut self, alarm: Alarm) -> Handled {
        match alarm {
            Alarm::Briefing => self.briefed(None),
            Alarm::Silence(request) => self.fell_silent(request),
            Alarm::Deadline(request) => self.ran_too_long(request),
            Alarm::Retry => self.retry(),
            Alarm::Outage => self.check_outage_limit(),
            Alarm::Renew => self.renew_if_due(),
            Alarm::Patience(call) => self.out_of_patience(call),
            Alarm::Abandon(call) => self.abandon(call),
            Alarm::Wake => self.wake(),
            Alarm::Sleep(since) => self.overslept(since),
            Alarm::OutOfTime(started) => self.out_of_time(started),
            Alarm::Unanswered(number) => self.withdraw(number),
            Alarm::Wedged(record) => self.session_wedged(record),
            Alarm::Restart => {
                self.start_session(None);
                Ok(())
            }
        }
    }

    /// Writes `event`, then tells the actors that act on it.
    fn record(&mut self, event: Event) -> Handled {
        self.record_numbered(event).map(drop)
    }

    /// The same, giving the record's `seq`.
    fn record_numbered(&mut self, mut event: Event) -> Result<u64, JournalError> {
        // Tools mask their own results.
        let mask = |text: &mut String| self.services.machine.secrets.mask(text);
        match &mut event {
            Event::Prompt { text, .. } | Event::Note(Note { text, .. }) => mask(text),
            Event::Warning { message } => mask(message),
            Event::RunStarted { restrictions, .. } => restrictions.iter_mut().for_each(mask),
            _ => {}
        }
        if let Event::Compacted { summary, .. } = &event {
            self.expect_compaction(summary);
        }
        let record = self.log.record(event, self.services.clock.now())?;
        self.tracer.observe(&record, self.log.state());
        if turn::concerns(&record.event) {
            self.forward(&record);
        }
        self.account_for(&record.event);
        self.release_admission();
        self.follow_up(&record);
        Ok(record.seq)
    }

    fn follow_up(&mut self, record: &Arc<Record>) {
        let limits = &self.services.config.limits;
        match &record.event {
            Event::Request { .. } => {
                self.workspace.request_sent();
                self.set_alarm(Alarm::Silence(record.seq), limits.stream_silence);
                self.set_alarm(Alarm::Deadline(record.seq), limits.response_deadline);
                self.ask_git(GitMoment::Request);
                self.snapshots.use_waiting_time(&self.workspace, self.parent_budget.is_none());
            }
            Event::RunStarted { .. } => {
                self.workspace.forget_folders();
                self.workspace.changes.mark_prompt();
            }
            Event::Prompt { .. } => self.workspace.changes.mark_prompt(),
            Event::Compacted { .. } => self.workspace.forget_folders(),
            Event::RunEnded { .. } => self.workspace.run_ended(),
            Event::RequestFailed { retry_in_ms: Some(wait), .. } => {
                self.set_alarm(Alarm::Retry, Duration::from_millis(*wait));
            }
            Event::Restarted { restart_in_ms, .. } => {
                self.set_alarm(Alarm::Restart, Duration::from_millis(*restart_in_ms));
            }
            Event::Asleep => {
                self.set_alarm(Alarm::Sleep(record.seq), limits.sleep);
                self.work.pulse_at_sleep = self.pulse();
                self.plan_renewal();
            }
            Event::Response(_) | Event::CacheRenewed { .. } => self.plan_renewal(),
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
        let Ruling { events, end } = self.consult(rule);
        events.into_iter().try_for_each(|event| self.record(event))?;
        end.map_or(Ok(()), |outcome| self.wind_down(outcome))
    }

    fn consult<T>(&self, rule: impl FnOnce(Situation<'_>) -> T) -> T {
        rule(Situation {
            state: self.log.state(),
            limits: &self.services.config.limits,
            budget: &self.log.state().budget.limits(),
            shared: &self
                .shared_budget()
                .map(|shared_budget| shared_budget.allowances())
                .unwrap_or_default(),
            custom: &self.services.rules,
            window: self.settings.resolved_model.profile.window,
            next_request: self.request_need().fixed,
            now: self.services.clock.now(),
        })
    }

    fn auto(&self) -> Autonomy {
        self.workspace.rights.auto()
    }

    /// Whether it is the session that a person talks to.
    fn is_watched(&self) -> bool {
        self.settings.interactive && self.position.depth == 0
    }

    fn set_alarm(&self, alarm: Alarm, wait: Duration) {
        send_to(&self.watchdog, WatchdogMsg::Set(alarm, wait));
    }

    fn clear_alarm(&self, alarm: Alarm) {
        send_to(&self.watchdog, WatchdogMsg::Clear(alarm));
    }
}
