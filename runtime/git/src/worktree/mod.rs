//! Worktrees give a session its own checkout and branch. Every step is safe to repeat after a crash.
//!
//! A checkout is a separate repository that borrows the objects of its source. So an agent can do anything
//! with git there, and cannot reach other branches. When the session stops, its work is committed and
//! fetched onto its branch. Another session can then reuse the checkout at the same path, where the build
//! caches are still valid.
//!
//! `checkout` holds the pool and the operations on one checkout. `prepare`, `reopen` and `finalize` are
//! the stages of a session's use of a checkout.

mod checkout;
mod current_patch;
mod finalize;
pub(crate) mod merge;
mod path_mapping;
mod prepare;
mod reopen;

pub use checkout::cleanup::{CheckoutRemoval, CheckoutSummary, all_checkouts, remove_checkout};
pub use checkout::pool::{CheckoutVisit, borrowed_objects, has_changed_hands};
pub use checkout::set_aside::{forget_set_aside, set_aside_folder};
pub use checkout::{Checkout, PathFilter, Retention};
pub use current_patch::current_patch;
pub use finalize::{SettleRequest, Settlement, settle};
pub use path_mapping::PathMapping;
pub use prepare::{PrepareRequest, SetupRunner, prepare_checkout};
pub use reopen::reopen;
