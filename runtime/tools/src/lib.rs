//! The tools, and the permissions and confinement that they run under.
//!
//! Every call, from the model or from a Script, goes through [`Toolbox::call`]. To add a built-in
//! tool, write its file in `builtin/` and list it in `builtin/mod.rs`.
//!
//! A folder imports only from the rows below its own:
//!
//! | Folder | Job |
//! |---|---|
//! | `builtin`, `context_notes` | The built-in tools; the notes that tell a model about its session |
//! | `search`, `web` | Walking folders and ranking tools; fetched pages |
//! | `toolbox` | The [`Tool`] trait, and the path of a call through hooks and permissions |
//! | `patch`, `schema` | Parsing and applying patches; JSON Schema and TypeScript for tools |
//! | `documents` | PDFs and notebooks as text, and changes to that text |
//! | `editing` | Changing files safely, and undoing changes |
//! | `workspace` | The state that one session's calls share |
//! | `changes`, `mcp` | Snapshots of the project; the interface to MCP servers |
//! | `commands` | Running and confining commands |
//! | `permissions` | A project's rules and a session's permissions |
//! | `host_env` | The state that all sessions share |
//! | `secrets` | Finding the secrets to mask |
//!
//! Programs embed `troupe-actors`; this crate is one of its internals.

mod builtin;
pub mod changes;
mod commands;
pub mod context_notes;
mod documents;
mod editing;
mod error;
mod host_env;
mod images;
mod journal_sync;
mod mcp;
mod patch;
mod permissions;
mod schema;
mod search;
mod secrets;
mod toolbox;
mod web;
mod workspace;

pub use commands::{CheckFailed, OutputCapture, SandboxSelfTest, Terminals, UserCommand};
pub use documents::notebook::show_notebooks_in;
pub use documents::pdf::serve_if_pdf_reader;
pub use editing::{RewindPlan, diff_of_plan};
pub use error::ToolError;
pub use host_env::{HostEnv, wipe_variable};
pub use images::PreparedImage;
pub use journal_sync::sync_journal;
pub use mcp::{ServerPipes, ServerProcess, server};
pub use permissions::{
    PolicySources, ProjectPolicy, RestrictionError, SessionPermissions, unsupported_claude_settings,
};
pub use toolbox::{
    Access, ApprovalFn, ApprovalRequest, CallSignal, Context, InvalidTool, Tool, ToolOutput,
    Toolbox, UnknownTool, control, delegate,
};
pub use workspace::Workspace;

/// Locks `mutex`, ignoring poisoning. The data behind this crate's mutexes stays valid if a holder
/// panics, and a panic in one tool must not spread to the next.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
