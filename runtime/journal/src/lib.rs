//! Stored sessions. Each has an append-only journal of records, and a folder for blobs and logs.
//!
//! A [`JournalStore`] holds the journals: [`FileStore`] as files of JSON Lines, [`MemoryStore`] in
//! memory. The other types work the same over any store. [`Store`] finds sessions, [`Journal`] writes
//! one, and [`Reader`], [`History`] and [`Summary`] read one. Everything here blocks.

mod checkpoint;
pub mod conformance;
mod delta;
pub mod disk;
mod error;
mod file_store;
mod file_sync;
mod files;
mod history;
mod memory_store;
mod reader;
mod sessions;
mod store;
mod summary;
mod sync_queue;
mod writer;

pub use error::JournalError;
pub use file_store::{FileStore, lock_with_timeout};
pub use files::SessionFiles;
pub use history::{History, HistoryIter};
pub use memory_store::MemoryStore;
pub use reader::Reader;
pub use sessions::Store;
pub use store::{JournalInfo, JournalReader, JournalStore, JournalWriter, SyncTarget};
pub use summary::Summary;
pub use sync_queue::{SyncQueue, UnsyncedWrites};
pub use writer::Journal;

#[cfg(test)]
mod tests;
