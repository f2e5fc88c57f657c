//! One Script. It stands between the sandbox, which knows nothing of tools, and the supervisor,
//! which dispatches the program's calls like any others.
//!
//! The program is told nothing but journal records, in the journal's order. So a replay is an
//! ordinary run whose first records are already written.

mod call_log;
mod call_notes;
mod recording;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;

pub(crate) use call_log::status_line;
use ractor::{Actor, ActorProcessingErr, ActorRef};
pub(crate) use recording::{Recording, Recordings, Unanswered};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;
use troupe_core::journal::SessionFiles;
use troupe_core::{CallId, Event, Output, Record, Timestamp};
use troupe_sandbox::{self as sandbox, Ending, Engine, Input, Isolate, Program};
use troupe_tools::resources::{Backoff, Permit, Resources, WorkKind};
use troupe_tools::{call_label, deadline};

use self::call_log::ScriptCallLog;
use super::{CallContext, CallEvent};
use crate::base::Clock;
use crate::base::actor::{send_to, stop_normally};

pub(crate) struct ScriptIsolate;

pub(crate) enum IsolateMsg {
    /// There is room for the program's thread.
    Admitted(Permit),
    /// From the engine.
    Program(sandbox::Event),
    /// The engine has let go of the program.
    EngineGone,
    /// One of the program's calls has its result, or its timers fire.
    Recorded(Arc<Record>),
    /// End early, and report what there is.
    Cancel,
}

/// What a Script may use.
pub(crate) struct ScriptDeps {
    pub(crate) files: SessionFiles,
    pub(crate) engine: Arc<dyn Engine>,
    pub(crate) resources: Resources,
    pub(crate) clock: Clock,
    /// How many agents are above the Script's session.
    pub(crate) depth: u8,
}

pub(crate) struct Script {
    context: CallContext,
    deps: ScriptDeps,
    unstarted: Option<UnstartedProgram>,
    /// The room that its thread takes.
    permit: Option<Permit>,
    isolate: Option<Box<dyn Isolate>>,
    /// Waits for its next tick, or at first for its start.
    timer: Option<AbortOnDropHandle<()>>,
    /// When that tick is due, until the supervisor has been told that the program only sleeps.
    untold_sleep: Option<Timestamp>,
    /// The labels and inputs of the calls that have no result yet.
    in_flight: HashMap<CallId, (String, String)>,
    /// The records that the program has yet to be told of.
    inbox: VecDeque<Arc<Record>>,
    /// Whether the program has dealt with all that it was told.
    idle: bool,
    /// When it wants its next tick, if that has not been arranged.
    wake_at: Option<u64>,
    /// What it did before a crash, and has yet to do again.
    recording: Recording,
    account: ScriptCallLog,
    ending: Option<Ending>,
}

/// A program that the engine has yet to take.
struct UnstartedProgram {
    program: Program,
    /// Kept here too, so that a start that fails is not taken for a crash.
    link: Arc<EngineLink>,
    backoff: Backoff,
}

impl Actor for ScriptIsolate {
    type Msg = IsolateMsg;
    type State = Script;
    type Arguments = (CallContext, ScriptDeps, Program, Recording);

    async fn pre_start(
        &self,
        myself: ActorRef<IsolateMsg>,
        (context, deps, program, mut recording): Self::Arguments,
    ) -> Result<Script, ActorProcessingErr> {
        let link = Arc::new(EngineLink(myself));
        Ok(Script {
            account: ScriptCallLog::new(context.capture.clone()),
            context,
            deps,
            unstarted: Some(UnstartedProgram { program, link, backoff: Backoff::default() }),
            permit: None,
            isolate: None,
            timer: None,
            untold_sleep: None,
            in_flight: HashMap::new(),
            inbox: std::mem::take(&mut recording.inputs),
            idle: false,
            wake_at: None,
            recording,
            ending: None,
        })
    }

