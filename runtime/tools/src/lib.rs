//! The tools, the permissions they are held to, and the prompt that describes them.
//!
//! Each tool is one file in `builtin/`, whose types give its JSON Schema and its TypeScript
//! declaration. Every call, from the model or from a Script, goes through [`Toolbox::call`].
//! Programs embed `troupe-actors`; this crate is one of its internals.

pub mod briefing;
mod builtin;
mod capture;
mod context;
pub mod control;
mod editing;
mod error;
mod family;
mod patch;
mod permission;
mod picture;
mod process;
mod prompt;
mod reaper;
mod schema;
mod tool;
mod toolbox;
mod walk;
mod workspace;

pub use capture::Capture;
pub use context::{Context, Signal};
pub use editing::Restoration;
pub use error::ToolError;
pub use permission::Access;
pub use tool::{Done, Tool};
pub use toolbox::{Toolbox, call_label};
pub use workspace::{Machine, Workspace};

/// Locks `mutex`. What our mutexes guard stays sound if a holder panics, and a panic in one tool
/// must not spread to the next.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
