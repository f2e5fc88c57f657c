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
pub use error::{Conflict, GitError, tells_of_shortage};
pub use repository::branches::Branches;
pub use repository::signing::sign;
pub use repository::source::SourceCheckout;
pub use repository::transfer::{bundle, fetched, fetched_repositories, unbundle};
pub use worktree::merge::{Merged, merge};
