//! The methods of a session, open or stored.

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
    SessionId, SessionOptions, ToolMode, Verification,
};

use super::{Fault, FaultKind, Servers};

/// Declares params whose first field names a session.
macro_rules! session_params {
    ($($(#[$meta:meta])* $name:ident { $($fields:tt)* })*) => {
        super::params! {
            $($(#[$meta])* pub struct $name {
                /// The session's full id. A prefix is not accepted.
                pub session_id: SessionId,
                $($fields)*
            })*
        }
    };
}

session_params! {
    /// Opens a copy of a session, with the same options.
    SessionFork {}

    /// Begins a run, and responds when the run ends. The run continues if the client disconnects.
    SessionPrompt {
        /// The message for the agent.
        pub prompt: Prompt,
    }

    /// Resumes a run that was interrupted, stopped or cut short by a crash.
    SessionFinish {}

    /// Replaces the history by a summary.
    SessionCompact {}

    /// Waits until no run is under way, whichever client began it. Returns the session's last
    /// result in this daemon, or null.
    SessionWait {}

    /// Adds a message to the run under way, in any agent of the tree. Responds once the message is
    /// in the journal.
    SessionSteer {
        /// The message for the agent.
        pub prompt: Prompt,
    }

    /// Stops the run and all its work, in any agent of the tree. The run can be resumed later.
    SessionInterrupt {}

    /// Answers an `approval_asked`.
    SessionApprove {
        /// The `seq` of the `approval_asked` record.
        pub approval: u64,
        /// Whether the call is allowed.
        pub decision: Decision,
    }

    /// Answers a `question_asked`.
    SessionRespond {
        /// The `seq` of the `question_asked` record.
        pub question: u64,
        /// The user's answer, or null to decline the question.
        pub answer: Option<String>,
    }

    /// Changes a session's autonomy level, even during a run. Returns the level that the policy
    /// allows.
    SessionSetAuto {
        /// The requested level.
        pub auto: Autonomy,
    }

    /// Changes the model, between runs.
    SessionSetModel {
        /// The model.
        pub model: ModelName,
    }

    /// Stops one background job.
    SessionStopJob {
        /// The job.
        pub job: JobId,
    }

    /// Returns the status of any agent of the tree.
    SessionStatus {}

    /// Lists the prompts of the session's MCP servers, once these have started.
    SessionMcpPrompts {}

    /// Describes any agent of the tree, with its live sub-agents.
    SessionInspect {}

    /// Follows any agent of the tree until the agent stops, and keeps it in memory. For a session
    /// that is not open, the subscription gives the stored records and ends.
    SessionSubscribe {
        /// Where in the journal to start.
        pub cursor: Cursor,
        /// Whether each `files_planned` is followed by a `diff`.
        #[serde(default)]
        pub diffs: bool,
        /// Whether each record comes with the `changes` that it makes to the session's calls, jobs,
        /// approvals, questions and notices. They are the same wherever the subscription starts.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub view: bool,
    }

    /// Evicts a session now, as the idle timeout would, and commits its worktree. Does nothing and
    /// returns null if the session is running or followed. Only a daemon reopens it on demand.
    SessionRelease {}

    /// Interrupts any run, commits any worktree, and closes the session for every client.
    SessionStop {}

    /// Describes a session, open or not.
    SessionSummary {}

    /// Lists the prompts that a session can be rewound to.
    SessionPrompts {}

    /// Returns a file's version, an image or a large value, in Base64.
    SessionBlob {
        /// The blob's digest, from a record.
        pub digest: Digest,
    }

    /// Rewinds a session to just before one of its prompts. The session may be open, but not
    /// running.
    SessionRewind {
        /// The prompt's position in `session.prompts`, from 1. Defaults to the last prompt.
        pub number: Option<usize>,
        /// Whether the files are put back too.
        pub restore: Restore,
    }

    /// Puts files back as they were before the latest rewind that restored any.
    SessionUndoRewind {
        /// Whether to put the files back even if they have changed since.
        #[serde(default)]
        pub force: bool,
    }

    /// Returns all of a session's changes as a patch. Bytes that are not UTF-8 become U+FFFD.
    SessionDiff {}

    /// Permanently deletes a session that is not running.
    SessionRemove {}
}

super::params! {
    /// Creates a session, or resumes a stored one. A run under way keeps its own options. Each of
    /// this client's prompts runs with these options and this client's context, even if another
    /// client opens the session too.
    #[derive(Default)]
    #[serde(default)]
    pub struct SessionOpen {
        /// The session's options.
        pub options: SessionOptions,
        /// Additional MCP servers for the session.
        pub servers: Servers,
    }

    /// Waits for a subscription's next updates. Updates are never pushed, so a client sets its own
    /// pace. A client that falls behind is served from the journal.
    pub struct SessionNext {
        /// The subscription's number.
        pub subscription: u64,
    }

    /// Lists stored sessions, the latest first.
    #[derive(Default)]
    #[serde(default)]
    pub struct SessionList {
        /// Lists only the sessions that began in this folder.
        pub cwd: Option<PathBuf>,
        /// The most sessions to list. Defaults to 200.
        pub limit: Option<usize>,
        /// Whether to include sub-agents and fleets' tasks.
        pub all: bool,
    }

    /// A message for an agent.
    #[derive(Default)]
    pub struct Prompt {
        /// The message's text.
        pub text: String,
        /// A JSON Schema that the answer must fit.
        pub schema: Option<Value>,
        /// A command that must pass before the run is done.
        pub verify: Option<Verification>,
        /// An idempotency key, which makes the prompt safe to send again. A session accepts one
        /// prompt for each key.
        pub key: Option<String>,
        /// Images and skills that go with the text.
        #[serde(default)]
        pub attachments: Vec<Attachment>,
    }

    /// An image, a skill or a prompt of an MCP server.
    #[serde(rename_all = "snake_case")]
    pub enum Attachment {
        /// A PNG, JPEG, GIF or WebP file in Base64.
        Image(String),
        /// The path of an image file on the daemon's machine.
        ImageFile(PathBuf),
        /// The name of one of the session's skills.
        Skill(String),
        /// `mcp__SERVER__PROMPT`, a prompt of one of the session's MCP servers.
        McpPrompt(String),
    }
}

impl<T: Into<String>> From<T> for Prompt {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

super::results! {
    /// A session that is open.
    pub struct OpenedSession {
        /// The session's id.
        pub session_id: SessionId,
        /// The model that the session was opened with.
        pub model: ModelName,
        /// How the model calls tools.
        pub tool_mode: ToolMode,
        /// Whether the router chooses the session's model.
        pub is_routed: bool,
        /// The session's working folder.
        pub cwd: PathBuf,
        /// The session's autonomy level.
        pub auto: Autonomy,
        /// Whether a run is under way, which `session.wait` waits for.
        pub is_running: bool,
        /// The skills that a prompt can attach.
        pub skills: Vec<Skill>,
        /// Warnings from the opening, for the user.
        pub warnings: Vec<String>,
    }

    /// Instructions for one kind of task.
    pub struct Skill {
        /// The skill's name.
        pub name: String,
        /// When to use the skill.
        pub description: String,
    }

    /// How a run ended.
    pub struct RunOutcome {
        /// The run's result.
        #[serde(flatten)]
        pub result: RunResult,
        /// The `seq` of the journal's last record when the run ended. A subscription that has
        /// reached this record has given all of the run.
        pub seq: u64,
    }

    /// A prompt that a session can be rewound to.
    pub struct PastPrompt {
        /// The `seq` of the prompt's record.
        pub seq: u64,
        /// The prompt's text.
        pub text: String,
    }

    /// An update from a session, as `stream-json` prints it. Later releases may add types.
    #[serde(tag = "type")]
    pub enum Update {
        /// More text of the response under way. The text is void if that attempt fails, and a slow
        /// follower may miss some. The response's record has all of the text.
        #[serde(rename = "text_delta")]
        Text {
            /// The new text.
            text: Arc<str>,
        },
        /// Like `text_delta`, but for the model's reasoning.
        #[serde(rename = "reasoning_delta")]
        Reasoning {
            /// The new text.
            text: Arc<str>,
        },
        /// What the preceding `files_planned` record changes, if the call succeeds.
        #[serde(rename = "diff")]
        Diff {
            /// The call.
            call: CallId,
            /// A unified diff, with paths relative to the session's folder.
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
    /// The update's place in the journal, if it is a record.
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
    /// Attaches the skill, command or MCP prompt that the text names as `/name`. Returns whether
    /// there is one. Only its server knows an MCP prompt, so any such name counts.
    pub fn attach_named_skill(&mut self, skills: &[Skill]) -> bool {
        let Some((name, _)) = parse_slash_command(&self.text) else { return false };
        if name.starts_with(troupe_actors::mcp::PREFIX) {
            self.attachments.push(Attachment::McpPrompt(name.into()));
            return true;
        }
        let name = name.to_lowercase();
        if !skills.iter().any(|skill| skill.name == name) {
            return false;
        }
        self.attachments.push(Attachment::Skill(name));
        true
    }
}

/// The name and the arguments, if `text` has the form `/name arguments`.
pub(crate) fn parse_slash_command(text: &str) -> Option<(&str, &str)> {
    let command = text.strip_prefix('/')?;
    let (name, arguments) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
    Some((name, arguments.trim()))
}

/// Parses the JSON Schema that an agent's answer must fit.
pub(crate) fn parse_answer_schema(schema: Value) -> Result<Schema, Fault> {
    Schema::new(schema)
        .map_err(|error| FaultKind::InvalidParams.with_message(format_args!("schema: {error}")))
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
