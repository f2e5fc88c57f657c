//! `scripted/FILE`: a model whose responses come from a TOML file, for testing a set-up.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use troupe_core::{Block, Failure, FailureKind, Message, ModelResponse, Transcript, text};
use troupe_journal::{SessionFiles, disk};

use crate::{AttemptFuture, Conversation, Delta, DeltaSink, Model, ProviderError};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ScriptedModel {
    #[serde(default, rename = "turn")]
    turns: Vec<Turn>,
    #[serde(default, rename = "session")]
    sessions: Vec<Session>,
    /// The answer to every request for a summary.
    #[serde(default)]
    summary: String,
}

/// Alternative turns, for sessions whose first prompt contains `prompt`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Session {
    prompt: String,
    #[serde(rename = "turn")]
    turns: Vec<Turn>,
}

/// One response.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Turn {
    /// The run fails unless the request's new input contains this text.
    expect: String,
    text: String,
    script: Option<String>,
    calls: Vec<Call>,
    #[serde(with = "humantime_serde")]
    delay: Duration,
    /// How many attempts stall before one responds.
    stalls: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    tool: String,
    #[serde(default)]
    input: Map<String, Value>,
}

impl ScriptedModel {
    pub(crate) fn load(path: &Path) -> Result<Self, ProviderError> {
        let fail = |problem| ProviderError::InvalidScript { path: path.to_owned(), problem };
        let bytes = disk::read(path).map_err(|error| fail(error.to_string()))?;
        troupe_config::parse_toml(&text::decode(&bytes)).map_err(|error| fail(error.to_string()))
    }

    /// Chooses the turn by the session's length, so that a resumed session continues where it was.
    fn next_turn(&self, transcript: &Transcript) -> Result<&Turn, String> {
        let prompt = first_prompt(transcript).unwrap_or_default();
        let turns = match self.sessions.iter().find(|session| prompt.contains(&session.prompt)) {
            Some(session) => &session.turns,
            None => &self.turns,
        };
        let number = transcript.turns() as usize + 1;
        let Some(turn) = turns.get(number - 1) else {
            return Err(format!(
                "the scripted model has no turn {number}; add a [[turn]] to its file"
            ));
        };

        let input = new_input(transcript);
        if !input.contains(&turn.expect) {
            let input = text::clip(&input, 1000);
            return Err(format!("scripted turn {number} expected `{}` in:\n{input}", turn.expect));
        }
        Ok(turn)
    }
}

impl Turn {
    fn to_reply(&self) -> ModelResponse {
        let mut calls = Vec::new();
        if let Some(script) = &self.script {
            calls.push(Block::call("Script", &json!({"script": script})));
        }
        for call in &self.calls {
            calls.push(Block::call(call.tool.as_str(), &call.input.clone().into()));
        }
        reply(&self.text, calls)
    }
}

fn reply(text: &str, calls: impl IntoIterator<Item = Block>) -> ModelResponse {
    ModelResponse::new([Block::text(text)].into_iter().chain(calls)).with_default_cost(Some(0.0))
}

/// The user's first prompt, which follows the runtime's notes in the first turn.
fn first_prompt(transcript: &Transcript) -> Option<&str> {
    match transcript.messages().first()? {
        Message::User(turn) => {
            turn.texts.iter().find(|text| !text.starts_with("<runtime>")).map(AsRef::as_ref)
        }
        Message::Assistant { .. } => None,
    }
}

/// The tool results and user text since the last response.
fn new_input(transcript: &Transcript) -> String {
    let turns = transcript.messages().iter().rev().map_while(|message| match message {
        Message::User(turn) => Some(turn),
        Message::Assistant { .. } => None,
    });
    let texts =
        turns.flat_map(|turn| turn.results.iter().map(|result| &result.text).chain(&turn.texts));
    texts.map(String::as_str).collect::<Vec<_>>().join("\n")
}

impl Model for ScriptedModel {
    fn start_conversation(self: Arc<Self>, _: SessionFiles) -> Box<dyn Conversation> {
        Box::new(ScriptedConversation { script: self, stalled_attempts: 0 })
    }
}

struct ScriptedConversation {
    script: Arc<ScriptedModel>,
    stalled_attempts: u32,
}

impl Conversation for ScriptedConversation {
    fn request(&mut self, transcript: &Transcript, on_delta: DeltaSink) -> AttemptFuture {
        if transcript.summary_request().is_some() {
            return std::future::ready(Ok(reply(&self.script.summary, []))).boxed();
        }
        let turn = match self.script.next_turn(transcript) {
            Ok(turn) => turn,
            Err(message) => {
                let failure = Failure::new(FailureKind::Permanent, message);
                return std::future::ready(Err(failure)).boxed();
            }
        };
        let reply = turn.to_reply();

        on_delta(Delta::Began);
        if self.stalled_attempts < turn.stalls {
            self.stalled_attempts += 1;
            return std::future::pending().boxed();
        }
        self.stalled_attempts = 0;
        let delay = turn.delay;
        async move {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            on_delta(Delta::Text(reply.text()));
            Ok(reply)
        }
        .boxed()
    }
}
