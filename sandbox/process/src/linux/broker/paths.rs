//! Resolves a path as the command that passed it would.
//!
//! The kernel would take `/proc/self` to mean the broker's process. So links are followed here, as
//! text, and the result is then opened without following any link.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

use super::notification::Notification;

/// The kernel's limit on the links in one path.
const MAX_LINKS: usize = 40;

/// Resolves `text` from the caller's descriptor `folder`. The file need not exist.
pub(super) fn resolve(
    request: &Notification,
    folder: i32,
    text: &Path,
    follows_last: bool,
) -> io::Result<PathBuf> {
    let mut real = match folder {
        _ if text.as_os_str().is_empty() => return Err(Errno::NOENT.into()),
        _ if text.is_absolute() => PathBuf::from("/"),
        libc::AT_FDCWD => request.proc_path("cwd").read_link()?,
        _ => request.proc_path(format_args!("fd/{folder}")).read_link()?,
    };

    let mut pending = names_in_reverse(text);
    let mut links = 0;
    while let Some(name) = pending.pop() {
        if name == ".." {
            real.pop();
            continue;
        }
        if real == Path::new("/proc") {
            // Any other entry may be a pid in the sandbox's namespace, which means something else
            // here.
            if name != "self" && name != "thread-self" {
                return Err(Errno::ACCESS.into());
            }
            real = request.proc_path("");
            continue;
        }

        real.push(name);
        if pending.is_empty() && !follows_last {
            break;
        }
        match real.read_link() {
            Ok(_) if links == MAX_LINKS => return Err(Errno::LOOP.into()),
            Ok(target) => {
                links += 1;
                real.pop();
                if target.is_absolute() {
                    real = "/".into();
                }
                pending.extend(names_in_reverse(&target));
            }
            Err(error) if error.kind() == ErrorKind::InvalidInput => {}
            // The broker must handle a missing folder too, since it may exist a moment later.
            Err(error)
                if error.kind() == ErrorKind::NotFound && !pending.contains(&"..".into()) =>
            {
                real.extend(pending.drain(..).rev());
            }
            Err(error) => return Err(error),
        }
    }
    Ok(real)
}

fn names_in_reverse(path: &Path) -> Vec<OsString> {
    let names = path
        .components()
        .filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
    names.rev().map(|part| part.as_os_str().into()).collect()
}

/// Opens an `O_PATH` handle on the resolved `path`, which may itself be a link.
pub(super) fn open_handle(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// Opens the folder that contains the resolved `path`, and returns it with the file's name.
pub(super) fn open_parent(path: &Path) -> io::Result<(OwnedFd, &OsStr)> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::BUSY)?;
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok((openat2(CWD, folder, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?, name))
}

/// A path that leads to exactly the file that `handle` refers to.
pub(super) fn proc_fd_path(handle: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(handle)).into()
}
/// Adapts the caller's open flags for the broker's own copy of the descriptor.
pub(super) fn broker_open_flags(flags: OFlags) -> OFlags {
    flags | OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC
}
