//! The test harness: a runtime in a temporary folder, with a fake model and a fake tool.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use futures_util::FutureExt;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tempfile::TempDir;
use tokio::time::Instant;
use troupe_core::{Block, Failure, Message, SummaryRequest, ToolCall, Transcript};
use troupe_journal::{Reader, SessionFiles, Store};
use troupe_providers::{AttemptFuture, Conversation, Delta, DeltaSink, Model};
use troupe_sandbox::{Engine, EngineKind, EventSink, Input, Isolate, Program, ThreadEngine};

use crate::fleet::{FleetPlan, FleetResult, FleetTask};
use crate::tools::{Access, Context, Tool, ToolError, ToolOutput};
use crate::*;

/// What the model does with one request.
#[derive(Clone)]
pub(super) enum ModelAction {
    Reply(ModelResponse),
    /// The response begins at once, and ends a second later.
    SlowReply(ModelResponse),
    Fail(Failure),
    /// The stream panics.
    Panic,
    /// Nothing ever arrives.
    Silence,
    /// Bytes keep arriving, but the response never ends.
    EndlessStream,
    /// This many bytes of a call's input arrive, and then nothing more.
    Unfinished(usize),
    /// The TurnLoop panics while it builds the request.
    PanicInTurnLoop,
    /// The TurnLoop blocks its thread while it builds the request, until the channel closes.
    BlockThread(Arc<Mutex<mpsc::Receiver<()>>>),
}

pub(super) fn say(text: &str) -> ModelAction {
    reply(vec![Block::Text { text: text.into(), native: Map::new() }])
}

pub(super) fn call(name: &str, input: Value) -> ModelAction {
    let arguments = input.to_string();
    reply(vec![Block::Call(ToolCall { name: name.into(), arguments, ..ToolCall::default() })])
}

pub(super) fn script(source: &str) -> ModelAction {
    call("Script", json!({"script": source}))
}

/// Builds one response from the blocks of all the replies in `actions`.
pub(super) fn combine(actions: impl IntoIterator<Item = ModelAction>) -> ModelAction {
    let mut blocks = Vec::new();
    for action in actions {
        if let ModelAction::Reply(response) = action {
            blocks.extend(response.blocks);
        }
    }
    reply(blocks)
}

/// A session's first prompt, and how many responses it has had.
pub(super) fn prompt_and_turn(transcript: &Transcript) -> (&str, u32) {
    let Message::User(first) = &transcript.messages()[0] else { unreachable!() };
    (first.texts.last().unwrap(), transcript.turns())
}

pub(super) fn stop_reason(result: &RunResult) -> Option<StopReason> {
    if let Outcome::Stopped { reason, .. } = result.outcome { Some(reason) } else { None }
}

fn reply(blocks: Vec<Block>) -> ModelAction {
    let usage = Usage { input_tokens: 90, output_tokens: 10, ..Usage::default() };
    ModelAction::Reply(ModelResponse::new(blocks).with_usage(usage).with_default_cost(Some(0.1)))
}

type Policy = dyn FnMut(&Transcript) -> ModelAction + Send;

/// A model that asks a function what to do, and records every request.
pub(super) struct FakeModel {
    policy: Mutex<Box<Policy>>,
    pub(super) requests: Mutex<Vec<SentRequest>>,
}

#[derive(Clone)]
pub(super) struct SentRequest {
    pub(super) messages: Vec<Message>,
    pub(super) summary_request: Option<SummaryRequest>,
    pub(super) output_limit: Option<u64>,
    pub(super) at: Instant,
    /// The length of the session's journal when the request was sent.
    pub(super) journal_bytes: u64,
}

impl Model for FakeModel {
    fn start_conversation(self: Arc<Self>, files: SessionFiles) -> Box<dyn Conversation> {
        Box::new(FakeConversation { model: self, files })
    }
}

struct FakeConversation {
    model: Arc<FakeModel>,
    files: SessionFiles,
}

