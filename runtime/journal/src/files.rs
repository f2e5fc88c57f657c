//! The layout of one session's folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use serde_json::Value;
use troupe_core::{CallId, Digest, Payload, SessionId};

use super::{JournalError, JournalInfo, Store, SyncQueue, UnsyncedWrites, delta};

/// A value whose JSON is longer than this is kept as a blob, so that the journal stays quick to read.
const INLINE_BYTES: usize = 2048;
const DELTA_SUFFIX: &str = ".delta";

pub(super) const SESSIONS_FOLDER: &str = "sessions";
pub(super) const JOURNAL_FILE: &str = "journal.jsonl";
pub(super) const CHECKPOINT_FILE: &str = "checkpoint.json";

/// One stored session: its journal in a store, and its folder of blobs and logs.
#[derive(Clone, Debug)]
pub struct SessionFiles {
    store: Store,
    id: SessionId,
    folder: Arc<Path>,
    unsynced: Arc<UnsyncedWrites>,
}

impl SessionFiles {
    pub(super) fn new(store: Store, id: SessionId, folder: PathBuf) -> Self {
        Self { store, id, folder: folder.into(), unsynced: Arc::default() }
    }

    /// The session's id.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// The store that the session is in, where its parent and sub-agents can be found too.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The folder with the session's files.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The journal's file. It exists only with the default [`FileStore`](super::FileStore).
    pub fn journal_path(&self) -> PathBuf {
        self.folder.join(JOURNAL_FILE)
    }

    /// Where the journal ends, and when it was last written.
    pub fn journal_info(&self) -> Result<JournalInfo, JournalError> {
        let info = self.store.journals().info(&self.id)?;
        info.ok_or_else(|| JournalError::NotFound(self.id.to_string()))
    }

    pub(super) fn has_journal(&self) -> bool {
        self.journal_info().is_ok()
    }

    /// Whether some process has the session open.
    pub fn is_in_use(&self) -> bool {
        self.store.journals().is_locked(&self.id)
    }

    /// The path of the log with the full output of `call`.
    pub fn log_path(&self, call: CallId, extension: &str) -> PathBuf {
        self.folder.join(format!("{call}.{extension}"))
    }

    /// A folder for commands' temporary files, as a path from Troupe's home.
    pub fn temp_folder(&self) -> PathBuf {
        [SESSIONS_FOLDER, self.id.as_str(), "tmp"].iter().collect()
    }

    pub(super) fn blobs(&self) -> PathBuf {
        self.folder.join("blobs")
    }

    /// The path of a blob that is stored whole, as an image always is.
    pub fn blob_path(&self, digest: Digest) -> PathBuf {
        self.blobs().join(digest.to_string())
    }

    fn delta_path(&self, digest: Digest) -> PathBuf {
        self.blobs().join(format!("{digest}{DELTA_SUFFIX}"))
    }

    /// Every blob of the session, with its file.
    pub fn blob_files(&self) -> impl Iterator<Item = (Digest, PathBuf)> + use<> {
        fs::read_dir(self.blobs()).into_iter().flatten().filter_map(|entry| {
            let path = entry.ok()?.path();
            let digest = path.file_name()?.to_str()?.trim_end_matches(DELTA_SUFFIX).parse().ok()?;
            Some((digest, path))
        })
    }

    /// Stores `content` whole, and only once however often it is given.
    pub fn put_blob(&self, content: &[u8]) -> io::Result<Digest> {
        let digest = Digest::of(content);
        let path = self.blob_path(digest);
        if self.read_whole_blob(digest).is_err() {
            fs::create_dir_all(self.blobs())?;
            write_atomically(&path, content)?;
        }
        self.unsynced.add_new(&path, 1);
        Ok(digest)
    }

