//! Making a command's changes for it, in the places where something is protected.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, RenameFlags, chmod, ftruncate, linkat, mkdirat, mknodat,
    openat, renameat_with, symlinkat, unlinkat,
};
use rustix::io::Errno;

use super::calls::{FileCall, PathArgument};
use super::git_files::GitLinkDraft;
use super::notification::{Request, Response};
use super::paths::{self, open_handle, open_parent, path_through};
use super::write_checks::Arrival;
use crate::{FilePolicy, PathCallback, Protection};

pub(super) struct FileBroker {
    pub(super) policy: FilePolicy,
    /// The writable places that Landlock does not grant.
    pub(super) brokered: FilePolicy,
    pub(super) on_protected_write: PathCallback<()>,
    pub(super) is_unreadable: Option<PathCallback<bool>>,
    /// The empty folders in which the command has begun a checkout.
    pub(super) new_checkouts: Mutex<Vec<PathBuf>>,
    /// Until then the command has this process's umask.
    has_set_umask: AtomicBool,
    pub(super) git_links: Mutex<Vec<GitLinkDraft>>,
}

impl FileBroker {
    pub(super) fn new(
        policy: FilePolicy,
        on_protected_write: PathCallback<()>,
        is_unreadable: Option<PathCallback<bool>>,
    ) -> Self {
        let writable = policy.writable.iter().filter(|path| policy.protected.may_protect(path));
        let brokered =
            FilePolicy { writable: writable.cloned().collect(), ..FilePolicy::default() };
        Self {
            policy,
            brokered,
            on_protected_write,
            is_unreadable,
            new_checkouts: Mutex::default(),
            has_set_umask: AtomicBool::new(false),
            git_links: Mutex::default(),
        }
    }

    pub(super) fn note_umask_change(&self) -> Response {
        self.has_set_umask.store(true, Ordering::Relaxed);
        Response::Continue
    }

    /// Fails with `WouldBlock` and no number for a named pipe that has no reader yet.
    pub(super) fn perform(&self, request: &Request, call: FileCall) -> io::Result<Response> {
        let brokered = |path, follows| {
            locate(request, path, follows).filter(|real| self.brokered.is_writable(real))
        };
        match call {
            FileCall::Open { path, flags, mode } => {
                return self.open(request, path, OFlags::from_bits_retain(flags as u32), mode);
            }
            FileCall::MakeFolder { path, mode } if let Some(real) = brokered(path, false) => {
                self.check_creation(&real, Arrival::NewFolder)?;
                self.note_new_checkout(&real);
                self.create(request, &real, mode, |folder, name, mode| {
                    mkdirat(folder, name, mode)
                })?;
            }
            FileCall::MakeNode { path, mode } if let Some(real) = brokered(path, false) => {
                let kind = match FileType::from_raw_mode(mode) {
                    FileType::CharacterDevice | FileType::BlockDevice => {
                        return Err(Errno::PERM.into());
                    }
                    FileType::Unknown => FileType::RegularFile,
                    kind => kind,
                };
                self.check_creation(&real, Arrival::File)?;
                self.create(request, &real, mode, |folder, name, mode| {
                    mknodat(folder, name, kind, mode, 0)
                })?;
            }
            FileCall::Symlink { target, path } if let Some(real) = brokered(path, false) => {
                self.check_creation(&real, Arrival::Link)?;
                let (folder, name) = open_parent(&real)?;
                symlinkat(request.read_text(target)?, folder, name)?;
            }
            FileCall::Remove { path, flags } if let Some(real) = brokered(path, false) => {
                // Git tries to remove each folder above a file that it has removed.
                let is_full = || real.read_dir().is_ok_and(|mut entries| entries.next().is_some());
                if flags & libc::AT_REMOVEDIR != 0
                    && self.protection_of(&real).is_some()
                    && is_full()
                {
                    return Err(Errno::NOTEMPTY.into());
                }
                self.check_removal(&real)?;
                let (folder, name) = open_parent(&real)?;
                unlinkat(folder, name, AtFlags::from_bits_retain(flags as u32))?;
            }
            FileCall::Truncate { path, length } if let Some(real) = brokered(path, true) => {
                self.check_arrival(&real, Arrival::File)?;
                let (folder, name) = open_parent(&real)?;
                let flags = OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
                ftruncate(openat(folder, name, flags, Mode::empty())?, length)?;
            }
            FileCall::Link { from, to, flags } => {
                let from = locate(request, from, flags & libc::AT_SYMLINK_FOLLOW != 0);
                let Some((from, to)) = self.brokered_pair(from, locate(request, to, false)) else {
                    return Ok(Response::Continue);
                };
                self.link(&from, &to)?;
            }
            FileCall::Rename { from, to, flags } => {
                let Some((from, to)) =
                    self.brokered_pair(locate(request, from, false), locate(request, to, false))
                else {
                    return Ok(Response::Continue);
                };
                self.rename(&from, &to, RenameFlags::from_bits_retain(flags))?;
            }
            _ => return Ok(Response::Continue),
        }
        Ok(Response::Done)
    }

