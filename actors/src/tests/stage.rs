//! A runtime in a temporary folder, with a model that is a function.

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
pub(super) enum Act {
    Reply(ModelResponse),
    /// It begins at once, and ends a second later.
    Slowly(ModelResponse),
    Fail(Failure),
    /// The stream panics.
    Panic,
    /// Nothing ever arrives.
    Silence,
    /// Signs of life arrive for ever.
    Drip,
    /// So many bytes of a call's input arrive, and then nothing.
    Unfinished(usize),
    /// The Session panics while it builds the request.
    CrashSession,
    /// It blocks its thread there, until the channel closes.
    Block(Arc<Mutex<mpsc::Receiver<()>>>),
}

pub(super) fn say(text: &str) -> Act {
    reply(Block::Text { text: text.into(), native: Map::new() })
}

pub(super) fn call(name: &str, input: Value) -> Act {
    let (name, arguments) = (name.into(), input.to_string());
    reply(Block::Call(ToolCall { name, arguments, ..ToolCall::default() }))
}

pub(super) fn script(source: &str) -> Act {
    call("Script", json!({"script": source}))
}

/// One response with all the blocks of `acts`.
pub(super) fn together(acts: impl IntoIterator<Item = Act>) -> Act {
    let Act::Reply(first) = say("") else { unreachable!() };
    let blocks = acts
        .into_iter()
        .flat_map(|act| if let Act::Reply(it) = act { it.blocks } else { Vec::new() });
    Act::Reply(ModelResponse::new(blocks).with_usage(first.usage).with_default_cost(first.cost_usd))
}

/// A session's first prompt, and how many responses it has had.
pub(super) fn cue(transcript: &Transcript) -> (&str, u32) {
    let Message::User(first) = &transcript.messages()[0] else { unreachable!() };
    (first.texts.last().unwrap(), transcript.turns())
}

pub(super) fn stop_reason(result: &RunResult) -> Option<StopReason> {
    if let Outcome::Stopped { reason, .. } = result.outcome { Some(reason) } else { None }
}

fn reply(block: Block) -> Act {
    let usage = Usage { input_tokens: 90, output_tokens: 10, ..Usage::default() };
    Act::Reply(ModelResponse::new([block]).with_usage(usage).with_default_cost(Some(0.1)))
}

type Policy = dyn FnMut(&Transcript) -> Act + Send;

/// A model that asks a function what to do, and keeps what it was sent.
pub(super) struct Puppet {
    policy: Mutex<Box<Policy>>,
    pub(super) requests: Mutex<Vec<Sent>>,
}

#[derive(Clone)]
pub(super) struct Sent {
    pub(super) messages: Vec<Message>,
    pub(super) aside: Option<SummaryRequest>,
    pub(super) output_limit: Option<u64>,
    pub(super) at: Instant,
    /// How long its session's journal was by then.
    pub(super) journal_bytes: u64,
}

impl Model for Puppet {
    fn start_conversation(self: Arc<Self>, files: SessionFiles) -> Box<dyn Conversation> {
        Box::new(Strings(self, files))
    }
}

struct Strings(Arc<Puppet>, SessionFiles);

impl Conversation for Strings {
    fn request(&mut self, transcript: &Transcript, live: DeltaSink) -> AttemptFuture {
        self.0.requests.lock().unwrap().push(Sent {
            messages: transcript.messages().to_vec(),
            aside: transcript.summary_request(),
            output_limit: transcript.output_limit(),
            at: Instant::now(),
            journal_bytes: self.1.journal_info().unwrap().end,
        });
        let act = self.0.policy.lock().unwrap()(transcript);
        match &act {
            Act::CrashSession => crash("the session's own bug"),
            Act::Block(held) => held.lock().unwrap().recv().unwrap_or_default(),
            _ => {}
        }
        async move {
            match act {
                Act::Reply(reply) => Ok(reply),
                Act::Slowly(reply) => {
                    live(Delta::Began);
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    Ok(reply)
                }
                Act::Fail(failure) => Err(failure),
                Act::Panic | Act::CrashSession => crash("the stream's own bug"),
                Act::Silence | Act::Block(_) => std::future::pending().await,
                Act::Unfinished(bytes) => {
                    live(Delta::CallInput(bytes));
                    std::future::pending().await
                }
                Act::Drip => loop {
                    tokio::time::sleep(Duration::from_secs(60)).await;
                    live(Delta::Bytes);
                },
            }
        }
        .boxed()
    }
}

