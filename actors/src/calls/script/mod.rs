//! The actor of one Script. It stands between the sandbox, which knows nothing of tools, and the
//! supervisor, which dispatches the program's calls like any others.
//!
//! The program is given nothing but journal records, in the journal's order. So a replay is an
//! ordinary run whose first records are already written.

mod call_log;
mod call_notes;
mod finished_calls;
mod readable_value;
mod recording;
mod refusals;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};
pub(crate) use recording::{Recording, Recordings};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;
use troupe_core::{CallId, Event, Image, Output, Payload, Record, Timestamp, call_label, text};
use troupe_journal::SessionFiles;
use troupe_process::deadline;
use troupe_process::resources::{Backoff, Permit, Resources, WorkKind};
use troupe_sandbox::{
    Engine, Input, Isolate, Program, ProgramOutcome, {self as sandbox},
};
use troupe_tools::server::dispatched_name;

use self::call_log::{MAX_ERROR_CHARS, ScriptCallLog};
use self::recording::ReplayCheck;
use super::{CallContext, CallEvent};
use crate::base::Clock;
use crate::base::actor::{send_to, spawn_owned_task, stop_normally};

/// How many calls that were not awaited are named to the model.
const MAX_UNAWAITED_LABELS: usize = 5;

pub(crate) struct ScriptIsolate;

pub(crate) enum IsolateMsg {
    /// There is room for the program's thread.
    Admitted(Permit),
    /// From the engine.
    Program(sandbox::Event),
    /// The engine has dropped the program.
    EngineGone,
    /// One of the program's calls has its result, or its timers fire.
    Recorded(Arc<Record>),
    /// The value of this result has been read from its blob.
    ValueLoaded(Arc<Record>, io::Result<String>),
    /// The log has been written, and these images have been found to exist.
    FileWorkDone(Vec<Image>),
    /// End early, and report the output so far.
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

pub(crate) struct ScriptState {
    myself: ActorRef<IsolateMsg>,
    context: CallContext,
    deps: ScriptDeps,
    unstarted: Option<UnstartedProgram>,
    /// The room that the program's thread takes.
    permit: Option<Permit>,
    isolate: Option<Box<dyn Isolate>>,
    /// Waits for the program's start, and later for its next tick.
    timer: Option<AbortOnDropHandle<()>>,
    /// When the program wants its next tick, until the timer has been set for that.
    requested_tick: Option<Timestamp>,
    /// When the next tick is due, until the supervisor has been told that the program only sleeps.
    unreported_sleep: Option<Timestamp>,
    /// The calls that have no result yet.
    in_flight: HashMap<CallId, PendingCall>,
    /// The records that the program has yet to be given.
    inbox: VecDeque<Arc<Record>>,
    /// Reads a result's value from its blob. The inbox waits meanwhile, to keep the journal's order.
    value_loader: Option<AbortOnDropHandle<()>>,
    /// Whether the program has dealt with every input so far.
    is_idle: bool,
    /// What the program did before a crash, and has yet to do again.
    recording: Recording,
    call_log: ScriptCallLog,
    /// Writes the log. The result waits for it, since the result names the log's file.
    file_work: Option<AbortOnDropHandle<()>>,
    ending: Option<ProgramOutcome>,
    /// The result, while the end of the log is being written.
    result: Option<Output>,
}

/// A program that the engine has yet to take.
struct UnstartedProgram {
    program: Program,
    /// Kept here too, so that a failed start is not taken for a crash of the engine.
    link: Arc<EngineLink>,
    backoff: Backoff,
}

struct PendingCall {
    label: String,
    input_json: String,
}

impl Actor for ScriptIsolate {
    type Msg = IsolateMsg;
    type State = ScriptState;
    type Arguments = (CallContext, ScriptDeps, Program, Recording);

