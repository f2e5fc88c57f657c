//! Opens, creates, moves and removes files on behalf of a command, in the folders where something
//! is protected.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, RenameFlags, chmod, fcntl_setfl, ftruncate, linkat, mkdirat,
    mknodat, openat, renameat_with, symlinkat, unlinkat,
};
use rustix::io::Errno;

use super::git_files::{COMMON_DIR, GitLinkDrafts, create_with_content, replace_git_config};
use super::notification::{Notification, Response};
use super::paths::{self, broker_open_flags, open_handle, open_parent, proc_fd_path};
use super::processes::open_memory;
use super::write_checks::{EntryKind, WriteChecker};
use crate::kernel::syscalls::{FileSyscall, PathArgument};
use crate::policy::{FilePolicy, PathCallback, Protection};

pub(crate) struct FileBroker {
    policy: Arc<FilePolicy>,
    pub(super) checker: WriteChecker,
    /// The writable paths that Landlock does not grant, where the broker makes every change.
    brokered: FilePolicy,
    is_unreadable: Option<PathCallback<bool>>,
    /// Until the command sets a umask, it has this process's.
    has_set_umask: AtomicBool,
    git_links: GitLinkDrafts,
}

impl FileBroker {
    pub(crate) fn new(
        policy: FilePolicy,
        on_protected_write: PathCallback<()>,
        is_unreadable: Option<PathCallback<bool>>,
    ) -> Self {
        let writable = policy.writable.iter().filter(|path| policy.protected.may_protect(path));
        let brokered =
            FilePolicy { writable: writable.cloned().collect(), ..FilePolicy::default() };
        let policy = Arc::new(policy);
        Self {
            checker: WriteChecker::new(policy.clone(), on_protected_write),
            policy,
            brokered,
            is_unreadable,
            has_set_umask: AtomicBool::new(false),
            git_links: GitLinkDrafts::default(),
        }
    }

    pub(super) fn record_umask_change(&self) -> Response {
        self.has_set_umask.store(true, Ordering::Relaxed);
        Response::Continue
    }

    /// Writes the `.git` files whose drafts the command has finished.
    pub(super) fn write_finished_git_links(&self) {
        self.git_links.write_finished(&self.checker);
    }

    /// Makes `call` if it is in a brokered path, and otherwise leaves it to the kernel. For a named
    /// pipe that has no reader yet, fails with `WouldBlock` and no error number.
    pub(super) fn perform(
        &self,
        request: &Notification,
        call: FileSyscall,
    ) -> io::Result<Response> {
        let brokered = |path, follows| {
            resolve_argument(request, path, follows).filter(|real| self.brokered.is_writable(real))
        };
        match call {
            FileSyscall::Open { path, flags, mode } => {
                return self.open(request, path, OFlags::from_bits_retain(flags as u32), mode);
            }
            FileSyscall::MakeFolder { path, mode } if let Some(real) = brokered(path, false) => {
                self.checker.check_creation(&real, EntryKind::NewFolder)?;
                self.checker.record_new_checkout(&real);
                self.create(request, &real, mode, |folder, name, mode| {
                    mkdirat(folder, name, mode)
                })?;
            }
            FileSyscall::MakeNode { path, mode } if let Some(real) = brokered(path, false) => {
                self.make_node(request, &real, mode)?;
            }
            FileSyscall::Symlink { target, path } if let Some(real) = brokered(path, false) => {
                self.checker.check_creation(&real, EntryKind::Link)?;
                let (folder, name) = open_parent(&real)?;
                symlinkat(request.read_text(target)?, folder, name)?;
            }
            FileSyscall::Remove { path, flags } if let Some(real) = brokered(path, false) => {
                self.remove(&real, flags)?;
            }
            FileSyscall::Truncate { path, length } if let Some(real) = brokered(path, true) => {
                self.checker.check_placement(&real, EntryKind::File)?;
                let (folder, name) = open_parent(&real)?;
                let flags = OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
                ftruncate(openat(folder, name, flags, Mode::empty())?, length)?;
            }
            FileSyscall::Link { from, to, flags } => {
                let from = resolve_argument(request, from, flags & libc::AT_SYMLINK_FOLLOW != 0);
                let Some((from, to)) =
                    self.brokered_pair(from, resolve_argument(request, to, false))
                else {
                    return Ok(Response::Continue);
                };
                self.link(&from, &to)?;
            }
            FileSyscall::Rename { from, to, flags } => {
                let Some((from, to)) = self.brokered_pair(
                    resolve_argument(request, from, false),
                    resolve_argument(request, to, false),
                ) else {
                    return Ok(Response::Continue);
                };
                self.rename(&from, &to, RenameFlags::from_bits_retain(flags))?;
            }
            _ => return Ok(Response::Continue),
        }
        Ok(Response::Done)
    }

