//! A runtime in a temporary folder, with a model that is a function.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tempfile::TempDir;
use troupe_core::journal::{Reader, SessionFiles, Store};
use troupe_core::{Block, Failure, Message, Stop, ToolCall, Transcript};
use troupe_providers::{Attempt, Conversation, Live, Model};

use crate::tools::{Access, Context, Done, Tool, ToolError};
use crate::*;

/// What the model does with one request.
#[derive(Clone)]
pub(super) enum Act {
    Reply(Reply),
    Fail(Failure),
    Panic,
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

fn reply(block: Block) -> Act {
    let usage = Usage { input_tokens: 90, output_tokens: 10, ..Usage::default() };
    Act::Reply(Reply { blocks: vec![block], stop: Stop::Finished, usage, cost_usd: Some(0.1) })
}

type Policy = dyn FnMut(&Transcript) -> Act + Send;

/// A model that asks a function what to do, and keeps what it was sent.
pub(super) struct Puppet {
    policy: Mutex<Box<Policy>>,
    pub(super) requests: Mutex<Vec<Vec<Message>>>,
}

impl Model for Puppet {
    fn converse(self: Arc<Self>, _: SessionFiles) -> Box<dyn Conversation> {
        Box::new(Strings(self))
    }
}

struct Strings(Arc<Puppet>);

impl Conversation for Strings {
    fn request(&mut self, transcript: &Transcript, _: Live) -> Attempt {
        self.0.requests.lock().unwrap().push(transcript.messages().to_vec());
        let act = self.0.policy.lock().unwrap()(transcript);
        async move {
            match act {
                Act::Reply(reply) => Ok(reply),
                Act::Fail(failure) => Err(failure),
                Act::Panic => panic!("the stream's own bug"),
            }
        }
        .boxed()
    }
}

/// A tool that does as its input says.
pub(super) struct Stunt;

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(super) struct StuntInput {
    panic: bool,
    /// It sleeps so long, and does not listen for an interrupt.
    seconds: u64,
    answer: String,
}

impl Tool for Stunt {
    type Input = StuntInput;
    type Value = String;
    const NAME: &'static str = "Stunt";
    const DESCRIPTION: &'static str = "Does as it is told.";
    const ACCESS: Access = Access::RunsCommands;

    async fn run(&self, input: StuntInput, _: Context) -> Result<Done<String>, ToolError> {
        assert!(!input.panic, "the tool's own bug");
        tokio::time::sleep(Duration::from_secs(input.seconds)).await;
        Ok(Done::new(input.answer, "done"))
    }
}

pub(super) struct Stage {
    pub(super) folder: TempDir,
    pub(super) puppet: Arc<Puppet>,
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
        let settings = ["model=test/puppet", "tool_mode=both", "auto=medium"].map(String::from);
        Self {
            folder: tempfile::tempdir().unwrap(),
            puppet: puppet.into(),
            settings: settings.into(),
        }
    }

    pub(super) fn options(&self) -> RuntimeOptions {
        let home = self.folder.path().join(".home");
        let config = Config::load(&home, &self.settings).unwrap();
        let mut options = RuntimeOptions::new(home, config, []).tool(Stunt);
        options.stand_in = Some(self.puppet.clone());
        options
    }

    pub(super) async fn open(&self, options: RuntimeOptions) -> (Runtime, SessionHandle) {
        let runtime = Runtime::start(options).await.unwrap();
        let session = runtime.open(SessionOptions::default().cwd(self.folder.path())).await;
        (runtime, session.unwrap())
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
