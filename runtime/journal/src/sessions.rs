//! Finding and creating the sessions of one Troupe home.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use troupe_core::{Digest, SessionId};

use super::error::io_error;
use super::files::{SESSIONS_FOLDER, write_atomically};
use super::{FileStore, JournalError, JournalStore, SessionFiles, SyncQueue};
use crate::disk;

/// The sessions of one Troupe home: their folders, and the store that has their journals.
#[derive(Clone)]
pub struct Store {
    home: Arc<Path>,
    journals: Arc<dyn JournalStore>,
    sync_queue: Arc<SyncQueue>,
}

impl Store {
    /// The sessions under `home`, with their journals in files. Nothing is created until a session is.
    pub fn new(home: &Path) -> Self {
        Self::with_journals(home, Arc::new(FileStore::new(home)))
    }

    /// The sessions whose journals are in `journals`, with their blobs and logs under `home`.
    pub fn with_journals(home: &Path, journals: Arc<dyn JournalStore>) -> Self {
        let sync_queue = Arc::new(SyncQueue::new(journals.clone()));
        Self { home: home.into(), journals, sync_queue }
    }

    /// Makes the folder of a new session, readable by the user alone.
    pub fn create(&self) -> Result<SessionFiles, JournalError> {
        let sessions_folder = self.home.join(SESSIONS_FOLDER);
        disk::make_private_folder(&sessions_folder).map_err(io_error(&sessions_folder))?;
        loop {
            let files = self.files(SessionId::random());
            match DirBuilder::new().mode(0o700).create(files.folder()) {
                Ok(()) => return Ok(files),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(io_error(&sessions_folder)(error)),
            }
        }
    }

    /// The session called `id`, whose folder is made if it is missing. This is for an id that was
    /// chosen, and journalled elsewhere, before the session began.
    pub fn create_with_id(&self, id: &SessionId) -> Result<SessionFiles, JournalError> {
        if !is_valid_id(id.as_str()) {
            return Err(JournalError::NotFound(id.to_string()));
        }
        let files = self.files(id.clone());
        disk::make_private_folder(files.folder()).map_err(io_error(files.folder()))?;
        Ok(files)
    }

    /// Copies a session, which may be running. Its blobs are shared, not stored again.
    pub fn copy(&self, original: &SessionFiles) -> Result<SessionFiles, JournalError> {
        let copy = self.create()?;
        // The journal goes first, so that every blob that it refers to is there to be linked.
        let copied = self
            .journals
            .copy(original.id(), copy.id())
            .and_then(|()| link_blobs(original, &copy).map_err(io_error(copy.folder())));
        if let Err(error) = copied {
            let _ = self.journals.open(copy.id()).and_then(|writer| writer.delete());
            let _ = fs::remove_dir_all(copy.folder());
            return Err(error);
        }
        Ok(copy)
    }

    /// The session called `id`, if it has begun.
    pub fn get(&self, id: &SessionId) -> Option<SessionFiles> {
        Some(self.files(id.clone())).filter(SessionFiles::has_journal)
    }

    /// The session whose id is `prefix`, or starts with it.
    pub fn find(&self, prefix: &str) -> Result<SessionFiles, JournalError> {
        let id = prefix.trim().to_ascii_lowercase();
        if !is_valid_id(&id) {
            return Err(JournalError::NotFound(prefix.into()));
        }
        if let Some(files) = self.get(&SessionId::from(id.clone())) {
            return Ok(files);
        }
        let mut matches =
            self.all()?.into_iter().filter(|files| files.id().as_str().starts_with(&id));
        match (matches.next(), matches.next()) {
            (Some(files), None) => Ok(files),
            (Some(_), Some(_)) => Err(JournalError::Ambiguous(id)),
            (None, _) => Err(JournalError::NotFound(id)),
        }
    }

    /// Every session, the last written first.
    pub fn all(&self) -> Result<Vec<SessionFiles>, JournalError> {
        let mut journals = self.journals.list()?;
        journals.sort_by_key(|journal| Reverse(journal.updated));
        Ok(journals.into_iter().map(|journal| self.files(journal.session)).collect())
    }

    /// The session that last ran in `folder`.
    pub fn latest_in(&self, folder: &Path) -> Result<SessionFiles, JournalError> {
        let id = fs::read_to_string(self.latest_marker(folder)).unwrap_or_default();
        self.find(&id).map_err(|_| JournalError::NoneInFolder(folder.to_owned()))
    }

    /// Notes that `session` is the session that last ran in `folder`.
    pub fn mark_latest(&self, folder: &Path, session: &SessionFiles) -> Result<(), JournalError> {
        let markers = self.latest_markers();
        let marker = self.latest_marker(folder);
        disk::make_private_folder(&markers).map_err(io_error(&markers))?;
        write_atomically(&marker, session.id().as_str().as_bytes()).map_err(io_error(&markers))?;
        session.unsynced().add_new(&marker, 1);
        Ok(())
    }

    pub(super) fn journals(&self) -> &dyn JournalStore {
        &*self.journals
    }

    pub(super) fn sync_queue(&self) -> &Arc<SyncQueue> {
        &self.sync_queue
    }

    /// Holds a small file for each project folder, which names the latest session there.
    fn latest_markers(&self) -> PathBuf {
        self.home.join("latest")
    }

    fn latest_marker(&self, folder: &Path) -> PathBuf {
        self.latest_markers().join(Digest::of(folder.as_os_str().as_bytes()).to_string())
    }

    fn files(&self, id: SessionId) -> SessionFiles {
        let folder = self.home.join(SESSIONS_FOLDER).join(id.as_str());
        SessionFiles::new(self.clone(), id, folder)
    }
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Store").field("home", &self.home).finish_non_exhaustive()
    }
}

/// An id names a folder, so it must not be able to name any other path.
fn is_valid_id(id: &str) -> bool {
    !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

fn link_blobs(original: &SessionFiles, copy: &SessionFiles) -> io::Result<()> {
    fs::create_dir(copy.blobs())?;
    for (_, blob) in original.blob_files() {
        let link = copy.blobs().join(blob.file_name().unwrap_or_default());
        copy.unsynced().add_new(&link, 0);
        if fs::hard_link(&blob, &link).is_err() {
            fs::copy(&blob, &link)?;
        }
    }
    Ok(())
}
