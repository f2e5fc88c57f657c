//! Finding the file that a command means by a path.
//!
//! The kernel would take `/proc/self` for this process. So links are followed here, as text, and what
//! comes of that is then opened without following any.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

use super::notification::Request;

/// As the kernel has it.
const MOST_LINKS: usize = 40;

/// The real path that `text` leads to from the caller's descriptor `folder`. It need not exist.
pub(super) fn resolve(
    request: &Request,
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
        } else if real == Path::new("/proc") {
            // Any other number may be one of the sandbox's own, which means nothing here.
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
            Ok(_) if links == MOST_LINKS => return Err(Errno::LOOP.into()),
            Ok(target) => {
                links += 1;
                real.pop();
                if target.is_absolute() {
                    real = "/".into();
                }
                pending.extend(names_in_reverse(&target));
            }
            Err(error) if error.kind() == ErrorKind::InvalidInput => {}
            // The broker must answer for a missing folder too, since it may be there a moment later.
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

/// A handle on the file at the real `path`, which may itself be a link.
pub(super) fn open_handle(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// The folder that holds the real `path`, and its name there.
pub(super) fn open_parent(path: &Path) -> io::Result<(OwnedFd, &OsStr)> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::BUSY)?;
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok((openat2(CWD, folder, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?, name))
}

/// A path that leads to just the file that `handle` is open on.
pub(super) fn path_through(handle: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(handle)).into()
}