    async fn pre_start(
        &self,
        myself: ActorRef<IsolateMsg>,
        (context, deps, program, mut recording): Self::Arguments,
    ) -> Result<ScriptState, ActorProcessingErr> {
        let link = Arc::new(EngineLink(myself.clone()));
        Ok(ScriptState {
            myself,
            call_log: ScriptCallLog::new(context.capture.clone()),
            context,
            deps,
            unstarted: Some(UnstartedProgram { program, link, backoff: Backoff::default() }),
            permit: None,
            isolate: None,
            timer: None,
            requested_tick: None,
            unreported_sleep: None,
            in_flight: HashMap::new(),
            inbox: recording.take_inputs(),
            value_loader: None,
            is_idle: false,
            recording,
            file_work: None,
            ending: None,
            result: None,
        })
    }

    async fn post_start(
        &self,
        _: ActorRef<IsolateMsg>,
        script: &mut ScriptState,
    ) -> Result<(), ActorProcessingErr> {
        script.start_file_work();
        let work = WorkKind::script(script.deps.depth);
        let resources = script.deps.resources.clone();
        if let Some(permit) = resources.try_acquire(work) {
            return Ok(script.start(permit)?);
        }
        tracing::debug!(parent: &script.context.span, "a Script waits for a thread");
        let admitted = async move { IsolateMsg::Admitted(resources.acquire(work).await) };
        script.timer = Some(script.send_when_ready(admitted));
        Ok(())
    }

    async fn handle(
        &self,
        myself: ActorRef<IsolateMsg>,
        message: IsolateMsg,
        script: &mut ScriptState,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            IsolateMsg::FileWorkDone(images) => {
                script.file_work = None;
                script.call_log.add_checked_images(images);
            }
            _ if script.result.is_some() => {}
            IsolateMsg::Admitted(permit) => script.start(permit)?,
            IsolateMsg::Program(event) => script.handle_program_event(event),
            IsolateMsg::EngineGone if script.ending.is_some() => {}
            IsolateMsg::EngineGone => script.fail("The JavaScript engine crashed.".into()),
            IsolateMsg::Recorded(record) => script.inbox.push_back(record),
            IsolateMsg::ValueLoaded(record, json) => {
                script.value_loader = None;
                script.deliver_result(&record, Some(json));
            }
            IsolateMsg::Cancel => script.cancel(),
        }
        if script.result.is_none() {
            script.advance();
            script.make_result_if_settled();
        }
        script.start_file_work();

        if script.file_work.is_none()
            && let Some(result) = script.result.take()
        {
            script.context.finish(result);
            stop_normally(&myself);
        }
        Ok(())
    }
}

impl ScriptState {
    /// Hands the program to the engine, or tries again later if the system has no thread to give.
    fn start(&mut self, permit: Permit) -> io::Result<()> {
        let Some(unstarted) = &mut self.unstarted else { return Ok(()) };
        let link = unstarted.link.clone();
        let on_event = Box::new(move |event| link.forward(event));
        match self.deps.engine.start(unstarted.program.clone(), on_event) {
            Ok(isolate) => {
                let replayed_calls = self.recording.call_count();
                tracing::debug!(parent: &self.context.span, replayed_calls, "Script started");
                self.isolate = Some(isolate);
                self.permit = Some(permit);
                self.unstarted = None;
            }
            Err(error) => {
                let pause = unstarted.backoff.pause_after(&error).ok_or(error)?;
                tracing::debug!(parent: &self.context.span, ?pause, "a Script's start is retried");
                self.timer = Some(self.send_when_ready(async move {
                    tokio::time::sleep(pause).await;
                    IsolateMsg::Admitted(permit)
                }));
            }
        }
        Ok(())
    }

    /// The result waits for calls in flight, so that it tells the truth about what changed.
    fn make_result_if_settled(&mut self) {
        let is_settled = self.in_flight.is_empty()
            && self.value_loader.is_none()
            && self.file_work.is_none()
            && !self.call_log.has_images_to_check();
        if is_settled && let Some(ending) = self.ending.take() {
            self.result = Some(self.call_log.finish(ending));
        }
    }

    fn start_file_work(&mut self) {
        if self.file_work.is_none()
            && let Some(work) = self.call_log.take_file_work(&self.deps.files)
        {
            // This starts here, so that a paused test clock sees the work and does not skip ahead.
            let work = tokio::task::spawn_blocking(work);
            let done = async move { IsolateMsg::FileWorkDone(work.await.unwrap_or_default()) };
            self.file_work = Some(self.send_when_ready(done));
        }
    }

