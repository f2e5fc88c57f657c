//! What a Troupe session is made of, with no actors, sockets or clocks in it.
//!
//! A session is the fold of its [`journal`] of [`Event`]s into a [`State`] and a [`Transcript`].
//! The [`turn`] loop proposes the next step from that state, and the [`rules`] decide what comes
//! of it. Programs embed `troupe-actors`; this crate is one of its internals.

mod ask;
mod cache;
mod call_label;
pub mod config;
pub mod disk;
mod event;
mod fold;
pub mod gate;
mod control_tools;
mod hook_results;
mod id;
pub mod journal;
mod model;
pub mod named_hosts;
pub mod network;
mod note;
mod origin;
mod outcome;
mod output;
mod permission;
pub mod reservation;
mod restrictions;
pub mod router;
pub mod rules;
mod schema;
pub mod secret_variables;
mod secrets;
mod setup;
mod snapshot;
pub mod state;
pub mod text;
mod todo;
mod transcript;
pub mod turn;
mod usage;
mod worktree;

pub use ask::{Approval, Question};
pub use cache::{CacheCheck, CacheTally, Finding, Fingerprint, Part, Rewrite};
pub use event::{Event, Record, SummaryPlan, Timestamp};
pub use fold::Fold;
pub use call_label::call_label;
pub use control_tools::{EXPLORER, JOBS, JobsRequest, SCRIPT, script_status_line};
pub use hook_results::HookResults;
pub use id::{CallId, Digest, JobId, SessionId};
pub use model::{Block, CallForm, Failure, FailureKind, ProviderFault, Reply, Stop, ToolCall};
pub use note::{Cause, Note, Topic};
pub use origin::Origin;
pub use outcome::{Outcome, StopReason};
pub use output::{FileChange, FilePlan, FileVersion, Image, Output, Payload, Snapshot};
pub use permission::{HookOutcome, HookPoint, HookRun, Leave, Permission, RefusedCall};
pub use restrictions::{HookSet, PinnedFiles, Restrictions, StoredRule};
pub use schema::{Misfit, Schema, SchemaError};
pub use secrets::{MaskedValue, Secrets};
pub use setup::{
    Autonomy, CALL_TOOL, Effort, ModelName, ParseError, Setup, TOOL_SEARCH, ToolMode, ToolSpec,
};
pub use snapshot::ProjectSnapshot;
pub use state::State;
pub use todo::{Todo, TodoStatus};
pub use transcript::{Aside, Message, Transcript, UserTurn};
pub use usage::{Tally, Usage};
pub use worktree::{Baseline, KeptWork, Worktree};
