//! The folder that holds all of a user's sessions.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Disk, JournalError, SessionFiles, SyncQueue, at, files};
use crate::{Digest, SessionId, disk};

/// Finds and creates sessions under a Troupe home folder.
#[derive(Clone, Debug)]
pub struct Store {
    sessions: PathBuf,
    /// A small file for each project folder, naming its latest session.
    latest: PathBuf,
    sync_queue: Arc<SyncQueue>,
}

impl Store {
    /// The store under `home`. Nothing is created until a session is.
    pub fn new(home: &Path) -> Self {
        Self {
            sessions: home.join("sessions"),
            latest: home.join("latest"),
            sync_queue: Arc::default(),
        }
    }

    /// Has `disk` do its syncing, in place of the operating system.
    #[doc(hidden)]
    pub fn synced_by(self, disk: Box<dyn Disk>) -> Self {
        Self { sync_queue: SyncQueue::new(disk).into(), ..self }
    }

    /// Makes the folder of a new session, readable by the user alone.
    pub fn create(&self) -> Result<SessionFiles, JournalError> {
        disk::make_private_folder(&self.sessions).map_err(at(&self.sessions))?;
        loop {
            let files = self.files(SessionId::random());
            match DirBuilder::new().mode(0o700).create(&files.folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                result => return result.map(|()| files).map_err(at(&self.sessions)),
            }
        }
    }

    /// The session called `id`, whose folder is made if it is missing. For an id that was chosen,
    /// and journalled elsewhere, before the session began.
    pub fn claim(&self, id: &SessionId) -> Result<SessionFiles, JournalError> {
        if id.0.is_empty() || !id.0.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Err(JournalError::NotFound(id.to_string()));
        }
        let files = self.files(id.clone());
        disk::make_private_folder(&files.folder).map_err(at(&files.folder))?;
        Ok(files)
    }

    /// Copies a session, which may be running. Its blobs are shared, not stored again.
    pub fn copy(&self, original: &SessionFiles) -> Result<SessionFiles, JournalError> {
        let copy = self.create()?;
        // In this order, whatever the copied journal refers to is there to be linked.
        let _ = fs::copy(original.checkpoint(), copy.checkpoint());
        let copied = fs::copy(original.journal(), copy.journal()).and_then(|_| {
            fs::create_dir(copy.blobs())?;
            original.blob_files().try_for_each(|(_, blob)| {
                let link = copy.blobs().join(blob.file_name().unwrap_or_default());
                copy.unsynced.add_new(&link, 0);
                fs::hard_link(&blob, &link).or_else(|_| fs::copy(&blob, &link).map(drop))
            })
        });
        copied.map(|()| copy.clone()).map_err(|error| {
            let _ = fs::remove_dir_all(&copy.folder);
            at(&copy.folder)(error)
        })
    }

    /// The session called `id`, if it has begun.
    pub fn exactly(&self, id: &SessionId) -> Option<SessionFiles> {
        Some(self.files(id.clone())).filter(|it| it.journal().exists())
    }

    /// The session whose id is `prefix`, or starts with it.
    pub fn find(&self, prefix: &str) -> Result<SessionFiles, JournalError> {
        let id = prefix.trim().to_ascii_lowercase();
        if id.is_empty() || !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Err(JournalError::NotFound(prefix.into()));
        }
        let exact = self.files(SessionId(id.clone()));
        if exact.journal().exists() {
            return Ok(exact);
        }
        let mut found = self.all()?.into_iter().filter(|files| files.id.0.starts_with(&id));
        match (found.next(), found.next()) {
            (Some(files), None) => Ok(files),
            (Some(_), Some(_)) => Err(JournalError::Ambiguous(id)),
            (None, _) => Err(JournalError::NotFound(id)),
        }
    }

    /// Every session, the last written first.
    pub fn all(&self) -> Result<Vec<SessionFiles>, JournalError> {
        let entries = match fs::read_dir(&self.sessions) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(at(&self.sessions))?,
        };
        let mut dated: Vec<_> = entries
            .filter_map(|entry| {
                let files = self.files(SessionId(entry.ok()?.file_name().into_string().ok()?));
                Some((fs::metadata(files.journal()).ok()?.modified().ok()?, files))
            })
            .collect();
        dated.sort_by_key(|(modified, _)| Reverse(*modified));
        Ok(dated.into_iter().map(|(_, files)| files).collect())
    }

    /// The session that last ran in `folder`.
    pub fn latest_in(&self, folder: &Path) -> Result<SessionFiles, JournalError> {
        let id = fs::read_to_string(self.pointer(folder)).unwrap_or_default();
        self.find(&id).map_err(|_| JournalError::NoneInFolder(folder.to_owned()))
    }

    /// Notes that `session` is the one that last ran in `folder`.
    pub fn mark_latest(&self, folder: &Path, session: &SessionFiles) -> Result<(), JournalError> {
        let pointer = self.pointer(folder);
        disk::make_private_folder(&self.latest)
            .and_then(|()| files::replace(&pointer, session.id.0.as_bytes()))
            .map_err(at(&self.latest))?;
        session.unsynced.add_new(&pointer, 1);
        Ok(())
    }

    fn pointer(&self, folder: &Path) -> PathBuf {
        self.latest.join(Digest::of(folder.as_os_str().as_bytes()).to_string())
    }

    fn files(&self, id: SessionId) -> SessionFiles {
        SessionFiles {
            folder: self.sessions.join(&id.0).into(),
            id,
            unsynced: Arc::default(),
            sync_queue: self.sync_queue.clone(),
        }
    }
}
