//! The tools, the permissions they are held to, and the prompt that describes them.
//!
//! Each tool is one file in `builtin/`, whose types give its JSON Schema and its TypeScript
//! declaration. Every call, from the model or from a Script, goes through [`Toolbox::call`].
//! Programs embed `troupe-actors`; this crate is one of its internals.

pub mod agent_type;
pub mod briefing;
mod builtin;
mod capture;
pub mod changes;
mod check;
mod context;
pub mod control;
pub mod delegate;
mod editing;
mod error;
mod expected_urls;
mod folder_notes;
mod front_matter;
mod git_status;
mod guard;
mod guard_hooks;
mod guard_warnings;
mod health;
mod hooks;
mod instructions;
mod journal_sync;
mod leftovers;
mod machine;
mod markdown;
mod markdown_files;
mod patch;
mod permission;
mod picture;
mod process;
mod prompt;
mod rights;
mod sandboxing;
mod schema;
mod search;
mod secrets;
pub mod server;
mod server_call;
mod server_content;
mod server_process;
mod shaping;
mod skill_arguments;
pub mod skills;
mod tool;
mod toolbox;
mod typescript;
mod walk;
mod workspace;

pub use capture::Capture;
pub use check::{Check, CheckFailed};
pub use context::{Asker, Context, Plea, Signal};
pub use editing::{Restoration, diff_of_plan};
pub use error::ToolError;
pub use git_status::GitStatus;
pub use guard::{Guard, GuardSources, RestrictionError};
pub use guard_warnings::not_carried_over;
pub use hooks::Heard;
pub use journal_sync::sync_journal;
pub use machine::{Machine, wipe_variable};
pub use permission::Access;
pub use picture::Picture;
pub use prompt::{Passage, UnknownTool};
pub use resources::FileLimit;
pub use rights::Rights;
pub use sandboxing::SandboxTrial;
pub use server_process::{ServerPipes, ServerProcess};
pub use tool::{Done, Tool};
pub use toolbox::{Toolbox, UnfitTool, call_label};
pub use troupe_process::{Mechanism, deadline, resources};
pub use workspace::Workspace;

/// Locks `mutex`. What our mutexes guard stays sound if a holder panics, and a panic in one tool
/// must not spread to the next.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