    fn cancel(&mut self) {
        tracing::debug!(parent: &self.context.span, "Script cancelled");
        if self.unstarted.take().is_some() {
            self.fail("The Script was stopped while it waited for a thread.".into());
        } else if let Some(isolate) = &self.isolate {
            isolate.halt();
        }
    }

    fn handle_program_event(&mut self, event: sandbox::Event) {
        if self.ending.is_some() {
            return;
        }
        match event {
            sandbox::Event::Call { call, tool, input } => self.handle_call(call, tool, input),
            sandbox::Event::Print(lines) => {
                self.call_log.add_printed(&troupe_tools::show_notebooks_in(&lines));
            }
            sandbox::Event::Image(json) => self.call_log.add_image(&json),
            sandbox::Event::Store { key, json } => {
                if !self.recording.replay_store() {
                    let call = self.context.call;
                    let value = serde_json::from_str(&json).unwrap_or_default();
                    self.context.events.send(CallEvent::Stored { call, key, value });
                }
            }
            sandbox::Event::WakeAt(due) => {
                self.requested_tick = Some(Timestamp(due));
                self.timer = None;
            }
            sandbox::Event::Idle => self.is_idle = true,
            sandbox::Event::Returned => self.report_unawaited_calls("The Script returned."),
            sandbox::Event::Ended(ending) => match self.recording.next_call() {
                Some(missing) if ending.error.is_none() => {
                    self.fail_as_diverged(&format!("it ended without making call {missing}"));
                }
                _ => self.end(ending),
            },
        }
    }

    fn handle_call(&mut self, number: u32, tool: String, input_json: String) {
        let call = self.context.call.child(number);
        let tool = dispatched_name(tool);
        // Only a value nested too deeply fails to parse, and every tool then refuses it.
        let input = serde_json::from_str(&input_json).unwrap_or(Value::Null);
        let label = call_label(&tool, &input);

        match self.recording.replay_call(number, &tool, &input) {
            ReplayCheck::New => self.context.events.send(CallEvent::Called { call, tool, input }),
            ReplayCheck::Same => {}
            ReplayCheck::Different => {
                self.fail_as_diverged(&format!("call {number} is now another: {label}"));
                return;
            }
        }
        self.in_flight.insert(call, PendingCall { label, input_json });
    }

    /// Gives the program the records that it is ready for, and then sets the timer for its next tick.
    fn advance(&mut self) {
        self.deliver_records();
        if !self.is_idle || self.ending.is_some() || self.value_loader.is_some() {
            return;
        }
        if let Some(missing) = self.recording.next_call() {
            self.fail_as_diverged(&format!("it did not make call {missing} again"));
            return;
        }

        if let Some(due) = self.requested_tick.take() {
            self.set_tick_timer(due);
        }
        if self.in_flight.is_empty()
            && let Some(until) = self.unreported_sleep.take()
        {
            self.context.events.send(CallEvent::Sleeping { call: self.context.call, until });
        }
    }

    /// After the program has ended, records are still taken, for the log.
    fn deliver_records(&mut self) {
        while (self.is_idle || self.ending.is_some())
            && self.value_loader.is_none()
            && let Some(record) = self.inbox.pop_front()
        {
            match &record.event {
                Event::Tick { now, .. } => {
                    self.requested_tick = None;
                    self.unreported_sleep = None;
                    self.send_to_program(Input::Tick { now: now.0 });
                }
                Event::ToolResult { output: Output { value, .. }, .. } => match value {
                    None => self.deliver_result(&record, None),
                    Some(Payload::Inline(value)) => {
                        self.deliver_result(&record, Some(Ok(value.to_string())));
                    }
                    Some(blob) => self.load_value(blob.clone(), record.clone()),
                },
                _ => {}
            }
        }
    }

