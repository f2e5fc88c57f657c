//! Worktrees, snapshots and merges, through the `git` command.
//!
//! A repository's settings can name programs, and an agent at `high` autonomy can write those settings.
//! So hooks are disabled, and git may write only what the current operation needs. This crate is an
//! internal part of `troupe-actors`, which is the crate that programs embed.
//!
//! [`worktree`] and [`snapshot`] do not depend on each other. Both build on `repository`, which builds
//! on `command`.

mod command;
mod error;
pub mod folders;
mod lock;
mod repository;
pub mod snapshot;
pub mod worktree;

pub use command::git::Git;
pub use error::{Conflict, GitError, is_resource_shortage};
pub use repository::branches::Branches;
pub use repository::signing::sign;
pub use repository::source::SourceCheckout;
pub use repository::transfer::{
    create_bundle, fetch_repository, fetched_repositories, import_bundle,
};
pub use worktree::merge::{Merged, merge};
