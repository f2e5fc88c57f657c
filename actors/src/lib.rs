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
    KnownModel, PromptPreview, Rates, Runtime, RuntimeOptions, SharedResources,
    serve_if_script_worker,
};
pub use base::{EngineError, Error};
pub use ractor;
pub use session::{
    Activity, AgentNode, Attachment, Cursor, Decision, Prompt, ReplyPort, Resume, RunResult,
    RunningJob, SessionHandle, SessionMsg, SessionOptions, Status, StopReport, Update, Updates,
};
pub use troupe_config::{Config, ConfigError};
pub use troupe_context::prompt::PromptSection;
pub use troupe_context::skills::Skill;
pub use troupe_core::limits::{Budget, Dollars, RunBudget};
pub use troupe_core::model::{ModelFamily, OptionalRule};
pub use troupe_core::rules::{RuleContext, Verdict};
pub use troupe_core::state::ContextUse;
pub use troupe_core::{
    Approval, Autonomy, CallId, CommandRole, Digest, Effort, Event, Failure, FileBlob, FileChange,
    FilePlan, FileVersion, HookOutcome, HookPoint, HookRun, HookSet, JobId, ModelName,
    ModelResponse, Note, NoteKind, NudgeCause, Origin, Outcome, Output, ParseError, Payload,
    Permission, PermissionDecision, PinnedFiles, ProjectSnapshot, Question, Record, RefusedCall,
    RequestPrefix, Restrictions, Schema, SchemaError, SchemaViolation, SessionId, Spend,
    StopReason, StoredRule, SummaryPlan, Timestamp, Todo, TodoStatus, ToolMode, Usage,
    Verification, Worktree, WorktreeBaseline, WorktreeResult, text,
};
pub use troupe_git::GitError;
pub use troupe_permissions::PolicyViolation;
pub use troupe_sandbox::WorkerConfinement;
pub use troupe_tools::RestrictionError;
pub use troupe_view as view;

/// What the cache monitor finds.
pub mod cache {
    pub use troupe_core::{
        CacheBreakCause, CacheCheck, CacheStats, CacheStatus, RequestFingerprint, RequestPart,
    };
}

/// The types of the fields of [`Config`].
pub mod config {
    pub use troupe_config::{
        Hooks, LineError, ProviderConfig, RouterConfig, ScriptConfig, ScriptEngine, WorktreeConfig,
    };
    pub use troupe_core::limits::Limits;
    pub use troupe_core::model::Api;
    pub use troupe_core::policy::{
        ConfigPath, ConfinementConfig, ConfinementMode, Hook, InvalidRule, NetworkMode,
        PermissionRule, Permissions, SettingsFormat,
    };
}

/// What the router decides.
pub mod router {
    pub use troupe_config::PassRates;
    pub use troupe_core::router::{Route, RouteReason, TaskKind};
}

/// What it takes to write a provider.
pub mod provider {
    pub use troupe_core::{
        ArgumentFormat, Block, Failure, FailureKind, FinishReason, Image, Message, ModelResponse,
        ProviderFault, ToolCall, ToolSpec, UserTurn,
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
        FileStore, HistoryIter, JournalError, JournalInfo, JournalReader, JournalStore,
        JournalWriter, MemoryStore, Reader, SessionFiles, Store, Summary, SyncTarget, conformance,
    };
    pub use troupe_tools::diff_of_plan;

    pub use crate::api::stored::{
        StoredStatus, follow, last_seq, project, prompts, remove, stored_status,
    };
    pub use crate::api::{Restore, RestoredFiles, Rewound};
}

/// What it takes to write a tool.
pub mod tools {
    pub use schemars;
    pub use troupe_core::call_label;
    pub use troupe_tools::{
        Access, Context, InvalidTool, Tool, ToolError, ToolOutput, UnknownTool,
    };
}

#[cfg(test)]
mod tests;