    fn load_value(&mut self, payload: Payload, record: Arc<Record>) {
        let files = self.deps.files.clone();
        // This starts here, so that a paused test clock sees the work and does not skip ahead.
        let reading = tokio::task::spawn_blocking(move || files.read_value_json(&payload));
        self.value_loader = Some(self.send_when_ready(async move {
            let json = reading.await.unwrap_or_else(|panic| Err(io::Error::other(panic)));
            IsolateMsg::ValueLoaded(record, json)
        }));
    }

    /// `value` is the JSON of the result in `record`, or `None` if its call failed.
    fn deliver_result(&mut self, record: &Record, value: Option<io::Result<String>>) {
        let Event::ToolResult { call, output, .. } = &record.event else { return };
        let number = call.number().unwrap_or_default();
        let result = match value {
            Some(Ok(json)) => Ok(json),
            Some(Err(error)) => Err(format!("Its result was lost: {error}")),
            None => Err(output.text.clone()),
        };

        if let Some(PendingCall { label, input_json }) = self.in_flight.remove(call) {
            self.call_log.add_call(number, &label, &input_json, output, &result);
            self.send_to_program(Input::Settled { call: number, result, now: record.at.0 });
            return;
        }

        // The call was made before a crash, and its changes still stand.
        let label = self.recording.label(number);
        self.call_log.add_call(number, &label, "(see the journal)", output, &result);
        if self.ending.is_none() {
            self.fail_as_diverged(&format!("it did not make call {number} again"));
        }
    }

    fn set_tick_timer(&mut self, due: Timestamp) {
        let events = self.context.events.clone();
        let call = self.context.call;
        let clock = self.deps.clock;
        self.timer = Some(spawn_owned_task(self.myself.get_cell(), async move {
            deadline::sleep(due.since(clock.now())).await;
            events.send(CallEvent::Ticked { call, now: due.max(clock.now()) });
        }));
        self.unreported_sleep = Some(due);
    }

    /// Awaits `message` in a task, and sends it to this actor.
    fn send_when_ready(
        &self,
        message: impl Future<Output = IsolateMsg> + Send + 'static,
    ) -> AbortOnDropHandle<()> {
        let myself = self.myself.clone();
        spawn_owned_task(myself.get_cell(), async move { send_to(&myself, message.await) })
    }

    fn send_to_program(&mut self, input: Input) {
        if let Some(isolate) = &self.isolate {
            self.is_idle = false;
            isolate.send(input);
        }
    }

    fn fail_as_diverged(&mut self, how: &str) {
        tracing::warn!(parent: &self.context.span, "a Script's replay diverged");
        self.fail(format!(
            "The Script was being replayed after a crash, and diverged from its first run: {how}. \
             It was stopped, and nothing was done twice."
        ));
    }

    fn fail(&mut self, error: String) {
        self.end(ProgramOutcome { error: Some(error), ..ProgramOutcome::default() });
    }

    fn end(&mut self, ending: ProgramOutcome) {
        self.report_unawaited_calls(ending.error.as_deref().unwrap_or_default());
        self.ending = Some(ending);
        self.isolate = None;
        self.timer = None;
        self.permit = None;
    }

    /// Reports that the model is kept waiting only by calls that the program did not await.
    fn report_unawaited_calls(&self, cause: &str) {
        if self.in_flight.is_empty() {
            return;
        }
        let mut labels: Vec<_> = self.in_flight.values().map(|call| call.label.as_str()).collect();
        labels.sort_unstable();
        labels.truncate(MAX_UNAWAITED_LABELS);

        let cause = text::clip(cause, MAX_ERROR_CHARS);
        let remark = format!("{cause}\nStill running, and not awaited: {}", labels.join("; "));
        self.context.events.send(CallEvent::Lingering { call: self.context.call, remark });
    }
}

/// Carries the engine's events to the actor. Its drop is how a crash of the engine is noticed.
struct EngineLink(ActorRef<IsolateMsg>);

impl EngineLink {
    fn forward(&self, event: sandbox::Event) {
        send_to(&self.0, IsolateMsg::Program(event));
    }
}

impl Drop for EngineLink {
    fn drop(&mut self) {
        send_to(&self.0, IsolateMsg::EngineGone);
    }
}
