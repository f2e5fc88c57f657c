//! What agents may do. A [`Judge`] decides on each call from its words, and [`Places`] tells the sandbox
//! what to hold a command to. Programs embed `troupe-actors`; this crate is one of its internals.

mod address;
mod claude_files;
mod commands;
mod connections;
mod hook_scripts;
mod judge;
mod places;
mod policy;
mod programs;
mod rules;
mod shell;
mod trust;

pub use claude_files::ClaudeFiles;
pub use hook_scripts::{PROJECT_VARIABLES, TRUSTED_ROOT_VARIABLE, trusted_command};
pub use judge::{Demand, DownloadScope, Judge, Verdict};
pub use places::{
    CommitSigning, Places, Repository, Surroundings, WorktreeSource, is_git_setting_true, real_path,
};
pub use policy::{Forbidden, Policy};
pub use programs::is_package_tool;
pub use rules::{CLAUDE_AGENT_TYPES, Rules, variant_name};
pub use trust::{Project, TrustError, TrustStore};

#[cfg(test)]
mod tests;