    fn make_node(&self, request: &Notification, real: &Path, mode: u32) -> io::Result<()> {
        let kind = match FileType::from_raw_mode(mode) {
            FileType::CharacterDevice | FileType::BlockDevice => return Err(Errno::PERM.into()),
            FileType::Unknown => FileType::RegularFile,
            kind => kind,
        };
        self.checker.check_creation(real, EntryKind::File)?;
        self.create(request, real, mode, |folder, name, mode| mknodat(folder, name, kind, mode, 0))
    }

    fn remove(&self, real: &Path, flags: i32) -> io::Result<()> {
        // Git tries to remove each folder above a file that it has removed, which is not worth a
        // refusal.
        let has_entries = || real.read_dir().is_ok_and(|mut entries| entries.next().is_some());
        if flags & libc::AT_REMOVEDIR != 0
            && self.checker.protection_of(real).is_some()
            && has_entries()
        {
            return Err(Errno::NOTEMPTY.into());
        }

        self.checker.check_removal(real)?;
        let (folder, name) = open_parent(real)?;
        Ok(unlinkat(folder, name, AtFlags::from_bits_retain(flags as u32))?)
    }

    fn open(
        &self,
        request: &Notification,
        path: PathArgument,
        flags: OFlags,
        mode: u32,
    ) -> io::Result<Response> {
        let Ok(text) = request.read_text(path.address).map(PathBuf::from) else {
            return Ok(Response::Continue);
        };
        let closes_on_exec = flags.contains(OFlags::CLOEXEC);
        if let Some(file) = open_memory(request, &text)? {
            return Ok(Response::Descriptor { file, closes_on_exec });
        }

        let follows =
            !flags.contains(OFlags::NOFOLLOW) && !flags.contains(OFlags::CREATE | OFlags::EXCL);
        let real = paths::resolve(request, path.folder, &text, follows).ok();
        if let Some(is_unreadable) = &self.is_unreadable
            && let Some(real) = &real
            && is_unreadable(real)
        {
            return Err(Errno::ACCESS.into());
        }

        let substitute =
            self.policy.substitutes.iter().find(|(hidden, _)| Some(hidden) == real.as_ref());
        if let Some((_, copy)) = substitute
            && !flags.intersects(OFlags::WRONLY | OFlags::RDWR)
        {
            return Ok(Response::Descriptor { file: File::open(copy)?.into(), closes_on_exec });
        }

        let names_a_folder = text.as_os_str().as_encoded_bytes().ends_with(b"/");
        let Some(real) = real.filter(|real| self.brokered.is_writable(real) && !names_a_folder)
        else {
            return Ok(Response::Continue);
        };
        self.open_brokered(request, real, flags, mode)
    }

    /// Opens `real`, which is in a brokered path.
    fn open_brokered(
        &self,
        request: &Notification,
        real: PathBuf,
        flags: OFlags,
        mode: u32,
    ) -> io::Result<Response> {
        if flags.contains(OFlags::TMPFILE) {
            // Programs then fall back to a named file, as on file systems without `O_TMPFILE`.
            return Err(Errno::OPNOTSUPP.into());
        }

        let kind =
            real.symlink_metadata().ok().map(|metadata| FileType::from_raw_mode(metadata.mode()));
        if kind.is_some() && flags.contains(OFlags::CREATE | OFlags::EXCL) {
            return Err(Errno::EXIST.into());
        }
        if kind.is_none() && !flags.contains(OFlags::CREATE) {
            return Err(Errno::NOENT.into());
        }

        let writes =
            flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC) || kind.is_none();
        let is_pipe = kind == Some(FileType::Fifo) && writes;
        if flags.contains(OFlags::PATH)
            || self.policy.hidden.hides(&real)
            || (!is_pipe && kind.is_some_and(|kind| kind != FileType::RegularFile))
        {
            return Ok(Response::Continue);
        }

