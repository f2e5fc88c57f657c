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
//! The tree of actors, each linked to the one above it:
//!
//! ```text
//! Root
//! └── Supervisor          owns a session's journal, and decides what comes of each step
//!     ├── Watchdog        its deadlines
//!     ├── Session         the turn loop
//!     │   └── ModelStream one attempt at one request
//!     ├── ToolExecutor    one call
//!     └── ScriptIsolate   one program
//! ```

mod error;
mod handle;
mod ledger;
mod model_stream;
mod opening;
mod root;
mod runtime;
mod script;
mod session;
mod stored;
mod supervisor;
mod tool_executor;
mod tree;
mod updates;
mod watchdog;

pub use error::Error;
pub use handle::{RunResult, SessionHandle};
pub use opening::{Resume, SessionOptions};
pub use runtime::{Runtime, RuntimeOptions};
pub use troupe_core::config::{Budget, Config, Dollars};
pub use troupe_core::{
    Autonomy, CallId, Cause, Effort, Event, Failure, JobId, ModelName, Note, Outcome, Output,
    Record, Reply, SessionId, Setup, StopReason, Tally, Timestamp, Todo, TodoStatus, ToolMode,
    Topic, Usage, text,
};
pub use updates::{Update, Updates};

/// Stored sessions, which can be read, rewound and removed without a runtime.
pub mod journal {
    pub use troupe_core::journal::{JournalError, Past, Reader, SessionFiles, Store, Summary};

    pub use crate::stored::{Restore, Rewound, prompts, remove, rewind};
}

/// What it takes to write a tool.
pub mod tools {
    pub use troupe_tools::{Access, Context, Done, Tool, ToolError, call_label};
}

#[cfg(test)]
mod tests;