/// Panics without the noise.
pub(super) fn crash(why: &'static str) -> ! {
    std::panic::resume_unwind(Box::new(why))
}

/// A tool that does as its input says, and lists the effects that it has had.
#[derive(Clone, Default)]
pub(super) struct Stunt(pub(super) Arc<Mutex<Vec<String>>>);

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(super) struct StuntInput {
    effect: String,
    panic: bool,
    /// It sleeps so long, and does not listen for an interrupt.
    seconds: f64,
}

impl Tool for Stunt {
    type Input = StuntInput;
    type Value = String;
    const NAME: &'static str = "Stunt";
    const DESCRIPTION: &'static str = "Does as it is told.";
    const ACCESS: Access = Access::RunsCommands;

    async fn run(&self, input: StuntInput, _: Context) -> Result<ToolOutput<String>, ToolError> {
        self.0.lock().unwrap().push(input.effect.clone());
        if input.panic {
            crash("the tool's own bug");
        }
        tokio::time::sleep(Duration::from_secs_f64(input.seconds)).await;
        Ok(ToolOutput::new(input.effect, "done"))
    }
}

/// The default engine, but each input is dealt with before `send` returns. Otherwise a paused clock would leap
/// ahead while the engine's thread was busy.
struct Lockstep(ThreadEngine);

struct InStep(Box<dyn Isolate>, mpsc::Receiver<()>);

impl Engine for Lockstep {
    fn start(&self, program: Program, mut events: EventSink) -> std::io::Result<Box<dyn Isolate>> {
        let (done, dealt_with) = mpsc::channel();
        let watched = move |event| {
            let is_idle = event == troupe_sandbox::Event::Idle;
            events(event);
            let _ = is_idle.then(|| done.send(()));
        };
        let isolate = self.0.start(program, Box::new(watched))?;
        let _ = dealt_with.recv();
        Ok(Box::new(InStep(isolate, dealt_with)))
    }
}

impl Isolate for InStep {
    fn send(&self, input: Input) {
        self.0.send(input);
        let _ = self.1.recv();
    }

    fn halt(&self) {
        self.0.halt();
        let _ = self.1.recv();
    }
}

pub(super) struct Stage {
    pub(super) folder: TempDir,
    pub(super) puppet: Arc<Puppet>,
    pub(super) stunt: Stunt,
    pub(super) settings: Vec<String>,
}

impl Stage {
    /// The model does each of `acts` in turn, then says "done".
    pub(super) fn new(acts: impl IntoIterator<Item = Act>) -> Self {
        let mut acts = Vec::from_iter(acts).into_iter();
        Self::with_policy(move |_| acts.next().unwrap_or_else(|| say("done")))
    }

    pub(super) fn with_policy(policy: impl FnMut(&Transcript) -> Act + Send + 'static) -> Self {
        let puppet = Puppet { policy: Mutex::new(Box::new(policy)), requests: Mutex::default() };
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
            puppet: puppet.into(),
            stunt: Stunt::default(),
            settings: settings.into(),
        }
    }

    pub(super) fn set(mut self, setting: &str) -> Self {
        self.settings.push(setting.into());
        self
    }

    pub(super) fn requests(&self) -> Vec<Sent> {
        self.puppet.requests.lock().unwrap().clone()
    }

    /// The messages of the latest request, to search in.
    pub(super) fn last_request(&self) -> String {
        format!("{:?}", self.requests().last().unwrap().messages)
    }

    /// The supervisor's nudges and wakes, with how many responses came before each.
    pub(super) fn causes(&self) -> Vec<(usize, NudgeCause)> {
        let mut turns = 0;
        let cause = |record: Record| {
            turns += usize::from(matches!(record.event, Event::Response(_)));
            if let Event::Note(note) = record.event { Some((turns, note.cause?)) } else { None }
        };
        self.records().into_iter().filter_map(cause).collect()
    }

    pub(super) fn options(&self) -> RuntimeOptions {
        let home = self.folder.path().join(".home");
        let config = Config::load(&home, &self.settings).unwrap();
        let threads =
            ThreadEngine::new(EngineKind::default(), config.limits.script_memory.as_u64() as usize);
        let mut options = RuntimeOptions::new(home, config, []).tool(self.stunt.clone());
        options.engine.test_engine = Some(Arc::new(Lockstep(threads)));
        options.test_model = Some(self.puppet.clone());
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

    /// Runs so many tasks at once, each with its number for a prompt.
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
