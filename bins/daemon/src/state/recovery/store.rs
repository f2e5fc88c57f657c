//! The folders of recovery records.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::thread::JoinHandle;

use super::backlog::Backlog;
use super::record::{RecoveryRecord, RestoredKey, WorkId};
use super::vault::SecretVault;
use crate::paths::DaemonPaths;
use crate::protocol::{Context, Fault};
use crate::state::runtimes::ProjectRuntime;
use crate::sync::block_in_place;

#[derive(Clone, Copy)]
pub(crate) enum Bucket {
    /// Running work, which the next daemon resumes if this daemon stops or dies.
    Running,
    /// Evicted sessions, which this daemon reopens on demand.
    Evicted,
}

/// Only a daemon's work outlives its process, so only a daemon saves and loads records. Any host
/// removes the records of work that it takes over, so that the next daemon does not run that work
/// again.
pub(crate) struct RecoveryStore {
    paths: DaemonPaths,
    /// `None` in a host that is not a daemon.
    vault: Option<SecretVault>,
    backlog: Backlog,
}

impl RecoveryStore {
    /// The store of a host that is not a daemon.
    pub(crate) fn disabled(paths: DaemonPaths) -> Self {
        Self { paths, vault: None, backlog: Backlog::default() }
    }

    /// The daemon's store. The folder must be private, and this process must hold its lock. This
    /// blocks.
    pub(crate) fn open(paths: DaemonPaths) -> io::Result<Self> {
        let mut store = Self { vault: Some(SecretVault::new()?), ..Self::disabled(paths) };
        store.clear_evicted();
        fs::create_dir_all(store.folder(Bucket::Evicted))?;
        fs::create_dir_all(store.folder(Bucket::Running))?;
        store.backlog = Backlog::new(store.list_running());
        Ok(store)
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.vault.is_some()
    }

    pub(crate) fn backlog(&self) -> &Backlog {
        &self.backlog
    }

    /// Returns `None` if the store is disabled.
    pub(crate) fn new_record(
        &self,
        work: WorkId,
        project: &ProjectRuntime,
    ) -> Option<RecoveryRecord> {
        Some(RecoveryRecord::new(work, project, self.vault.as_ref()?))
    }

    /// Puts back a record's secrets, from this daemon's memory or else from `client_context`.
    pub(crate) fn restore_key(
        &self,
        record: &RecoveryRecord,
        client_context: &Context,
    ) -> Result<RestoredKey, Fault> {
        record.restore_key(self.vault.as_ref(), client_context)
    }

    /// A failure is only logged, because the work still runs and can be resumed by hand.
    pub(crate) fn save(&self, bucket: Bucket, record: &RecoveryRecord) {
        let written = block_in_place(|| {
            let mut file = tempfile::NamedTempFile::new_in(self.folder(bucket))?;
            file.write_all(&serde_json::to_vec(record)?)?;
            file.persist(self.path(bucket, record.work())).map_err(io::Error::from)
        });
        if let Err(error) = written {
            tracing::warn!("{} will not come back by itself: {error}", record.work());
        }
    }

    pub(crate) fn load(&self, bucket: Bucket, work: &WorkId) -> Option<RecoveryRecord> {
        if !self.is_enabled() {
            return None;
        }
        block_in_place(|| RecoveryRecord::read(&self.path(bucket, work)).ok())
    }

    pub(crate) fn remove(&self, bucket: Bucket, work: &WorkId) {
        let _ = block_in_place(|| fs::remove_file(self.path(bucket, work)));
    }

    /// Notes that this host runs `work`, so that no earlier record of it applies.
    pub(crate) fn take_over(&self, work: &WorkId) {
        self.backlog.remove(work);
        // A daemon overwrites the records itself.
        if !self.is_enabled() {
            block_in_place(|| {
                self.remove(Bucket::Running, work);
                self.remove(Bucket::Evicted, work);
            });
        }
    }

    /// Gives up on resuming `work`. Does nothing unless the work is in the backlog.
    pub(crate) fn abandon(&self, work: &WorkId) {
        if self.backlog.remove(work) {
            tracing::info!("{work} will not be resumed");
            self.remove(Bucket::Running, work);
        }
    }

    pub(crate) fn abandon_backlog(&self) {
        for work in self.backlog.work() {
            self.abandon(&work);
        }
    }

    /// Moves the evicted sessions' records aside, which blocks, and returns the thread that deletes
    /// them. There may be many. Whatever is left when the process exits, the next daemon deletes.
    pub(crate) fn clear_evicted(&self) -> JoinHandle<()> {
        let trash = self.paths.trash();
        let _ = fs::create_dir_all(&trash)
            .and_then(|()| tempfile::tempdir_in(&trash))
            .and_then(|target| fs::rename(self.folder(Bucket::Evicted), target.keep()));
        std::thread::spawn(|| drop(fs::remove_dir_all(trash)))
    }

    /// A record that cannot be read is left where it is, for a later release or for the user.
    fn list_running(&self) -> Vec<WorkId> {
        let Ok(entries) = fs::read_dir(self.folder(Bucket::Running)) else { return Vec::new() };
        let mut running = Vec::new();
        for path in entries.flatten().map(|entry| entry.path()) {
            if path.extension() != Some("json".as_ref()) {
                continue;
            }
            match RecoveryRecord::read(&path) {
                Ok(record) => running.push(record.work().clone()),
                Err(error) => tracing::warn!("{}: {error}", path.display()),
            }
        }
        running
    }

    fn folder(&self, bucket: Bucket) -> PathBuf {
        match bucket {
            Bucket::Running => self.paths.running_records(),
            Bucket::Evicted => self.paths.evicted_records(),
        }
    }

    fn path(&self, bucket: Bucket, work: &WorkId) -> PathBuf {
        self.folder(bucket).join(format!("{work}.json").replace([' ', '/'], "-"))
    }
}
