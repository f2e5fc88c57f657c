//! Starts, confines and ends processes, and shares out the descriptors and threads that they use.
//!
//! A [`Sandbox`] runs the commands of one workspace, each under its [`CommandPolicy`]. A
//! [`WriteConfinement`] is the lighter limit on Troupe's own writes. This crate is an internal part of
//! `troupe-actors`, which is the crate to embed.
//!
//! Each folder uses only the folders listed before it:
//!
//! - `resources` queues work for descriptors and threads.
//! - `kernel` wraps Landlock and seccomp.
//! - `spawn` starts programs.
//! - `network` is the proxy and the name server for commands.
//! - `policy` describes what a command may do.
//! - `linux` and `seatbelt` enforce a policy on Linux and macOS.
//! - `terminal` gives a command a pseudo-terminal.

mod confinement;
pub mod deadline;
#[cfg(target_os = "linux")]
mod kernel;
#[cfg(target_os = "linux")]
mod linux;
mod memory_limit;
mod network;
mod policy;
mod process_tree;
mod procfs;
pub mod resources;
mod sandbox;
mod seatbelt;
mod spawn;
mod terminal;

pub use confinement::{ExtraAccess, WriteConfinement};
pub use memory_limit::MemoryLimit;
pub use network::{ConnectionError, ConnectionGate, Destination, Route};
pub use policy::{
    CommandPolicy, FilePolicy, HiddenPaths, NetworkPolicy, PathCallback, ProtectedPaths,
    Protection, is_harmless_git_key, list_git_config,
};
pub use process_tree::ProcessTree;
pub use sandbox::{Sandbox, SandboxMechanism};
pub use spawn::{
    Child, PreExec, Program, Reaper, find_program, open_pipe, own_executable, run_and_capture,
};
pub use terminal::{PseudoTerminal, TerminalActivity};

/// Locks `mutex` and ignores poisoning: the data behind this crate's mutexes stays valid after a
/// panic.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
