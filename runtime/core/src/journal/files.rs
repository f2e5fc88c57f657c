//! The layout of one session's folder.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use crate::{CallId, Digest, Payload, SessionId};

/// A value whose JSON is longer than this is kept as a blob, so that the journal stays quick to read.
const INLINE_BYTES: usize = 2048;

/// Where a session keeps its journal, blobs and logs.
#[derive(Clone, Debug)]
pub struct SessionFiles {
    pub(super) id: SessionId,
    pub(super) folder: Arc<Path>,
}

impl SessionFiles {
    /// The session.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// The journal.
    pub fn journal(&self) -> PathBuf {
        self.folder.join("journal.jsonl")
    }

    /// Whether some process has the session open. One that is about to open it waits out this look.
    pub fn is_in_use(&self) -> bool {
        let held = fs::File::open(self.journal()).map(|journal| journal.try_lock_shared());
        matches!(held, Ok(Err(fs::TryLockError::WouldBlock)))
    }

    /// The place for the full output of `call`.
    pub fn log(&self, call: CallId, extension: &str) -> PathBuf {
        self.folder.join(format!("{call}.{extension}"))
    }

    /// A folder for its commands' temporary files, as a path from Troupe's home.
    pub fn temporary(&self) -> PathBuf {
        ["sessions", self.id.as_str(), "tmp"].iter().collect()
    }

    pub(super) fn checkpoint(&self) -> PathBuf {
        self.folder.join("checkpoint.json")
    }

    pub(super) fn blobs(&self) -> PathBuf {
        self.folder.join("blobs")
    }

    /// The place of a blob.
    pub fn blob(&self, digest: Digest) -> PathBuf {
        self.blobs().join(digest.to_string())
    }

    /// The blobs that there are.
    pub fn digests(&self) -> impl Iterator<Item = Digest> + use<> {
        let entries = fs::read_dir(self.blobs()).into_iter().flatten();
        entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
    }

    /// Keeps `content`, once however often it is given.
    pub fn put_blob(&self, content: &[u8]) -> io::Result<Digest> {
        let digest = Digest::of(content);
        let path = self.blob(digest);
        if !path.exists() {
            fs::create_dir_all(self.blobs())?;
            replace(&path, content)?;
        }
        Ok(digest)
    }

    /// Makes `value` fit for the journal.
    pub fn put_value(&self, value: Value) -> io::Result<Payload> {
        let json = value.to_string();
        if json.len() <= INLINE_BYTES {
            return Ok(Payload::Inline(value));
        }
        self.put_blob(json.as_bytes()).map(Payload::Blob)
    }

    /// The JSON text of a value that was kept.
    pub fn json(&self, payload: &Payload) -> io::Result<String> {
        match payload {
            Payload::Inline(value) => Ok(value.to_string()),
            Payload::Blob(digest) => fs::read_to_string(self.blob(*digest)),
        }
    }
}

/// Writes `path` so that it is never seen half written.
pub(super) fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_extension(format!("{:x}", fastrand::u64(..)));
    fs::write(&draft, content).and_then(|()| fs::rename(&draft, path)).inspect_err(|_| {
        let _ = fs::remove_file(&draft);
    })
}