impl Conversation for FakeConversation {
    fn request(&mut self, transcript: &Transcript, on_delta: DeltaSink) -> AttemptFuture {
        self.model.requests.lock().unwrap().push(SentRequest {
            messages: transcript.messages().to_vec(),
            summary_request: transcript.summary_request(),
            output_limit: transcript.output_limit(),
            at: Instant::now(),
            journal_bytes: self.files.journal_info().unwrap().end,
        });
        let action = self.model.policy.lock().unwrap()(transcript);
        match &action {
            ModelAction::PanicInTurnLoop => panic_silently("the session's own bug"),
            ModelAction::BlockThread(release) => release.lock().unwrap().recv().unwrap_or_default(),
            _ => {}
        }
        async move {
            match action {
                ModelAction::Reply(reply) => Ok(reply),
                ModelAction::SlowReply(reply) => {
                    on_delta(Delta::Began);
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    Ok(reply)
                }
                ModelAction::Fail(failure) => Err(failure),
                ModelAction::Panic | ModelAction::PanicInTurnLoop => {
                    panic_silently("the stream's own bug")
                }
                ModelAction::Silence | ModelAction::BlockThread(_) => std::future::pending().await,
                ModelAction::Unfinished(bytes) => {
                    on_delta(Delta::CallInput(bytes));
                    std::future::pending().await
                }
                ModelAction::EndlessStream => loop {
                    tokio::time::sleep(Duration::from_secs(60)).await;
                    on_delta(Delta::Bytes);
                },
            }
        }
        .boxed()
    }
}

/// Panics without printing a message or a backtrace.
pub(super) fn panic_silently(message: &'static str) -> ! {
    std::panic::resume_unwind(Box::new(message))
}

/// A tool, called `Stunt`, that records a named side effect and then sleeps or panics on request.
#[derive(Clone, Default)]
pub(super) struct EffectTool {
    effects: Arc<Mutex<Vec<String>>>,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(super) struct EffectInput {
    effect: String,
    panic: bool,
    /// It sleeps so long, and does not listen for an interrupt.
    seconds: f64,
}

impl Tool for EffectTool {
    type Input = EffectInput;
    type Value = String;
    const NAME: &'static str = "Stunt";
    const DESCRIPTION: &'static str = "Does as it is told.";
    const ACCESS: Access = Access::RunsCommands;

    async fn run(&self, input: EffectInput, _: Context) -> Result<ToolOutput<String>, ToolError> {
        self.effects.lock().unwrap().push(input.effect.clone());
        if input.panic {
            panic_silently("the tool's own bug");
        }
        tokio::time::sleep(Duration::from_secs_f64(input.seconds)).await;
        Ok(ToolOutput::new(input.effect, "done"))
    }
}

/// The default engine, except that each input is handled before `send` returns. Otherwise a paused
/// clock would jump ahead while the engine's thread was busy.
struct SynchronousEngine(ThreadEngine);

struct SynchronousIsolate {
    isolate: Box<dyn Isolate>,
    idle_receiver: mpsc::Receiver<()>,
}

impl Engine for SynchronousEngine {
    fn start(&self, program: Program, mut events: EventSink) -> std::io::Result<Box<dyn Isolate>> {
        let (idle_sender, idle_receiver) = mpsc::channel();
        let forward_event = move |event| {
            let is_idle = event == troupe_sandbox::Event::Idle;
            events(event);
            if is_idle {
                let _ = idle_sender.send(());
            }
        };
        let isolate = self.0.start(program, Box::new(forward_event))?;
        let _ = idle_receiver.recv();
        Ok(Box::new(SynchronousIsolate { isolate, idle_receiver }))
    }
}

impl Isolate for SynchronousIsolate {
    fn send(&self, input: Input) {
        self.isolate.send(input);
        let _ = self.idle_receiver.recv();
    }

    fn halt(&self) {
        self.isolate.halt();
        let _ = self.idle_receiver.recv();
    }
}

pub(super) struct Harness {
    pub(super) folder: TempDir,
    pub(super) model: Arc<FakeModel>,
    pub(super) effect_tool: EffectTool,
    pub(super) settings: Vec<String>,
}

impl Harness {
    /// The model does each of `actions` in turn, then says "done".
    pub(super) fn new(actions: impl IntoIterator<Item = ModelAction>) -> Self {
        let mut actions = Vec::from_iter(actions).into_iter();
        Self::with_policy(move |_| actions.next().unwrap_or_else(|| say("done")))
    }

