//! Starting, confining and ending processes, and sharing out the descriptors and threads that they take.
//!
//! A [`Sandbox`] holds the commands of one workspace, each to its [`CommandPolicy`]. A [`Confinement`]
//! is the lighter limit on Troupe's own writes. Programs embed `troupe-actors`; this crate is one of
//! its internals.

mod confinement;
pub mod deadline;
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has a broker"))]
mod git_config;
#[cfg(target_os = "linux")]
mod linux;
mod memory_limit;
mod network;
mod policy;
mod process_tree;
mod program_output;
mod protected;
mod reaper;
pub mod resources;
mod sandbox;
mod seatbelt;
mod spawn;

pub use confinement::{Confinement, Reach};
pub use git_config::{is_harmless_git_key, list_git_config};
pub use memory_limit::MemoryLimit;
pub use network::{ConnectionError, ConnectionGate, Destination, Route};
pub use policy::{CommandPolicy, FilePolicy, HiddenPaths, NetworkPolicy, PathCallback};
pub use process_tree::ProcessTree;
pub use program_output::output_of;
pub use protected::{ProtectedPaths, Protection};
pub use reaper::Reaper;
pub use sandbox::{Mechanism, Sandbox};
pub use spawn::{Child, PreExec, Program, open_pipe};

/// Locks `mutex`. What this crate's mutexes guard stays sound if a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