    async fn post_start(
        &self,
        myself: ActorRef<IsolateMsg>,
        script: &mut Script,
    ) -> Result<(), ActorProcessingErr> {
        let work = WorkKind::script(script.deps.depth);
        let resources = script.deps.resources.clone();
        if let Some(permit) = resources.try_acquire(work) {
            return Ok(script.start(&myself, permit)?);
        }
        script.timer = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            send_to(&myself, IsolateMsg::Admitted(resources.acquire(work).await));
        })));
        Ok(())
    }

    async fn handle(
        &self,
        myself: ActorRef<IsolateMsg>,
        message: IsolateMsg,
        script: &mut Script,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            IsolateMsg::Admitted(permit) => script.start(&myself, permit)?,
            IsolateMsg::Program(event) => script.hear(event),
            IsolateMsg::EngineGone if script.ending.is_some() => {}
            IsolateMsg::EngineGone => {
                let error = Some("The JavaScript engine crashed.".into());
                script.end(Ending { error, ..Ending::default() });
            }
            IsolateMsg::Recorded(record) => script.inbox.push_back(record),
            IsolateMsg::Cancel if script.unstarted.take().is_some() => {
                let error = Some("The Script was stopped while it waited for a thread.".into());
                script.end(Ending { error, ..Ending::default() });
            }
            IsolateMsg::Cancel => script.isolate.iter().for_each(|isolate| isolate.halt()),
        }
        script.advance();
        // The report waits for calls in flight, so that it tells the truth about what changed.
        if let Some(ending) = script.ending.take_if(|_| script.in_flight.is_empty()) {
            script.context.finish(script.account.close(ending));
            stop_normally(&myself);
        }
        Ok(())
    }
}

