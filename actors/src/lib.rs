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
//! [`RuntimeOptions`] takes tools, providers and rules of your own, and [`fleet`] runs many tasks.
//!
//! The tree of actors, each linked to the one above it:
//!
//! ```text
//! Root
//! ├── Gatekeeper            one provider's queue
//! ├── McpServer             keeps one MCP server running for all sessions
//! ├── Fleet                 owns a fleet's journal
//! │   └── Supervisor        one of its tasks
//! └── Supervisor            owns a session's journal, and decides what comes of each step
//!     ├── Watchdog          its deadlines
//!     ├── Session           the turn loop
//!     │   └── ModelStream   one attempt at one request
//!     ├── ToolExecutor      one call
//!     │   └── Supervisor    the sub-agent of a call of Task
//!     └── ScriptIsolate     one program
//! ```

mod api;
mod base;
mod calls;
pub mod cleanup;
pub mod doctor;
pub mod fleet;
mod limits;
pub mod mcp;
mod session;
pub mod trust;

pub use api::{
    Commons, KnownModel, Passage, Rates, Runtime, RuntimeOptions, Wording, serve_if_script_worker,
};
pub use base::{EngineError, Error};
pub use ractor;
pub use session::{
    Activity, Answer, Attachment, Closed, Cursor, Decision, Node, Prompt, Resume, RunResult,
    RunningJob, SessionHandle, SessionMsg, SessionOptions, Status, Update, Updates,
};
#[doc(hidden)]
pub use troupe_core::config::parse_toml;
pub use troupe_core::config::{Budget, Config, ConfigError, Dollars, Family, RunBudget};
#[doc(hidden)]
pub use troupe_core::disk;
pub use troupe_core::rules::{Moment, Verdict};
#[doc(hidden)]
pub use troupe_core::secret_variables;
pub use troupe_core::state::ContextUse;
pub use troupe_core::{
    Approval, Autonomy, CallId, Cause, Digest, Effort, Event, Failure, FilePlan, HookOutcome,
    HookPoint, HookRun, JobId, KeptWork, Leave, ModelName, Note, Origin, Outcome, Output,
    Permission, Question, Record, RefusedCall, Reply, Restrictions, Schema, SchemaError, SessionId,
    Setup, StopReason, Tally, Timestamp, Todo, TodoStatus, ToolMode, Topic, Usage, Worktree, text,
};
pub use troupe_git::GitError;
pub use troupe_permissions::Forbidden;
pub use troupe_sandbox::Confinement;
pub use troupe_tools::RestrictionError;
#[doc(hidden)]
pub use troupe_tools::resources::ThreadLimit;
pub use troupe_tools::skills::Skill;
pub use troupe_view as view;

/// What the cache monitor finds.
pub mod cache {
    pub use troupe_core::{CacheCheck, CacheTally, Finding, Part, Rewrite};
}

/// What the router decides.
pub mod router {
    pub use troupe_core::router::{Measured, Reason, Route, TaskKind};
}

/// What it takes to write a provider.
pub mod provider {
    pub use troupe_core::{
        Block, Failure, FailureKind, Image, Message, Reply, Stop, ToolCall, ToolSpec, UserTurn,
    };
    pub use troupe_providers::{KeyState, Provider, ProviderError, Request};
}

/// Stored sessions, which can be read and removed without a runtime.
pub mod journal {
    pub use troupe_core::journal::{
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
    pub use troupe_tools::{Access, Context, Done, Tool, ToolError, UnfitTool, call_label};
}

#[cfg(test)]
mod tests;
