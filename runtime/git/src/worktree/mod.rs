//! Worktrees: a checkout and a branch of a session's own. Each step can be taken again after a crash.
//!
//! A checkout is a repository of its own, which borrows the objects of the one that it was made from. So
//! an agent can do anything with git there, and reach no one else's branches. When its session stops, its
//! work is committed and fetched onto its branch. The checkout can then go to another session, at the same
//! path, where its build caches are still good.

mod changes;
mod cleanup;
mod commit;
mod fill;
mod hand_back;
mod ignored;
mod include;
mod index;
mod mapping;
mod message;
mod migrate;
mod pool;
mod prepare;
mod publish;
mod record;
mod reopen;
mod repository;
mod set_aside;
mod settle;
mod setup;
mod setup_reuse;
mod staging;

pub use changes::current_patch;
pub use cleanup::{CheckoutRemoval, CheckoutSummary, all_checkouts, remove_checkout};
pub use mapping::PathMapping;
pub use pool::{Checkout, CheckoutVisit, borrowed_objects, has_changed_hands};
pub use prepare::{PathFilter, PrepareRequest, SetupRunner};
pub use reopen::reopen;
pub use set_aside::{forget_set_aside, set_aside_folder};
pub use settle::{SettleRequest, Settlement, settle};

/// What becomes of a checkout when its session stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retention {
    /// It stays if the agent changed anything, since a person is going to look.
    KeepWithWork,
    /// It is free for another session, once all its work is elsewhere.
    Reuse,
}
