//! `scripted/FILE`: a model that says what a file tells it to. It tests a set-up, never a model.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use troupe_core::{Block, Failure, FailureKind, Message, Reply, Transcript, text};
use troupe_journal::{SessionFiles, disk};

use crate::{Attempt, Conversation, Delta, Live, Model, ProviderError};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Scripted {
    #[serde(default, rename = "turn")]
    turns: Vec<Turn>,
    #[serde(default, rename = "session")]
    sessions: Vec<Session>,
    /// The answer to every request for a summary.
    #[serde(default)]
    summary: String,
}

/// Other turns, for the sessions whose first prompt holds some text.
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
    /// The run fails unless the request's new part holds this.
    expect: String,
    text: String,
    script: Option<String>,
    calls: Vec<Call>,
    #[serde(with = "humantime_serde")]
    delay: Duration,
    /// How many attempts go silent before one answers.
    stalls: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    tool: String,
    #[serde(default)]
    input: Map<String, Value>,
}

impl Scripted {
    pub(crate) fn load(path: &Path) -> Result<Self, ProviderError> {
        let fail = |problem| ProviderError::Script { path: path.to_owned(), problem };
        let bytes = disk::read(path).map_err(|error| fail(error.to_string()))?;
        troupe_config::parse_toml(&text::decode(&bytes)).map_err(|it| fail(it.to_string()))
    }

    /// The turn is chosen by the session's length, so a resumed session goes on where it was.
    fn answer(&self, transcript: &Transcript) -> Result<(&Turn, Reply), Failure> {
        let number = transcript.turns() as usize + 1;
        let fail = |problem| Failure::new(FailureKind::Permanent, problem);
        let prompt = first_prompt(transcript).unwrap_or_default();
        let session = self.sessions.iter().find(|session| prompt.contains(&session.prompt));
        let turn = session
            .map_or(&self.turns, |session| &session.turns)
            .get(number - 1)
            .ok_or_else(|| {
                fail(format!("the scripted model has no turn {number}; add a [[turn]] to its file"))
            })?;
        let heard = heard(transcript);
        if !heard.contains(&turn.expect) {
            let (expected, heard) = (&turn.expect, text::clip(&heard, 1000));
            return Err(fail(format!("scripted turn {number} expected `{expected}` in:\n{heard}")));
        }
        let script = turn.script.iter().map(|script| ("Script", json!({"script": script})));
        let calls = turn.calls.iter().map(|call| (call.tool.as_str(), call.input.clone().into()));
        let calls = script.chain(calls).map(|(name, input)| Block::call(name, &input));
        Ok((turn, reply(&turn.text, calls)))
    }
}

fn reply(text: &str, calls: impl IntoIterator<Item = Block>) -> Reply {
    Reply::new([Block::text(text)].into_iter().chain(calls)).priced(Some(0.0))
}

/// A prompt comes after the notes of its request.
fn first_prompt(transcript: &Transcript) -> Option<&str> {
    match transcript.messages().first()? {
        Message::User(turn) => {
            turn.texts.iter().find(|it| !it.starts_with("<runtime>")).map(AsRef::as_ref)
        }
        Message::Assistant { .. } => None,
    }
}

/// All that was said since the last response.
fn heard(transcript: &Transcript) -> String {
    let turns = transcript.messages().iter().rev().map_while(|message| match message {
        Message::User(turn) => Some(turn),
        Message::Assistant { .. } => None,
    });
    let texts = turns.flat_map(|turn| turn.results.iter().map(|it| &it.text).chain(&turn.texts));
    texts.map(String::as_str).collect::<Vec<_>>().join("\n")
}

impl Model for Scripted {
    fn converse(self: Arc<Self>, _: SessionFiles) -> Box<dyn Conversation> {
        Box::new(Recital { script: self, stalled: 0 })
    }
}

struct Recital {
    script: Arc<Scripted>,
    stalled: u32,
}

impl Conversation for Recital {
    fn request(&mut self, transcript: &Transcript, live: Live) -> Attempt {
        if transcript.aside().is_some() {
            return std::future::ready(Ok(reply(&self.script.summary, []))).boxed();
        }
        let (turn, reply) = match self.script.answer(transcript) {
            Ok(answer) => answer,
            Err(failure) => return std::future::ready(Err(failure)).boxed(),
        };
        live(Delta::Began);
        if self.stalled < turn.stalls {
            self.stalled += 1;
            return std::future::pending().boxed();
        }
        self.stalled = 0;
        let delay = turn.delay;
        async move {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            live(Delta::Text(reply.text()));
            Ok(reply)
        }
        .boxed()
    }
}
