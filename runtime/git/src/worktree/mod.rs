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
pub use checkout::pool::{CheckoutUseGuard, borrowed_objects_root, is_reassigned_since};
pub use checkout::set_aside::{remove_saved_ignored_files, saved_ignored_files_folder};
pub use checkout::{Checkout, CheckoutPolicy, PathFilter};
pub use current_patch::current_patch;
pub use finalize::{FinalizeRequest, FinalizedWorktree, finalize_worktree};
pub use path_mapping::PathMapping;
pub use prepare::{PrepareRequest, SetupRunner, prepare_checkout};
pub use reopen::reopen;
