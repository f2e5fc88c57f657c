//! The user's hooks: commands that get JSON on stdin, and block an action by exiting with 2.
//!
//! This crate decides which hooks run, builds their input in Troupe's or Claude Code's vocabulary,
//! and interprets their replies. A [`HookHost`] starts the processes. [`run_hooks`] runs the hooks
//! of a session event, and [`CallHooks`] runs the hooks around a tool call.
//! Programs embed `troupe-actors`; this crate is one of its internals.

mod call_hooks;
mod call_input;
mod call_output;
mod condition;
mod host;
mod reply;
mod runner;
mod tool_names;

pub use call_hooks::{CallHooks, InputOrigin, PatchFile};
pub use call_output::render_replaced;
pub use host::{HookExit, HookHost, HookLaunchError, HookSession, ScopedHook};
pub use runner::{has_hooks, run_hooks};
pub use tool_names::matches_tool;
