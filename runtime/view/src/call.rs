//! One tool call, with its job and its sub-agent.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use troupe_core::{CallId, JobId, Output, Record, SessionId, Timestamp, call_subject};

/// The state of one tool call. Its input and output are not serialized, because they can be large
/// and the records that start and end the call carry them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CallView {
    /// The call's id.
    pub id: CallId,
    /// The Script that made the call, unless the model made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<CallId>,
    /// The tool's name.
    pub tool: String,
    /// The main part of the input in one line, such as a command or a path. May be empty.
    pub subject: String,
    /// The input as the caller wrote it. Null if the call's start was not seen.
    #[serde(skip)]
    pub input: Arc<Value>,
    /// The first record that was seen of the call.
    pub seq: u64,
    /// When that record was written.
    pub started_at: Timestamp,
    /// When the call ended or was cut short.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    /// Whether the call is running, and otherwise how it ended.
    pub status: CallStatus,
    /// The result. While a job runs, this is the interim result that its caller was given.
    #[serde(skip)]
    pub output: Option<Arc<Output>>,
    /// Whether the call asked for a permission that it has not been given.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_permission: bool,
    /// The call's latest wait for the user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<UserWait>,
    /// The job that the call became, if it went on in the background.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<CallJob>,
    /// The sub-agent that the call gave its work to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<CallAgent>,
}

/// Whether a call is running, and otherwise how it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CallStatus {
    /// The call is running, in the foreground or as a job.
    Running,
    /// The call or its sub-agent waits for an approval or an answer.
    WaitingForUser,
    /// The call ended without an error.
    Succeeded,
    /// The call ended with an error, or its command exited with a code other than 0.
    Failed,
    /// The run ended before the call had its result.
    CutShort,
}

/// A time during which a call waited for the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct UserWait {
    /// When the user was asked.
    pub started_at: Timestamp,
    /// When the wait ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
}

/// The background job that a call became.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CallJob {
    /// The job's id.
    pub id: JobId,
    /// Whether the run waits for the job. If not, the job ends with the run.
    pub is_awaited: bool,
}

/// The sub-agent that works for a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CallAgent {
    /// The sub-agent's session.
    pub session: SessionId,
    /// The name of its agent type.
    pub kind: String,
    /// What it last reported doing, in one line. Empty until its first report.
    pub doing: String,
    /// How many turns it had taken by then, with those of its own sub-agents.
    pub turns: u32,
}

impl CallAgent {
    pub(crate) fn new(session: &SessionId, kind: &str) -> Self {
        Self { session: session.clone(), kind: kind.into(), doing: String::new(), turns: 0 }
    }
}

impl CallView {
    /// A running call, first seen in `record`.
    pub(crate) fn new(id: CallId, tool: &str, input: Value, record: &Record) -> Self {
        Self {
            id,
            parent: id.parent(),
            tool: tool.into(),
            subject: call_subject(&input).unwrap_or_default(),
            input: Arc::new(input),
            seq: record.seq,
            started_at: record.at,
            ended_at: None,
            status: CallStatus::Running,
            output: None,
            lacks_permission: false,
            wait: None,
            job: None,
            agent: None,
        }
    }

    /// The tool and the subject in one line, such as `Read src/main.rs`.
    pub fn label(&self) -> String {
        if self.subject.is_empty() {
            return self.tool.clone();
        }
        format!("{} {}", self.tool, self.subject)
    }

    /// The program, if this is a call of `Script` whose start was seen.
    pub fn script_source(&self) -> Option<&str> {
        if self.tool != "Script" {
            return None;
        }
        self.input["script"].as_str()
    }

    /// Whether the call failed because it was not allowed.
    pub fn is_refused(&self) -> bool {
        let Some(output) = &self.output else { return false };
        output.is_error && (self.lacks_permission || output.needs.is_some())
    }

    /// Whether the call has neither ended nor been cut short.
    pub fn is_running(&self) -> bool {
        self.ended_at.is_none()
    }

    pub(crate) fn start_waiting(&mut self, at: Timestamp) {
        if self.status == CallStatus::Running {
            self.status = CallStatus::WaitingForUser;
            self.wait = Some(UserWait { started_at: at, ended_at: None });
        }
    }

    pub(crate) fn stop_waiting(&mut self, at: Timestamp) {
        if self.status == CallStatus::WaitingForUser {
            self.status = CallStatus::Running;
        }
        if let Some(wait) = &mut self.wait {
            wait.ended_at.get_or_insert(at);
        }
    }

    pub(crate) fn finish(&mut self, output: &Output, at: Timestamp) {
        // A Script gets a failing command as an ordinary value, but a person sees a failure.
        let is_failed_command = self.tool == "Execute" && output.is_failed_command();
        let has_failed = output.is_error || is_failed_command;

        self.stop_waiting(at);
        self.status = if has_failed { CallStatus::Failed } else { CallStatus::Succeeded };
        self.ended_at = Some(at);
        self.output = Some(Arc::new(output.clone()));
    }

    pub(crate) fn cut_short(&mut self, at: Timestamp) {
        self.stop_waiting(at);
        self.status = CallStatus::CutShort;
        self.ended_at = Some(at);
        self.output = None;
    }

    pub(crate) fn resume(&mut self) {
        self.status = CallStatus::Running;
        self.ended_at = None;
    }
}