    /// Has `make` make a file at `real`, with `mode` less the caller's umask.
    pub(super) fn create<T>(
        &self,
        request: &Request,
        real: &Path,
        mode: u32,
        make: impl FnOnce(&OwnedFd, &std::ffi::OsStr, Mode) -> rustix::io::Result<T>,
    ) -> io::Result<T> {
        let (folder, name) = open_parent(real)?;
        let mut mode = mode & 0o7777;
        if !self.has_set_umask.load(Ordering::Relaxed) {
            return Ok(make(&folder, name, Mode::from_raw_mode(mode))?);
        }
        let status = request.status()?;
        mode &= !status
            .words("Umask")
            .next()
            .and_then(|mask| u32::from_str_radix(mask, 8).ok())
            .unwrap_or(0o077);
        let made = make(&folder, name, Mode::from_raw_mode(mode))?;
        // This process's own umask was applied too, and may be stricter.
        if let Ok(handle) = open_handle(real)
            && let Ok(stat) = rustix::fs::fstat(&handle)
            && stat.st_mode & mode != mode
        {
            chmod(path_through(&handle), Mode::from_raw_mode(stat.st_mode | mode))?;
        }
        Ok(made)
    }

    /// The two paths of a link or a rename, if Landlock alone would refuse what may be allowed.
    fn brokered_pair(
        &self,
        from: Option<PathBuf>,
        to: Option<PathBuf>,
    ) -> Option<(PathBuf, PathBuf)> {
        from.zip(to)
            .filter(|(from, to)| self.brokered.is_writable(from) || self.brokered.is_writable(to))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        // Through a second name the file could be written. Programs copy when they are told this.
        let is_free = |path| {
            self.policy.is_writable(path)
                && self
                    .protection_of(path)
                    .is_none_or(|protection| protection == Protection::NoLink)
        };
        if !is_free(from) || self.policy.hidden.hides(from) {
            return Err(Errno::XDEV.into());
        } else if !self.policy.is_writable(to) {
            return Err(Errno::ACCESS.into());
        }
        let source = open_handle(from)?;
        let is_link =
            FileType::from_raw_mode(rustix::fs::fstat(&source)?.st_mode) == FileType::Symlink;
        self.check_creation(to, if is_link { Arrival::Link } else { Arrival::File })?;
        let (folder, name) = open_parent(to)?;
        Ok(linkat(rustix::fs::CWD, path_through(&source), folder, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn rename(&self, from: &Path, to: &Path, flags: RenameFlags) -> io::Result<()> {
        if !self.policy.is_writable(from)
            || !self.policy.is_writable(to)
            || flags.contains(RenameFlags::WHITEOUT)
        {
            from.symlink_metadata()?;
            return Err(Errno::ACCESS.into());
        }
        let is_exchange = flags.contains(RenameFlags::EXCHANGE);
        self.check_removal(from)?;
        if self.protection_of(to) == Some(Protection::GitConfig) && flags.is_empty() {
            return self.replace_git_config(from, to);
        }
        self.check_move(from, to, from)?;
        if is_exchange {
            self.check_removal(to)?;
            self.check_move(to, from, to)?;
        }
        let (source, source_name) = open_parent(from)?;
        let (target, target_name) = open_parent(to)?;
        renameat_with(&source, source_name, &target, target_name, flags)?;
        // Where Landlock grants writes, the command may have changed what it moved since the check.
        let checks = [(from, to)].into_iter().chain(is_exchange.then_some((to, from)));
        let mut racy = checks.filter(|(origin, _)| !self.brokered.is_writable(origin));
        match racy.try_for_each(|(origin, place)| self.check_move(origin, place, place)) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                renameat_with(
                    &target,
                    target_name,
                    &source,
                    source_name,
                    flags & RenameFlags::EXCHANGE,
                )?;
                Err(error)
            }
            _ => Ok(()),
        }
    }
}

/// The real path that an argument names. With `None` the kernel is left to give the error.
fn locate(request: &Request, path: PathArgument, follows: bool) -> Option<PathBuf> {
    let text = request.read_text(path.address).ok()?;
    let bytes = text.as_encoded_bytes();
    // The kernel makes, moves and removes nothing by these names.
    let last = bytes.rsplit(|&byte| byte == b'/').find(|name| !name.is_empty())?;
    if last == b"." || last == b".." {
        return None;
    }
    let real = paths::resolve(request, path.folder, text.as_ref(), follows).ok()?;
    let is_no_folder = || real.symlink_metadata().is_ok_and(|metadata| !metadata.is_dir());
    (!bytes.ends_with(b"/") || !is_no_folder()).then_some(real)
}

/// The caller's flags, for this process's copy of the descriptor.
pub(super) fn own_flags(flags: OFlags) -> OFlags {
    flags | OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC
}
