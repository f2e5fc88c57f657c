//! Whether a command may put a file at a path, or take one from there.

use std::io;
use std::path::Path;

use rustix::io::Errno;

use super::files::FileBroker;
use crate::{Protection, lock};

/// What is put at a path.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arrival {
    NewFolder,
    MovedFolder,
    Link,
    File,
}

impl Arrival {
    fn moved(kind: std::fs::FileType) -> Self {
        match kind {
            _ if kind.is_dir() => Self::MovedFolder,
            _ if kind.is_symlink() => Self::Link,
            _ => Self::File,
        }
    }
}

impl FileBroker {
    /// A checkout that the command itself has begun may have the settings that its repository holds, or
    /// no such repository could be cloned. Its git folder is protected like any other.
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

    /// `real` is about to be made.
    pub(super) fn note_new_checkout(&self, real: &Path) {
        let is_empty =
            |folder: &&Path| folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        if let Some(folder) =
            real.parent().filter(|folder| real.ends_with(".git") && is_empty(folder))
            && self.policy.protected.protection_of(folder).is_none()
        {
            lock(&self.new_checkouts).push(folder.into());
        }
    }

    /// Checks all that is protected at `to` and was not at `from`. It lies at `now`.
    pub(super) fn check_move(&self, from: &Path, to: &Path, now: &Path) -> io::Result<()> {
        let metadata = now.symlink_metadata()?;
        self.check_arrival(to, Arrival::moved(metadata.file_type()))?;
        if !metadata.is_dir() || !self.policy.protected.may_protect(to) {
            return Ok(());
        }
        for entry in walkdir::WalkDir::new(now).min_depth(1) {
            let entry = entry.map_err(|_| Errno::ACCESS)?;
            let inside = entry.path().strip_prefix(now).map_err(io::Error::other)?;
            if self.policy.protected.protection_of(&from.join(inside))
                != self.policy.protected.protection_of(&to.join(inside))
            {
                self.check_arrival(&to.join(inside), Arrival::moved(entry.file_type()))?;
            }
        }
        Ok(())
    }

    /// Programs such as `mkdir -p` go by the error for a file that is there already.
    pub(super) fn check_creation(&self, real: &Path, arrival: Arrival) -> io::Result<()> {
        if self.protection_of(real).is_some() && real.symlink_metadata().is_ok() {
            return Err(Errno::EXIST.into());
        }
        self.check_arrival(real, arrival)
    }

    pub(super) fn check_arrival(&self, real: &Path, arrival: Arrival) -> io::Result<()> {
        let is_allowed = match self.protection_of(real) {
            None => true,
            Some(Protection::NoLink) => arrival != Arrival::Link,
            Some(Protection::ReadOnly | Protection::FolderOnly) => arrival == Arrival::NewFolder,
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

    pub(super) fn refuse(&self, real: &Path) -> io::Error {
        (self.on_protected_write)(real);
        Errno::ACCESS.into()
    }
}
