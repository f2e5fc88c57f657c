//! The methods of a session: the library's messages, and what can be done with a stored one.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use troupe_actors::journal::Restore;
use troupe_actors::view::ViewChange;
use troupe_actors::{
    Autonomy, CallId, Cursor, Decision, Digest, JobId, ModelName, Record, RunResult, Schema,
    SessionId, SessionOptions, ToolMode,
};

use super::{Cause, Fault, Servers};

/// Params whose first field names a session.
macro_rules! of_a_session {
    ($($(#[$meta:meta])* $name:ident { $($fields:tt)* })*) => {
        super::params! {
            $($(#[$meta])* pub struct $name {
                /// The session's whole id.
                pub session_id: SessionId,
                $($fields)*
            })*
        }
    };
}

of_a_session! {
    /// Opens a copy of a session, on the same terms.
    SessionFork {}

    /// Begins a run, and answers when it ends. The run goes on if the client leaves.
    SessionPrompt {
        /// What the agent is told.
        pub prompt: Prompt,
    }

    /// Goes on with a run that was interrupted, stopped or cut short by a crash.
    SessionFinish {}

    /// Replaces the history by a summary.
    SessionCompact {}

    /// Waits until no run is under way, whoever began it. Gives the last result that this
    /// daemon has had of the session, or null.
    SessionWait {}

    /// Adds to the run under way, in any agent of the tree. Answers once that is in the journal.
    SessionSteer {
        /// What the agent is told.
        pub prompt: Prompt,
    }

    /// Stops the run and all its work, in any agent of the tree. The session can go on later.
    SessionInterrupt {}

    /// Answers an `approval_asked`.
    SessionApprove {
        /// The `seq` of its record.
        pub approval: u64,
        /// What is to become of the call.
        pub decision: Decision,
    }

    /// Answers a `question_asked`.
    SessionRespond {
        /// The `seq` of its record.
        pub question: u64,
        /// The user's words, or null if they would rather not say.
        pub answer: Option<String>,
    }

    /// Changes what a session may do, even during a run. Gives the level that the policy allows.
    SessionSetAuto {
        /// The level.
        pub auto: Autonomy,
    }

    /// Changes who answers, between runs.
    SessionSetModel {
        /// The model.
        pub model: ModelName,
    }

    /// Stops one background job.
    SessionStopJob {
        /// The job.
        pub job: JobId,
    }

    /// Tells how any agent of the tree stands.
    SessionStatus {}

    /// Describes any agent of the tree, with its live sub-agents.
    SessionInspect {}

    /// Follows any agent of the tree until it stops, and keeps it in memory. Of a session that is not
    /// open, this gives the records that it has, and ends.
    SessionSubscribe {
        /// Where to start.
        pub cursor: Cursor,
        /// Whether each `files_planned` is followed by a `diff`.
        #[serde(default)]
        pub diffs: bool,
        /// Whether each record comes with the `changes` that it makes to the session's calls, jobs,
        /// approvals, questions and notices. They are the same wherever the subscription starts.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub view: bool,
    }

    /// Takes a session out of memory now, as being idle would, and settles its worktree. Gives null,
    /// and does nothing, if it is running or followed. Only a daemon brings it back on demand.
    SessionRelease {}

    /// Interrupts any run, settles any worktree, and closes the session for every client.
    SessionStop {}

    /// Describes a session, open or not.
    SessionSummary {}

    /// Lists the prompts that a session can be rewound to.
    SessionPrompts {}

    /// Gives a file's version, an image or a large value, in Base64.
    SessionBlob {
        /// As a record names it.
        pub digest: Digest,
    }

    /// Takes a session back to just before one of its prompts. It may be open, but not running.
    SessionRewind {
        /// The prompt's place in `session.prompts`, from 1; the last unless set.
        pub number: Option<usize>,
        /// What becomes of the files.
        pub restore: Restore,
    }

    /// Puts files back as they were before the latest rewind that restored any.
    SessionUndoRewind {
        /// Whether to do so even if they have changed since.
        #[serde(default)]
        pub force: bool,
    }

    /// Gives all that a session has changed, as a patch. Bytes that are not UTF-8 become U+FFFD.
    SessionDiff {}

    /// Deletes a session that is not running, for good.
    SessionRemove {}
}

super::params! {
    /// Creates a session, or takes up a stored one. A run under way keeps its terms, and each of this
    /// client's prompts gets these terms and its context, whoever else opens the session.
    #[derive(Default)]
    #[serde(default)]
    pub struct SessionOpen {
        /// Its terms.
        pub options: SessionOptions,
        /// More MCP servers for it.
        pub servers: Servers,
    }

    /// Waits for a subscription's next updates. Nothing is sent unasked, so a client sets its own
    /// pace, and one that falls behind is served from the journal.
    pub struct SessionNext {
        /// Its number.
        pub subscription: u64,
    }

    /// Lists stored sessions, the latest first.
    #[derive(Default)]
    #[serde(default)]
    pub struct SessionList {
        /// Only those that began in this folder.
        pub cwd: Option<PathBuf>,
        /// How many; 200 unless set.
        pub limit: Option<usize>,
        /// Also sub-agents and fleets' tasks.
        pub all: bool,
    }

    /// What to tell an agent.
    #[derive(Default)]
    pub struct Prompt {
        /// The words.
        pub text: String,
        /// A JSON Schema that the answer must fit.
        pub schema: Option<Value>,
        /// Makes it safe to send again: a session takes one prompt for each key.
        pub key: Option<String>,
        /// What goes with the words.
        #[serde(default)]
        pub attachments: Vec<Attachment>,
    }

    /// An image or a skill.
    #[serde(rename_all = "snake_case")]
    pub enum Attachment {
        /// A PNG, JPEG, GIF or WebP file in Base64.
        Image(String),
        /// The path of one, on the daemon's machine.
        ImageFile(PathBuf),
        /// The name of one of the session's skills.
        Skill(String),
    }
}

impl<T: Into<String>> From<T> for Prompt {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

super::results! {
    /// A session that is open.
    pub struct Opened {
        /// Its id.
        pub session_id: SessionId,
        /// The model that it was opened with.
        pub model: ModelName,
        /// How that calls tools.
        pub tool_mode: ToolMode,
        /// Whether the router chooses its model.
        pub is_routed: bool,
        /// The folder that it works in.
        pub cwd: PathBuf,
        /// What it may do.
        pub auto: Autonomy,
        /// Whether a run is under way, which `session.wait` waits for.
        pub is_running: bool,
        /// The skills that a prompt can call on.
        pub skills: Vec<Skill>,
        /// What the user should know of its opening.
        pub warnings: Vec<String>,
    }

    /// Instructions for one kind of task.
    pub struct Skill {
        /// What it is called.
        pub name: String,
        /// When to use it.
        pub description: String,
    }

    /// How a run ended.
    pub struct Ran {
        /// As the library has it.
        #[serde(flatten)]
        pub result: RunResult,
        /// A subscription has had all of the run once it has had the record with this `seq`.
        pub seq: u64,
    }

    /// A prompt that counts.
    pub struct PastPrompt {
        /// Its record.
        pub seq: u64,
        /// Its words.
        pub text: String,
    }

    /// News from a session, as `stream-json` prints it. Later releases may add types.
    #[serde(tag = "type")]
    pub enum Update {
        /// More text of the response under way. It is void if that attempt fails, and a slow follower
        /// may miss some; the record of the response has it all.
        #[serde(rename = "text_delta")]
        Text {
            /// The piece.
            text: Arc<str>,
        },
        /// The same for its reasoning.
        #[serde(rename = "reasoning_delta")]
        Reasoning {
            /// The piece.
            text: Arc<str>,
        },
        /// What the `files_planned` before it changes, if the call succeeds.
        #[serde(rename = "diff")]
        Diff {
            /// The call.
            call: CallId,
            /// A unified diff, with paths from the session's folder.
            diff: String,
        },
        /// A line of the journal.
        #[serde(untagged)]
        RecordWithChanges(RecordUpdate),
        /// A line of the journal without `changes`. A subscription without `view` gets no other kind.
        #[serde(untagged)]
        #[schemars(skip)]
        Record(Arc<Record>),
    }
}

/// A line of the journal, and what it changes in the session's view.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordUpdate {
    /// The line.
    #[serde(flatten)]
    pub record: Arc<Record>,
    /// The changes, in order.
    pub changes: Vec<ViewChange>,
}

/// A derived schema would repeat every event of `Record`. This schema refers to it instead, and makes
/// `changes` optional so that it describes `Update::Record` too.
impl JsonSchema for RecordUpdate {
    fn schema_name() -> Cow<'static, str> {
        "RecordUpdate".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> schemars::Schema {
        let changes = json!({
            "description": "What the record changes in the session's view, in order. Only a \
                subscription with `view` gets this, and only for a record that changes something.",
            "type": "array",
            "items": generator.subschema_for::<ViewChange>(),
        });
        let mut schema = generator.subschema_for::<Record>();
        schema.insert("description".into(), "A line of the journal, and what it changes.".into());
        schema.insert("type".into(), "object".into());
        schema.insert("properties".into(), json!({"changes": changes}));
        schema
    }
}

impl Update {
    /// Its place in the journal, if it is a record.
    pub fn seq(&self) -> Option<u64> {
        match self {
            Self::Record(record) | Self::RecordWithChanges(RecordUpdate { record, .. }) => {
                Some(record.seq)
            }
            _ => None,
        }
    }
}

impl Prompt {
    /// Attaches the skill or command that its text calls on as `/name`, and tells whether there is one.
    pub fn attach_named_skill(&mut self, skills: &[Skill]) -> bool {
        let Some((name, _)) = slash_command(&self.text) else { return false };
        let skill = skills.iter().find(|skill| skill.name == name.to_lowercase());
        self.attachments.extend(skill.map(|skill| Attachment::Skill(skill.name.clone())));
        skill.is_some()
    }
}

/// The name and the arguments, if `text` has the form `/name arguments`.
pub(crate) fn slash_command(text: &str) -> Option<(&str, &str)> {
    let command = text.strip_prefix('/')?;
    let (name, arguments) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
    Some((name, arguments.trim()))
}

/// Parses the JSON Schema that an agent's answer must fit.
pub(crate) fn parse_answer_schema(schema: Value) -> Result<Schema, Fault> {
    Schema::new(schema)
        .map_err(|error| Cause::InvalidParams.because(format_args!("schema: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_keeps_its_changes_through_parsing_and_gains_none() {
        let plain = json!({"type": "rewound", "to": 1, "seq": 2, "at": 3});
        let parsed = Update::deserialize(&plain).unwrap();
        assert!(matches!(parsed, Update::Record(_)), "{parsed:?}");
        assert!(json!(parsed).get("changes").is_none());

        let mut with_changes = json!(parsed);
        with_changes["changes"] = json!([{"type": "rewound", "to": 1}]);
        let parsed = Update::deserialize(&with_changes).unwrap();
        assert_eq!(parsed.seq(), Some(2));
        assert_eq!(json!(parsed), with_changes);
    }
}
