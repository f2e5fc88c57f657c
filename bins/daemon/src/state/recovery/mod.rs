//! What it takes to reopen a session or resume a fleet, kept on disk without secrets.

mod backlog;
mod record;
mod secrets;
mod store;
mod vault;

pub(crate) use record::{RecoveryRecord, RestoredKey, WorkId};
pub(crate) use store::{Bucket, RecoveryStore};
