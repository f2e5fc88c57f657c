//! What a run, and a whole session, end with.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use troupe_core::state::ContextUse;
use troupe_core::{
    Autonomy, FinishReason, Outcome, RefusedCall, SessionId, Spend, State, Timestamp, Todo,
    WorktreeResult,
};
use troupe_tools::context_notes;

/// How a run ended.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RunResult {
    /// The session that the run was in.
    pub session_id: SessionId,
    /// Whether the run is done, was stopped or failed.
    pub outcome: Outcome,
    /// The model's last words, which are its answer if the run is done.
    pub answer: String,
    /// The answer as a value, if the prompt had a schema and the run is done.
    pub structured: Option<Value>,
    /// Whether the answer is a plan for the user to approve, as an
    /// [interactive](crate::SessionOptions::interactive) session makes while it may only read.
    pub is_plan: bool,
    /// The files that this run changed, with its commands, hooks and sub-agents.
    pub files_changed: Vec<PathBuf>,
    /// The calls that were not allowed in this run, its sub-agents' too.
    #[serde(default)]
    pub refused: Vec<RefusedCall>,
    /// The model's to-do list.
    pub todos: Vec<Todo>,
    /// What this run spent, with its sub-agents.
    pub tally: Spend,
    /// What fills the session's context now.
    pub context: ContextUse,
    /// How long the run took.
    #[serde(rename = "duration_ms", with = "crate::base::millis")]
    #[schemars(with = "u64")]
    pub duration: Duration,
    /// Whether the run failed only because its provider was unavailable, or its journal could not be
    /// written. [`finish`](crate::SessionHandle::finish) then resumes all its work, as after a crash.
    #[serde(default)]
    pub is_suspended: bool,
    /// Whether the run failed because the model refused.
    #[serde(default)]
    pub is_refusal: bool,
    /// Whether this is an earlier run's result, given again for a prompt's key.
    #[serde(default)]
    pub is_repeat: bool,
}

impl RunResult {
    /// The result for a prompt that was interrupted before its run began. `context` is what fills
    /// the session's context.
    pub fn interrupted_before_start(session_id: SessionId, context: ContextUse) -> Self {
        let reason = troupe_core::StopReason::Interrupted;
        Self {
            session_id,
            outcome: Outcome::Stopped { reason, message: "interrupted".into() },
            answer: String::new(),
            structured: None,
            is_plan: false,
            files_changed: Vec::new(),
            refused: Vec::new(),
            todos: Vec::new(),
            tally: Spend::default(),
            context,
            duration: Duration::ZERO,
            is_suspended: false,
            is_refusal: false,
            is_repeat: false,
        }
    }

    /// The result of the latest run in `state`.
    pub(crate) fn from_state(
        session_id: SessionId,
        state: &State,
        outcome: Outcome,
        is_interactive: bool,
    ) -> Self {
        let run = &state.run;
        let is_done = outcome == Outcome::Done;
        let schema = state.schema.as_ref().filter(|_| is_done);
        let was_refused =
            state.last_response.as_ref().is_some_and(|reply| reply.stop == FinishReason::Refused);
        Self {
            session_id,
            answer: run.answer.clone(),
            structured: schema.and_then(|schema| schema.parse_answer(&run.answer).ok()),
            is_plan: is_done
                && is_interactive
                && state.auto == Autonomy::ReadOnly
                && !run.only_compacts
                && context_notes::is_plan(&run.answer),
            files_changed: Vec::from_iter(run.files.clone()),
            refused: state.refused_in_run().iter().map(|call| RefusedCall::clone(call)).collect(),
            todos: state.todos.clone(),
            tally: run.tally,
            context: state.context.breakdown(),
            duration: run.elapsed(Timestamp::default()),
            is_suspended: false,
            is_refusal: was_refused && matches!(outcome, Outcome::Failed { .. }),
            is_repeat: false,
            outcome,
        }
    }
}

/// What a session left behind when it stopped.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct StopReport {
    /// Where the session's work is, if it had a worktree and changed anything there.
    pub kept: Option<WorktreeResult>,
    /// The files changed in all the session's runs. With a worktree, git gives this list.
    pub files_changed: Vec<PathBuf>,
    /// The calls that were not allowed, in all its runs.
    #[serde(default)]
    pub refused: Vec<RefusedCall>,
}
