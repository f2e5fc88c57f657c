//! Decides whether a command may put a file at a path, or remove one from there.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustix::io::Errno;

use crate::lock;
use crate::policy::{FilePolicy, PathCallback, Protection};

/// The kind of entry that a command puts at a path.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum EntryKind {
    NewFolder,
    MovedFolder,
    Link,
    File,
}

impl EntryKind {
    fn moved(kind: std::fs::FileType) -> Self {
        match kind {
            _ if kind.is_dir() => Self::MovedFolder,
            _ if kind.is_symlink() => Self::Link,
            _ => Self::File,
        }
    }
}

/// Checks one command's changes against the protected paths. Every path must have its links
/// resolved.
pub(super) struct WriteChecker {
    pub(super) policy: Arc<FilePolicy>,
    on_protected_write: PathCallback<()>,
    /// The empty folders in which the command has started a checkout.
    new_checkouts: Mutex<Vec<PathBuf>>,
}

impl WriteChecker {
    pub(super) fn new(policy: Arc<FilePolicy>, on_protected_write: PathCallback<()>) -> Self {
        Self { policy, on_protected_write, new_checkouts: Mutex::default() }
    }

    /// How `real` is protected from this command. A checkout that the command itself started may
    /// contain the settings files of its repository, or such a repository could not be cloned. Its
    /// git folder is protected like any other.
    pub(super) fn protection_of(&self, real: &Path) -> Option<Protection> {
        let protected = &self.policy.protected;
        let protection = protected.protection_of(real)?;
        let is_checked_out = |checkout: &Path| {
            let inside = real.strip_prefix(checkout);
            inside.is_ok_and(|inside| !inside.iter().any(|name| name.eq_ignore_ascii_case(".git")))
        };
        let is_new = lock(&self.new_checkouts).iter().any(|checkout| is_checked_out(checkout));
        (!is_new || !protected.is_removable(real)).then_some(protection)
    }

    /// Records a new checkout if `real`, which is about to be created, is a `.git` in an empty
    /// folder.
    pub(super) fn record_new_checkout(&self, real: &Path) {
        if real.ends_with(".git")
            && let Some(folder) = real.parent()
            && folder.read_dir().is_ok_and(|mut entries| entries.next().is_none())
            && self.policy.protected.protection_of(folder).is_none()
        {
            lock(&self.new_checkouts).push(folder.into());
        }
    }

    /// Checks a move for everything that is protected at `to` and was not at `from`. The moved file
    /// is currently at `current`.
    pub(super) fn check_move(&self, from: &Path, to: &Path, current: &Path) -> io::Result<()> {
        let metadata = current.symlink_metadata()?;
        self.check_placement(to, EntryKind::moved(metadata.file_type()))?;
        if !metadata.is_dir() || !self.policy.protected.may_protect(to) {
            return Ok(());
        }

        for entry in walkdir::WalkDir::new(current).min_depth(1) {
            let entry = entry.map_err(|_| Errno::ACCESS)?;
            let inside = entry.path().strip_prefix(current).map_err(io::Error::other)?;
            if self.policy.protected.protection_of(&from.join(inside))
                != self.policy.protected.protection_of(&to.join(inside))
            {
                self.check_placement(&to.join(inside), EntryKind::moved(entry.file_type()))?;
            }
        }
        Ok(())
    }

    /// Checks the creation of `real`. An existing path gives `EEXIST`, on which programs such as
    /// `mkdir -p` rely.
    pub(super) fn check_creation(&self, real: &Path, entry_kind: EntryKind) -> io::Result<()> {
        if self.protection_of(real).is_some() && real.symlink_metadata().is_ok() {
            return Err(Errno::EXIST.into());
        }
        self.check_placement(real, entry_kind)
    }

    pub(super) fn check_placement(&self, real: &Path, entry_kind: EntryKind) -> io::Result<()> {
        let is_allowed = match self.protection_of(real) {
            None => true,
            Some(Protection::NoLink) => entry_kind != EntryKind::Link,
            Some(Protection::ReadOnly | Protection::FolderOnly) => {
                entry_kind == EntryKind::NewFolder
            }
            Some(Protection::GitConfig | Protection::GitCommonDir) => false,
        };
        if is_allowed { Ok(()) } else { Err(self.refuse(real)) }
    }

    pub(super) fn check_removal(&self, real: &Path) -> io::Result<()> {
        match self.protection_of(real) {
            None | Some(Protection::NoLink) => Ok(()),
            Some(_) if self.policy.protected.is_removable(real) => Ok(()),
            Some(_) => real.symlink_metadata().and_then(|_| Err(self.refuse(real))),
        }
    }

    /// Reports a refused change to `real`, and returns the error for the command.
    pub(super) fn refuse(&self, real: &Path) -> io::Error {
        (self.on_protected_write)(real);
        Errno::ACCESS.into()
    }
}
