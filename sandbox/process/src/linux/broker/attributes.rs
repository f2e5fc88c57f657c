//! Changes files' modes, owners, times and extended attributes on behalf of a command. Landlock
//! does not control these, so no such call is ever passed on to the kernel.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{
    AtFlags, CWD, Gid, Mode, OFlags, Stat, Timespec, Timestamps, UTIME_NOW, Uid, XattrFlags, chmod,
    chownat, fstat, open, removexattr, setxattr, utimensat,
};
use rustix::io::Errno;

use super::notification::{Notification, Response};
use super::paths::{self, open_handle, proc_fd_path};
use super::write_checks::WriteChecker;
use crate::kernel::syscalls::{AttributeChange, PathArgument, TimeUnit};
use crate::policy::Protection;

/// The kernel's limit on the value of an extended attribute.
const MAX_VALUE_BYTES: u64 = 64 << 10;

pub(super) fn change_attribute(
    checker: &WriteChecker,
    request: &Notification,
    path: PathArgument,
    flags: i32,
    change: AttributeChange,
) -> io::Result<Response> {
    let handle = open_target(request, path, flags)?;
    let file = proc_fd_path(&handle);
    check_attribute(checker, &file.read_link()?, &fstat(&handle)?, change)?;

    match change {
        AttributeChange::SetMode(mode) => chmod(file, Mode::from_raw_mode(mode))?,
        AttributeChange::SetOwner { user, group } => {
            let user = (user != u32::MAX).then(|| Uid::from_raw(user));
            let group = (group != u32::MAX).then(|| Gid::from_raw(group));
            chownat(handle, "", user, group, AtFlags::EMPTY_PATH)?;
        }
        AttributeChange::SetTimes { times, unit } => {
            utimensat(CWD, file, &read_times(request, times, unit)?, AtFlags::empty())?
        }
        AttributeChange::SetExtended { size, .. } if size > MAX_VALUE_BYTES => {
            return Err(Errno::TOOBIG.into());
        }
        AttributeChange::SetExtended { name, value, size, flags } => {
            let value = request.read_bytes(value, size as usize)?;
            setxattr(file, read_name(request, name)?, &value, XattrFlags::from_bits_retain(flags))?;
        }
        AttributeChange::RemoveExtended { name } => removexattr(file, read_name(request, name)?)?,
    }
    Ok(Response::Done)
}

fn check_attribute(
    checker: &WriteChecker,
    real: &Path,
    stat: &Stat,
    change: AttributeChange,
) -> io::Result<()> {
    // Pipes, sockets and removed files have no path by which other processes could reach them.
    if real.is_relative() || stat.st_nlink == 0 {
        return Ok(());
    }
    let is_device = real.starts_with("/dev") && !real.starts_with("/dev/shm");
    if !checker.policy.is_writable(real) || is_device {
        return Err(Errno::ACCESS.into());
    }

    // A hook that cannot be run, or a setting that cannot be read, guards nothing.
    let changes_access = match change {
        AttributeChange::SetMode(mode) => (mode ^ stat.st_mode) & 0o7777 != 0,
        AttributeChange::SetTimes { .. } => false,
        _ => true,
    };
    match checker.protection_of(real) {
        Some(Protection::ReadOnly) if changes_access => Err(checker.refuse(real)),
        _ => Ok(()),
    }
}

fn open_target(request: &Notification, path: PathArgument, flags: i32) -> io::Result<OwnedFd> {
    let may_be_empty = flags & libc::AT_EMPTY_PATH != 0;
    let text = if path.address == 0 && may_be_empty {
        Default::default()
    } else {
        request.read_text(path.address)?
    };
    if !text.is_empty() || !may_be_empty {
        let follows = flags & libc::AT_SYMLINK_NOFOLLOW == 0;
        return open_handle(&paths::resolve(request, path.folder, text.as_ref(), follows)?);
    }

    let link = match path.folder {
        libc::AT_FDCWD => request.proc_path("cwd"),
        number => request.proc_path(format_args!("fd/{number}")),
    };
    let opened = open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    Ok(opened.map_err(|error| if error == Errno::NOENT { Errno::BADF } else { error })?)
}

/// Reads an extended attribute's name, and refuses all but user attributes and ACLs. Other
/// attributes can grant privileges, and this process may have more of those than the command.
fn read_name(request: &Notification, address: u64) -> io::Result<std::ffi::OsString> {
    let name = request.read_text(address)?;
    let is_plain = ["user.", "system.posix_acl_"]
        .iter()
        .any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()));
    if is_plain { Ok(name) } else { Err(Errno::OPNOTSUPP.into()) }
}

fn read_times(request: &Notification, address: u64, unit: TimeUnit) -> io::Result<Timestamps> {
    if address == 0 {
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        return Ok(Timestamps { last_access: now, last_modification: now });
    }

    let length = if matches!(unit, TimeUnit::Seconds) { 16 } else { 32 };
    let bytes = request.read_bytes(address, length)?;
    let numbers =
        Vec::from_iter(bytes.as_chunks().0.iter().map(|chunk| i64::from_ne_bytes(*chunk)));
    let time = |index: usize| match unit {
        TimeUnit::Seconds => Timespec { tv_sec: numbers[index], tv_nsec: 0 },
        TimeUnit::Microseconds => Timespec {
            tv_sec: numbers[2 * index],
            tv_nsec: numbers[2 * index + 1].saturating_mul(1000),
        },
        TimeUnit::Nanoseconds => {
            Timespec { tv_sec: numbers[2 * index], tv_nsec: numbers[2 * index + 1] }
        }
    };
    Ok(Timestamps { last_access: time(0), last_modification: time(1) })
}