        let file = match self.checker.protection_of(&real).filter(|_| writes) {
            None | Some(Protection::NoLink) if is_pipe => open_pipe(&real, flags)?,
            None | Some(Protection::NoLink) if kind.is_none() => {
                self.create(request, &real, mode, |folder, name, mode| {
                    openat(folder, name, broker_open_flags(flags), mode)
                })?
            }
            None | Some(Protection::NoLink) => {
                let (folder, name) = open_parent(&real)?;
                // If the file has gone meanwhile, creating it again must be checked like any other
                // write.
                let flags = if writes { flags } else { flags - OFlags::CREATE };
                openat(folder, name, broker_open_flags(flags), Mode::from_raw_mode(mode))?
            }
            Some(Protection::GitConfig) if kind.is_none() => create_with_content(&real, b"")?,
            Some(Protection::GitCommonDir) if kind.is_none() => {
                create_with_content(&real, COMMON_DIR)?
            }
            Some(Protection::FolderOnly)
                if real.ends_with(".git") && self.policy.protected.is_removable(&real) =>
            {
                self.checker.record_new_checkout(&real);
                self.git_links.begin(&self.checker, real)?
            }
            Some(_) => return Err(self.checker.refuse(&real)),
        };
        Ok(Response::Descriptor { file, closes_on_exec: flags.contains(OFlags::CLOEXEC) })
    }

    /// Calls `make` to create a file at `real`, with `mode` less the caller's umask.
    fn create<T>(
        &self,
        request: &Notification,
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
        let umask = status.words("Umask").next().and_then(|mask| u32::from_str_radix(mask, 8).ok());
        mode &= !umask.unwrap_or(0o077);
        let made = make(&folder, name, Mode::from_raw_mode(mode))?;
        // This process's own umask was applied too, and may be stricter.
        if let Ok(handle) = open_handle(real)
            && let Ok(stat) = rustix::fs::fstat(&handle)
            && stat.st_mode & mode != mode
        {
            chmod(proc_fd_path(&handle), Mode::from_raw_mode(stat.st_mode | mode))?;
        }
        Ok(made)
    }

    /// Returns both paths of a link or a rename if either is brokered, since Landlock would then
    /// refuse a call that may be allowed.
    fn brokered_pair(
        &self,
        from: Option<PathBuf>,
        to: Option<PathBuf>,
    ) -> Option<(PathBuf, PathBuf)> {
        from.zip(to)
            .filter(|(from, to)| self.brokered.is_writable(from) || self.brokered.is_writable(to))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        // A hard link would make the file writable by its second name. On `EXDEV`, programs copy
        // instead.
        let is_unprotected = |path| {
            self.policy.is_writable(path)
                && self
                    .checker
                    .protection_of(path)
                    .is_none_or(|protection| protection == Protection::NoLink)
        };
        if !is_unprotected(from) || self.policy.hidden.hides(from) {
            return Err(Errno::XDEV.into());
        }
        if !self.policy.is_writable(to) {
            return Err(Errno::ACCESS.into());
        }

        let source = open_handle(from)?;
        let is_link =
            FileType::from_raw_mode(rustix::fs::fstat(&source)?.st_mode) == FileType::Symlink;
        self.checker.check_creation(to, if is_link { EntryKind::Link } else { EntryKind::File })?;
        let (folder, name) = open_parent(to)?;
        Ok(linkat(rustix::fs::CWD, proc_fd_path(&source), folder, name, AtFlags::SYMLINK_FOLLOW)?)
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
        self.checker.check_removal(from)?;
        if self.checker.protection_of(to) == Some(Protection::GitConfig) && flags.is_empty() {
            return replace_git_config(&self.checker, from, to);
        }
        self.checker.check_move(from, to, from)?;
        if is_exchange {
            self.checker.check_removal(to)?;
            self.checker.check_move(to, from, to)?;
        }

        let (source, source_name) = open_parent(from)?;
        let (target, target_name) = open_parent(to)?;
        renameat_with(&source, source_name, &target, target_name, flags)?;

        // Where Landlock grants writes, the command may have changed the moved file since the
        // check. So the check is repeated, and the move is undone if it fails.
        let checks = [(from, to)].into_iter().chain(is_exchange.then_some((to, from)));
        let mut racy = checks.filter(|(origin, _)| !self.brokered.is_writable(origin));
        match racy.try_for_each(|(origin, place)| self.checker.check_move(origin, place, place)) {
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

/// Resolves a path argument. `None` leaves the kernel to report the error.
fn resolve_argument(request: &Notification, path: PathArgument, follows: bool) -> Option<PathBuf> {
    let text = request.read_text(path.address).ok()?;
    let bytes = text.as_encoded_bytes();
    // The kernel never creates, moves or removes anything by the names `.` and `..`.
    let last = bytes.rsplit(|&byte| byte == b'/').find(|name| !name.is_empty())?;
    if last == b"." || last == b".." {
        return None;
    }
    let real = paths::resolve(request, path.folder, text.as_ref(), follows).ok()?;
    let is_non_folder = || real.symlink_metadata().is_ok_and(|metadata| !metadata.is_dir());
    (!bytes.ends_with(b"/") || !is_non_folder()).then_some(real)
}

fn open_pipe(real: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let (folder, name) = open_parent(real)?;
    match openat(folder, name, broker_open_flags(flags | OFlags::NONBLOCK), Mode::empty()) {
        Err(Errno::NXIO) if !flags.contains(OFlags::NONBLOCK) => Err(ErrorKind::WouldBlock.into()),
        opened => Ok(opened.and_then(|pipe| fcntl_setfl(&pipe, flags).map(|()| pipe))?),
    }
}
