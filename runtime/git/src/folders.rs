//! Copies, moves, measures and removes whole folders. Symbolic links are never followed.

use std::fs::{self, Metadata, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use troupe_core::Digest;
use troupe_process::{ExtraAccess, WriteConfinement};
use walkdir::{DirEntry, WalkDir};

/// The disk space that removing `path` would free. A file with another hard link frees none.
pub fn disk_usage(path: &Path) -> u64 {
    let all = walk(path).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
    all.filter(|file| file.is_dir() || file.nlink() == 1).map(|file| file.blocks() * 512).sum()
}

/// Removes the file or folder at `path`, if there is one.
pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            // Some tools, such as Go, leave folders that are read-only.
            for folder in walk(path).into_iter().flatten().filter(is_folder) {
                let _ = fs::set_permissions(folder.path(), Permissions::from_mode(0o700));
            }
            fs::remove_dir_all(path)
        }),
        _ => fs::remove_file(path),
    }
}

/// Whether none of the existing folders above `path` is a symbolic link.
pub fn has_no_symlink_ancestor(path: &Path) -> bool {
    let nearest = path.ancestors().skip(1).find(|folder| exists(folder));
    nearest.is_none_or(|folder| folder.canonicalize().is_ok_and(|real| real == folder))
}

/// Returns the file's ctime: when its content or name last changed. No program can set that back.
pub fn changed_at(metadata: &Metadata) -> SystemTime {
    let seconds = metadata.ctime().try_into().unwrap_or_default();
    SystemTime::UNIX_EPOCH
        + Duration::new(seconds, metadata.ctime_nsec().try_into().unwrap_or_default())
}

pub(crate) fn walk(path: &Path) -> WalkDir {
    WalkDir::new(path).follow_root_links(false)
}

pub(crate) fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_dir()
}

/// Lists `folder`. The list is empty if the folder cannot be read.
pub(crate) fn entries(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

pub(crate) fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Reads a regular file of limited size. Anything else reads as empty, since an agent could put a pipe
/// or a device there.
pub(crate) fn read_small_file(path: &Path) -> Vec<u8> {
    if !path.is_file() {
        return Vec::new();
    }
    troupe_journal::disk::read(path).unwrap_or_default()
}

/// Copies the files and links at or below `from`, with their modification times. Skips a file whose
/// copy already has the same size and time.
pub(crate) fn copy(from: &Path, to: &Path) -> io::Result<()> {
    for entry in walk(from).into_iter().flatten() {
        let below = entry.path().strip_prefix(from).unwrap_or(entry.path());
        let target = PathBuf::from_iter(to.iter().chain(below));
        let original = entry.metadata()?;
        if original.is_dir() {
            // Empty folders matter too: git does not recognise a repository without `refs`.
            fs::create_dir_all(&target)?;
        }

        let is_same = |copy: Metadata| {
            copy.len() == original.len() && copy.modified().ok() == original.modified().ok()
        };
        if !(original.is_file() || original.is_symlink())
            || target.symlink_metadata().is_ok_and(is_same)
        {
            continue;
        }

        clear_destination(&target)?;
        if original.is_symlink() {
            symlink(entry.path().read_link()?, &target)?;
        } else {
            fs::copy(entry.path(), &target)?;
            fs::File::open(&target)?.set_modified(original.modified()?)?;
        }
    }
    Ok(())
}

/// Moves the file or folder at `from` to `to`, replacing whatever is there.
pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    clear_destination(to)?;
    match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            copy(from, to).and_then(|()| remove(from))
        }
        renamed => renamed,
    }
}

fn clear_destination(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    remove(path)
}

/// Writes `path` atomically and durably.
pub(crate) fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("draft");
    let mut file = fs::File::create(&draft)?;
    file.write_all(content)?;
    file.sync_data()?;
    fs::rename(draft, path)?;
    // Some file systems cannot sync a folder.
    let _ = path.parent().map(|folder| fs::File::open(folder)?.sync_all());
    Ok(())
}

/// Hashes the name, size and modification time of every file at or below `paths`, outside skipped folders.
pub(crate) fn fingerprint(
    paths: impl IntoIterator<Item = PathBuf>,
    is_skipped: impl Fn(&str) -> bool,
) -> Digest {
    let mut description = Vec::new();
    for path in paths {
        description.extend(path.as_os_str().as_encoded_bytes());
        let is_wanted = |entry: &DirEntry| {
            entry.depth() == 0
                || !is_folder(entry)
                || !is_skipped(&entry.file_name().to_string_lossy())
        };
        for entry in walk(&path).sort_by_file_name().into_iter().filter_entry(is_wanted).flatten() {
            let Some(file) = entry.metadata().ok().filter(|file| !file.is_dir()) else { continue };
            description.extend(entry.path().as_os_str().as_encoded_bytes());
            description.extend(file.len().to_le_bytes());
            description.extend([file.mtime(), file.mtime_nsec()].map(i64::to_le_bytes).concat());
        }
    }
    Digest::of(description)
}

/// Runs `work` with write access to `writable` only, so that an agent's links cannot redirect a write.
pub(crate) fn confined<T: Send>(
    writable: Vec<PathBuf>,
    work: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    if !WriteConfinement::is_supported() {
        return work();
    }
    WriteConfinement::new(writable, ExtraAccess::NetworkAndSignals).run(work)?
}
