//! What a session is allowed to do: its project's rules and hooks, and its own autonomy level.
//!
//! `troupe-permissions` evaluates the rules. This folder gathers them from their sources.

mod hooks;
mod project;
mod session;
mod sources;
mod warnings;

pub use project::{ProjectPolicy, RestrictionError};
pub use session::SessionPermissions;
pub use sources::PolicySources;
pub use warnings::unsupported_claude_settings;
