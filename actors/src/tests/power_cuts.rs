//! A disk that remembers what was synced, so that a power cut can lose the rest.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use troupe_journal::SessionFiles;

#[derive(Clone, Default)]
pub(super) struct SimulatedDisk {
    /// How long each file was when it was last synced.
    synced_bytes: Arc<Mutex<HashMap<PathBuf, u64>>>,
    ignores_syncs: bool,
}

impl SimulatedDisk {
    pub(super) fn sync(&self, path: &Path) {
        if !self.ignores_syncs {
            let length = path.metadata().unwrap().len();
            self.synced_bytes.lock().unwrap().insert(path.to_owned(), length);
        }
    }

    /// A disk that makes the runtime behave as if it never synced.
    pub(super) fn ignoring_syncs() -> Self {
        Self { ignores_syncs: true, ..Self::default() }
    }

    /// Drops some or all of the journal's unsynced tail, and empties some of the unsynced blobs.
    /// Returns the journal's new length.
    pub(super) fn cut_power(&self, files: &SessionFiles, rng: &mut Rng) -> u64 {
        let mut synced_bytes = self.synced_bytes.lock().unwrap();
        // The blobs are sorted so that a seed always loses the same number of them.
        for blob in BTreeSet::from_iter(files.blob_files().map(|(_, file)| file)) {
            if !synced_bytes.contains_key(&blob) && rng.bool() {
                fs::write(blob, "").unwrap();
            }
        }
        let journal = File::options().write(true).open(files.journal_path()).unwrap();
        let written = journal.metadata().unwrap().len();
        let synced =
            synced_bytes.get(&files.journal_path()).copied().unwrap_or_default().min(written);
        let kept = if rng.bool() { synced } else { rng.u64(synced..=written) };
        journal.set_len(kept).unwrap();
        synced_bytes.insert(files.journal_path(), synced);
        kept
    }
}
