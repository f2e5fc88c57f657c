//! Worktrees, snapshots and merges, through the `git` command.
//!
//! A repository's settings can name programs, and an agent at `high` can write those settings. So hooks
//! are off, and git is confined to what the job at hand must write. Programs embed `troupe-actors`; this
//! crate is one of its internals.

mod branches;
mod command;
mod diff;
mod error;
pub mod folders;
mod layout;
mod lock;
mod merge;
mod programs;
mod signing;
pub mod snapshot;
mod source;
mod status;
mod transfer;
pub mod worktree;

pub use branches::Branches;
pub use command::Git;
pub use error::{GitError, tells_of_shortage};
pub use merge::{Conflict, Merged, merge};
pub use signing::sign;
pub use source::SourceCheckout;
pub use transfer::{bundle, fetched, fetched_repositories, unbundle};
