//! What a session is allowed to do: its project's rules and hooks, and its own autonomy level.
//!
//! `troupe-permissions` evaluates the rules. This folder gathers them from their sources.

mod hooks;
mod project;
mod session;
mod sources;
mod warnings;

pub use project::{Guard, RestrictionError};
pub use session::Rights;
pub use sources::GuardSources;
pub use warnings::not_carried_over;