impl Script {
    /// Hands the program to the engine, or tries again later if the system has no thread to give.
    fn start(&mut self, myself: &ActorRef<IsolateMsg>, permit: Permit) -> io::Result<()> {
        let Some(unstarted) = &mut self.unstarted else { return Ok(()) };
        let link = unstarted.link.clone();
        let events = Box::new(move |event| link.pass(event));
        match self.deps.engine.start(unstarted.program.clone(), events) {
            Ok(isolate) => {
                self.isolate = Some(isolate);
                self.permit = Some(permit);
                self.unstarted = None;
            }
            Err(error) => {
                let pause = unstarted.backoff.pause_after(&error).ok_or(error)?;
                let myself = myself.clone();
                self.timer = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                    tokio::time::sleep(pause).await;
                    send_to(&myself, IsolateMsg::Admitted(permit));
                })));
            }
        }
        Ok(())
    }

    fn hear(&mut self, event: sandbox::Event) {
        match event {
            _ if self.ending.is_some() => {}
            sandbox::Event::Call { call, tool, input } => self.called(call, tool, input),
            sandbox::Event::Print(lines) => self.context.capture.push(lines.as_bytes()),
            sandbox::Event::Image(json) => self.account.show(&json, &self.deps.files),
            sandbox::Event::Store { .. } if self.recording.stores > 0 => self.recording.stores -= 1,
            sandbox::Event::Store { key, json } => {
                let (call, value) =
                    (self.context.call, serde_json::from_str(&json).unwrap_or_default());
                self.context.events.send(CallEvent::Stored { call, key, value });
            }
            sandbox::Event::WakeAt(due) => (self.wake_at, self.timer) = (Some(due), None),
            sandbox::Event::Idle => self.idle = true,
            sandbox::Event::Returned => self.linger("The Script returned."),
            sandbox::Event::Ended(ending) => match self.recording.next_call() {
                Some(missing) if ending.error.is_none() => {
                    self.diverge(&format!("it ended without making call {missing}"));
                }
                _ => self.end(ending),
            },
        }
    }

    fn called(&mut self, number: u32, tool: String, json: String) {
        let (call, tool) =
            (self.context.call.child(number), troupe_tools::server::dispatched_name(tool));
        // Only a value nested too deeply fails to parse, and every tool then refuses it.
        let input = serde_json::from_str(&json).unwrap_or(Value::Null);
        let label = call_label(&tool, &input);
        match self.recording.matches(number, &tool, &input) {
            Some(false) => return self.diverge(&format!("call {number} is now another: {label}")),
            Some(true) => {}
            None => self.context.events.send(CallEvent::Called { call, tool, input }),
        }
        self.in_flight.insert(call, (label, json));
    }

    /// Tells the program of the next record if it is ready for one, or else arranges its tick.
    fn advance(&mut self) {
        while (self.idle || self.ending.is_some())
            && let Some(record) = self.inbox.pop_front()
        {
            match &record.event {
                Event::Tick { now, .. } => {
                    self.wake_at = None;
                    self.untold_sleep = None;
                    self.send(Input::Tick { now: now.0 });
                }
                Event::ToolResult { call, output, .. } => self.settle(*call, output, record.at),
                _ => {}
            }
        }
        if !self.idle || self.ending.is_some() {
            return;
        } else if let Some(missing) = self.recording.next_call() {
            self.diverge(&format!("it did not make call {missing} again"));
            return self.advance();
        }
        if let Some(due) = self.wake_at.take().map(Timestamp) {
            let events = self.context.events.clone();
            let call = self.context.call;
            let clock = self.deps.clock;
            self.timer = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                deadline::sleep(due.since(clock.now())).await;
                events.send(CallEvent::Ticked { call, now: due.max(clock.now()) });
            })));
            self.untold_sleep = Some(due);
        }
        if let Some(until) = self.untold_sleep.take_if(|_| self.in_flight.is_empty()) {
            self.context.events.send(CallEvent::Sleeping { call: self.context.call, until });
        }
    }

    fn diverge(&mut self, how: &str) {
        let error = format!(
            "The Script was being replayed after a crash, and diverged from its first run: {how}. \
             It was stopped, and nothing was done twice."
        );
        self.end(Ending { error: Some(error), ..Ending::default() });
    }

    fn settle(&mut self, call: CallId, output: &Output, at: Timestamp) {
        let number = call.number().unwrap_or_default();
        let (label, input, awaited) = match self.in_flight.remove(&call) {
            Some((label, input)) => (label, input, true),
            // The call was made before a crash, and what it changed still stands.
            None => (self.recording.label(number), "(see the journal)".into(), false),
        };
        let result = match &output.value {
            Some(value) => {
                self.deps.files.json(value).map_err(|error| format!("Its result was lost: {error}"))
            }
            None => Err(output.text.clone()),
        };
        self.account.enter(number, &label, &input, output, &result);
        if awaited {
            self.send(Input::Settled { call: number, result, now: at.0 });
        } else if self.ending.is_none() {
            self.diverge(&format!("it did not make call {number} again"));
        }
    }

    fn send(&mut self, input: Input) {
        if let Some(isolate) = &self.isolate {
            self.idle = false;
            isolate.send(input);
        }
    }

    fn end(&mut self, ending: Ending) {
        self.linger(ending.error.as_deref().unwrap_or_default());
        (self.ending, self.isolate, self.timer) = (Some(ending), None, None);
        self.permit = None;
    }

    /// Says that nothing but calls which the program gave up on are keeping the model waiting.
    fn linger(&self, why: &str) {
        let mut labels: Vec<_> = self.in_flight.values().map(|(label, _)| label.as_str()).collect();
        labels.sort_unstable();
        labels.truncate(5);
        if !labels.is_empty() {
            let why = troupe_core::text::clip(why, call_log::ERROR_CHARS);
            let remark = format!("{why}\nStill running, and not awaited: {}", labels.join("; "));
            self.context.events.send(CallEvent::Lingering { call: self.context.call, remark });
        }
    }
}

/// The engine's end of the boundary. Its drop is how a crash of the engine is noticed.
struct EngineLink(ActorRef<IsolateMsg>);

impl EngineLink {
    fn pass(&self, event: sandbox::Event) {
        send_to(&self.0, IsolateMsg::Program(event));
    }
}

impl Drop for EngineLink {
    fn drop(&mut self) {
        send_to(&self.0, IsolateMsg::EngineGone);
    }
}
