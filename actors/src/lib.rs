//! Supervised coding agents, as [ractor] actors.
//!
//! ```no_run
//! use troupe_actors::{Autonomy, Runtime, RuntimeOptions, SessionOptions};
//!
//! # async fn example() -> Result<(), troupe_actors::Error> {
//! let runtime = Runtime::start(RuntimeOptions::from_env(&[])?).await?;
//! let session = runtime.open(SessionOptions::default().auto(Autonomy::Medium)).await?;
//! let result = session.run("fix the failing test").await?;
//! println!("{}", result.answer);
//! # Ok(()) }
//! ```
//!
//! A [`SessionHandle`] is a thin wrapper over [`SessionMsg`], the messages of a session's actor.
//! [`RuntimeOptions`] takes tools, providers, rules and a [journal store](journal::JournalStore) of your
//! own, and [`fleet`] runs many tasks.
//!
//! The tree of actors, each linked to the one above it:
//!
//! ```text
//! Root
//! ├── McpServer             keeps one MCP server running for all sessions
//! ├── Fleet                 owns a fleet's journal
//! │   └── Supervisor        one of its tasks
//! └── Supervisor            owns a session's journal, and decides what comes of each step
//!     ├── Watchdog          the session's deadlines
//!     ├── TurnLoop          proposes each step, and sends the requests
//!     │   └── ModelStream   one attempt at one request
//!     ├── ToolExecutor      one call
//!     │   └── Supervisor    the sub-agent of a call of Task
//!     └── ScriptIsolate     one program
//!
//! RateLimiter               one account's queue at a provider; runtimes can share it, so it has no parent
//! ```

// The folders are layers. Each imports only from the folders before it in this order:
// base, trust, limits, mcp, calls, session, cleanup, api, doctor, fleet, cluster.

#![warn(unnameable_types)]

mod api;
mod base;
mod calls;
pub mod cleanup;
pub mod doctor;
#[allow(unnameable_types, reason = "no other crate may make an `Internal` message")]
pub mod fleet;
mod limits;
pub mod mcp;
mod session;
pub mod trust;

pub use api::{
    Commons, KnownModel, Rates, Runtime, RuntimeOptions, Wording, serve_if_script_worker,
};
pub use base::{EngineError, Error};
pub use ractor;
pub use session::{
    Activity, Answer, Attachment, Closed, Cursor, Decision, Node, Prompt, Resume, RunResult,
    RunningJob, SessionHandle, SessionMsg, SessionOptions, Status, Update, Updates,
};
pub use troupe_config::{Config, ConfigError};
pub use troupe_context::prompt::Passage;
pub use troupe_context::skills::Skill;
pub use troupe_core::limits::{Budget, Dollars, RunBudget};
pub use troupe_core::model::Family;
pub use troupe_core::rules::{Moment, Verdict};
pub use troupe_core::state::ContextUse;
pub use troupe_core::{
    Approval, Autonomy, Baseline, CallId, Cause, Digest, Effort, Event, Failure, FileChange,
    FilePlan, FileVersion, HookOutcome, HookPoint, HookRun, HookSet, JobId, KeptWork, Leave,
    Misfit, ModelName, Note, Origin, Outcome, Output, ParseError, Payload, Permission, PinnedFiles,
    ProjectSnapshot, Question, Record, RefusedCall, Reply, Restrictions, Schema, SchemaError,
    SessionId, Setup, Snapshot, StopReason, StoredRule, SummaryPlan, Tally, Timestamp, Todo,
    TodoStatus, ToolMode, Topic, Usage, Worktree, text,
};
pub use troupe_git::GitError;
pub use troupe_permissions::Forbidden;
pub use troupe_sandbox::Confinement;
pub use troupe_tools::RestrictionError;
pub use troupe_view as view;

/// What the cache monitor finds.
pub mod cache {
    pub use troupe_core::{CacheCheck, CacheTally, Finding, Fingerprint, Part, Rewrite};
}

/// The types of the fields of [`Config`].
pub mod config {
    pub use troupe_config::{
        Hooks, LineError, ProviderConfig, RouterConfig, ScriptConfig, ScriptEngine, WorktreeConfig,
    };
    pub use troupe_core::limits::Limits;
    pub use troupe_core::model::Api;
    pub use troupe_core::policy::{
        BadRule, ConfinementConfig, ConfinementMode, Hook, ListedPath, NetworkMode, Permissions,
        Rule, Vocabulary,
    };
}

/// What the router decides.
pub mod router {
    pub use troupe_config::Measured;
    pub use troupe_core::router::{Reason, Route, TaskKind};
}

/// What it takes to write a provider.
pub mod provider {
    pub use troupe_core::{
        Block, CallForm, Failure, FailureKind, Image, Message, ProviderFault, Reply, Stop,
        ToolCall, ToolSpec, UserTurn,
    };
    pub use troupe_providers::{KeyState, Provider, ProviderError, Request};
}

/// Stored sessions, which can be read and removed without a runtime, and the stores that hold them.
///
/// To keep journals somewhere else, implement [`JournalStore`](journal::JournalStore), test it, and give
/// it to [`RuntimeOptions::journal_store`]:
///
/// ```
/// use troupe_actors::journal::{MemoryStore, conformance};
///
/// conformance::check(&MemoryStore::default());
/// ```
pub mod journal {
    pub use troupe_journal::{
        FileStore, JournalError, JournalInfo, JournalReader, JournalStore, JournalWriter,
        MemoryStore, Past, Reader, SessionFiles, Store, Summary, SyncTarget, conformance,
    };
    pub use troupe_tools::diff_of_plan;

    pub use crate::api::stored::{Standing, follow, last_seq, project, prompts, remove, standing};
    pub use crate::api::{Restore, RestoredFiles, Rewound};
}

/// What it takes to write a tool.
pub mod tools {
    pub use schemars;
    pub use troupe_core::call_label;
    pub use troupe_tools::{Access, Context, Done, Tool, ToolError, UnfitTool, UnknownTool};
}

#[cfg(test)]
mod tests;