    /// The model asks `policy` what to do with each request.
    pub(super) fn with_policy(
        policy: impl FnMut(&Transcript) -> ModelAction + Send + 'static,
    ) -> Self {
        let model = FakeModel { policy: Mutex::new(Box::new(policy)), requests: Mutex::default() };
        // On a machine that cannot confine, commands would be refused.
        let mode = if troupe_tools::SandboxSelfTest::unavailable_reason().is_some() {
            "confinement.mode=off"
        } else {
            "confinement.mode=on"
        };
        // While the test's clock is paused, any wait for git would time out at once.
        let snapshots = "limits.snapshot_size=0";
        let settings = ["model=test/puppet", "tool_mode=both", "auto=medium", mode, snapshots]
            .map(String::from);
        Self {
            folder: tempfile::tempdir().unwrap(),
            model: model.into(),
            effect_tool: EffectTool::default(),
            settings: settings.into(),
        }
    }

    pub(super) fn with_setting(mut self, setting: &str) -> Self {
        self.settings.push(setting.into());
        self
    }

    pub(super) fn requests(&self) -> Vec<SentRequest> {
        self.model.requests.lock().unwrap().clone()
    }

    /// The side effects that the fake tool has had, in order.
    pub(super) fn effects(&self) -> Vec<String> {
        self.effect_tool.effects.lock().unwrap().clone()
    }

    /// The messages of the latest request, as text that a test can search.
    pub(super) fn last_request(&self) -> String {
        format!("{:?}", self.requests().last().unwrap().messages)
    }

    /// The cause of each nudge or wake, with the number of responses that came before it.
    pub(super) fn nudge_causes(&self) -> Vec<(usize, NudgeCause)> {
        let mut turns = 0;
        let mut causes = Vec::new();
        for record in self.records() {
            match record.event {
                Event::Response(_) => turns += 1,
                Event::Note(note) => causes.extend(note.cause.map(|cause| (turns, cause))),
                _ => {}
            }
        }
        causes
    }

    pub(super) fn options(&self) -> RuntimeOptions {
        let home = self.folder.path().join(".home");
        let config = Config::load(&home, &self.settings).unwrap();
        let threads =
            ThreadEngine::new(EngineKind::default(), config.limits.script_memory.as_u64() as usize);
        let mut options = RuntimeOptions::new(home, config, []).tool(self.effect_tool.clone());
        options.engine.test_engine = Some(Arc::new(SynchronousEngine(threads)));
        options.test_model = Some(self.model.clone());
        options
    }

    pub(super) async fn open(&self, options: RuntimeOptions) -> (Runtime, SessionHandle) {
        let runtime = Runtime::start(options).await.unwrap();
        let session = runtime.open(SessionOptions::default().cwd(self.folder.path())).await;
        (runtime, session.unwrap())
    }

    /// Opens the latest session in a new runtime, as another process would.
    pub(super) async fn reopen(&self, options: SessionOptions) -> (Runtime, SessionHandle) {
        let runtime = Runtime::start(self.options()).await.unwrap();
        let session = runtime.open(options.cwd(self.folder.path()).resume(Resume::Latest)).await;
        (runtime, session.unwrap())
    }

    /// Runs this many tasks at once. Each task's prompt is its number.
    pub(super) async fn run_fleet(&self, tasks: usize, budget: Budget) -> FleetResult {
        let task = |number: usize| FleetTask::new(number.to_string(), number.to_string());
        self.run_tasks((0..tasks).map(task), tasks, budget).await
    }

    pub(super) async fn run_tasks(
        &self,
        tasks: impl IntoIterator<Item = FleetTask>,
        concurrency: usize,
        budget: Budget,
    ) -> FleetResult {
        let mut plan = FleetPlan::new(tasks);
        plan.cwd = Some(self.folder.path().into());
        plan.concurrency = concurrency.try_into().ok();
        plan.budget = budget;
        let runtime = Runtime::start(self.options()).await.unwrap();
        runtime.start_fleet(plan, Default::default()).await.unwrap().wait().await.unwrap()
    }

    pub(super) async fn run(&self) -> RunResult {
        let (_runtime, session) = self.open(self.options()).await;
        session.run("go").await.unwrap()
    }

    pub(super) fn records(&self) -> Vec<Record> {
        let files = Store::new(&self.folder.path().join(".home")).all().unwrap().remove(0);
        Reader::open(&files).unwrap().map(Result::unwrap).collect()
    }

    /// The results of the model's own calls.
    pub(super) fn results(&self) -> Vec<Output> {
        let result = |record: Record| match record.event {
            Event::ToolResult { call, output, .. } if call.parent().is_none() => Some(output),
            _ => None,
        };
        self.records().into_iter().filter_map(result).collect()
    }
}
