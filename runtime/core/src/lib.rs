//! The data and the decisions of a Troupe session, with no I/O, clock or async.
//!
//! A session is a journal of [`Event`]s. Applying them in order gives a [`State`] and a
//! [`Transcript`]. The [`turn`] loop proposes the next step from that state, and the [`rules`]
//! decide what happens. The [`router`] chooses the model, and [`reservation`] and the [`gate`]
//! decide when a request may be sent.
//!
//! Programs embed `troupe-actors`; this crate is one of its internals.

mod call_label;
mod control_tools;
mod event;
mod fold;
pub mod gate;
mod hook_results;
mod id;
pub mod limits;
pub mod model;
pub mod named_hosts;
mod outcome;
mod parse;
pub mod policy;
pub mod reservation;
pub mod router;
pub mod rules;
mod schema;
mod secrets;
pub mod state;
pub mod text;
mod time;
mod transcript;
pub mod turn;

pub use call_label::{call_label, call_subject};
pub use control_tools::{
    EXPLORER, JOBS, JobsRequest, KILLED_COMMAND_MESSAGE, SCRIPT, TerminalReport, ended_job_message,
    script_status_line,
};
pub use event::{
    Approval, CommandRole, Event, FileBlob, FileChange, FilePlan, FileVersion, HookOutcome,
    HookRun, Image, Note, NoteKind, NudgeCause, Origin, Output, Payload, Permission,
    PermissionDecision, ProjectSnapshot, Question, Record, RefusedCall, SummaryPlan, Todo,
    TodoStatus, Verification, Worktree, WorktreeBaseline, WorktreeResult,
};
pub use fold::SessionFold;
pub use hook_results::HookResults;
pub use id::{CallId, Digest, JobId, SessionId};
pub use model::{
    ArgumentFormat, Block, CALL_TOOL, CacheBreakCause, CacheCheck, CacheStats, CacheStatus, Effort,
    Failure, FailureKind, FinishReason, ModelName, ModelResponse, ProviderFault,
    RequestFingerprint, RequestPart, RequestPrefix, Spend, TOOL_SEARCH, ToolCall, ToolMode,
    ToolSpec, Usage,
};
pub use outcome::{Outcome, StopReason};
pub use parse::ParseError;
pub use policy::{Autonomy, HookPoint, HookSet, PinnedFiles, Restrictions, StoredRule};
pub use schema::{Schema, SchemaError, SchemaViolation};
pub use secrets::{MaskedValue, Secrets};
pub use state::State;
pub use time::Timestamp;
pub use transcript::{Message, SummaryRequest, Transcript, UserTurn};
