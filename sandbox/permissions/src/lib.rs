//! Decides what agents may do. A [`PermissionChecker`] checks each call against the rules, and [`SessionPaths`]
//! builds the file policy that the sandbox enforces. This crate is an internal part of
//! `troupe-actors`, which is the crate to embed.
//!
//! Each folder uses only the folders listed before it:
//!
//! - `shell` parses a command into the things that it does.
//! - `programs` knows what common programs do with their arguments.
//! - `rules` matches allow, ask and deny rules.
//! - `places` says which paths are writable, protected or hidden.
//! - `checker` combines these into a decision.
//! - `trust` pins a project's settings and hooks.

mod checker;
mod paths;
mod places;
mod policy;
mod programs;
mod rules;
mod shell;
mod trust;

pub use checker::{
    DownloadScope, PermissionChecker, PermissionRequest, PermissionVerdict, TypingState,
};
pub use paths::real_path;
pub use places::{
    CommitSigning, Repository, SessionPaths, UserEnvironment, WorktreeSource, is_git_setting_true,
};
pub use policy::{Policy, PolicyViolation};
pub use programs::is_package_tool;
pub use rules::{CLAUDE_AGENT_TYPES, Rules, variant_name};
pub use shell::split_command;
pub use trust::{
    ClaudeFiles, PROJECT_VARIABLES, ProjectSettings, TRUSTED_ROOT_VARIABLE, TrustError, TrustStore,
    trusted_command,
};

#[cfg(test)]
mod tests;
