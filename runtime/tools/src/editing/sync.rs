//! Syncs a change to the disk before the change is recorded as made.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use tokio_util::sync::CancellationToken;
use troupe_process::resources::retry_blocking;

/// Syncs `file`. Succeeds on a file system that does not support syncing.
pub(super) fn sync_file(file: &File) -> io::Result<()> {
    match file.sync_all() {
        Err(error) if error.raw_os_error().is_some_and(is_unsupported) => Ok(()),
        synced => synced,
    }
}

fn is_unsupported(code: i32) -> bool {
    [libc::EINVAL, libc::ENOSYS, libc::ENOTSUP, libc::ENOTTY].contains(&code)
}

/// Syncs the entries of `folder`. A folder that is writable but not readable is skipped.
pub(super) fn sync_folder(folder: &Path) -> io::Result<()> {
    // The change has already been made, so it is too late to cancel.
    match retry_blocking(&CancellationToken::new(), || File::open(folder)) {
        Ok(folder) => sync_file(&folder),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
        Err(error) => Err(error),
    }
}

/// Syncs a change that a process made just before it died, and any folders that it may have
/// created.
pub(super) fn sync_earlier_change(path: &Path, project: &Path) -> io::Result<()> {
    if path.exists() {
        sync_file(&File::open(path)?)?;
    }
    for folder in path.ancestors().skip(1).filter(|folder| folder.exists()) {
        sync_folder(folder)?;
        if project.starts_with(folder) {
            break;
        }
    }
    Ok(())
}