    /// Stores a version of a file. If it is much like the blob `earlier`, only the differences are stored.
    pub fn put_version(&self, content: &[u8], earlier: Option<Digest>) -> io::Result<Digest> {
        let digest = Digest::of(content);
        let path = self.delta_path(digest);
        if self.read_delta(digest).is_err() {
            let is_stored_whole = self.blob_path(digest).exists();
            let delta = match earlier {
                Some(earlier) if !is_stored_whole => self.encode_delta(content, earlier),
                _ => None,
            };
            let Some(delta) = delta else { return self.put_blob(content) };
            write_atomically(&path, &delta)?;
        }
        self.unsynced.add_new(&path, 1);
        Ok(digest)
    }

    fn encode_delta(&self, content: &[u8], earlier: Digest) -> Option<Vec<u8>> {
        let base = match fs::read(self.delta_path(earlier)) {
            Ok(delta) => delta::base_of(&delta)?,
            Err(_) => earlier,
        };
        delta::encode(&self.read_whole_blob(base).ok()?, base, content)
    }

    /// Returns `value` as a record can hold it: inline if it is small, or else as a blob.
    pub fn put_value(&self, value: Value) -> io::Result<Payload> {
        let json = value.to_string();
        if json.len() <= INLINE_BYTES {
            return Ok(Payload::Inline(value));
        }
        self.put_blob(json.as_bytes()).map(Payload::Blob)
    }

    /// What has been written through this value and its clones, and not yet synced.
    #[doc(hidden)]
    pub fn unsynced(&self) -> &Arc<UnsyncedWrites> {
        &self.unsynced
    }

    /// Requests a sync, whose result goes to `done`. If this returns a queue, the caller must run a
    /// round of it, on a thread that may block.
    #[doc(hidden)]
    pub fn request_sync(
        &self,
        done: impl FnOnce(Result<(), JournalError>) + Send + 'static,
    ) -> Option<Arc<SyncQueue>> {
        let is_first = self.store.sync_queue().push(self.unsynced.clone(), Box::new(done));
        is_first.then(|| self.store.sync_queue().clone())
    }

    /// Blocks until all that has been written is on the disk.
    #[doc(hidden)]
    pub fn sync(&self) -> Result<(), JournalError> {
        self.request_sync(drop);
        self.store.sync_queue().run_round();
        self.unsynced.check()
    }

    /// The JSON text of a value from [`put_value`](Self::put_value).
    pub fn read_value_json(&self, payload: &Payload) -> io::Result<String> {
        match payload {
            Payload::Inline(value) => Ok(value.to_string()),
            Payload::Blob(digest) => {
                String::from_utf8(self.read_blob(*digest)?).map_err(io::Error::other)
            }
        }
    }

    /// The content of a blob. It is checked, since a power cut can leave a name without its content.
    pub fn read_blob(&self, digest: Digest) -> io::Result<Vec<u8>> {
        match self.read_whole_blob(digest) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.read_delta(digest),
            whole => whole,
        }
    }

    fn read_whole_blob(&self, digest: Digest) -> io::Result<Vec<u8>> {
        verify_digest(Some(fs::read(self.blob_path(digest))?), digest)
    }

    fn read_delta(&self, digest: Digest) -> io::Result<Vec<u8>> {
        let delta = fs::read(self.delta_path(digest))?;
        let base = delta::base_of(&delta).map(|base| fs::read(self.blob_path(base))).transpose()?;
        verify_digest(base.and_then(|base| delta::decode(&base, &delta)), digest)
    }
}

fn verify_digest(content: Option<Vec<u8>>, digest: Digest) -> io::Result<Vec<u8>> {
    let damaged = || io::Error::new(io::ErrorKind::InvalidData, "its copy is damaged");
    content.filter(|content| Digest::of(content) == digest).ok_or_else(damaged)
}

/// Writes `path` so that it is never seen half written.
pub(super) fn write_atomically(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_extension(format!("{:x}", fastrand::u64(..)));
    let written = fs::write(&draft, content).and_then(|()| fs::rename(&draft, path));
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written
}
