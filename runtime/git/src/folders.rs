//! Copying, moving, measuring and removing whole folders. A link is never followed.

use std::fs::{
    Metadata, Permissions, {self},
};
use std::io::{
    ErrorKind, Write, {self},
};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use troupe_core::Digest;
use troupe_process::{Confinement, Reach};
use walkdir::{DirEntry, WalkDir};

/// The room that `path` takes. A file that has another name too frees none, and is left out.
pub fn size(path: &Path) -> u64 {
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

/// Whether no link is on the way to `path`.
pub fn has_real_folder(path: &Path) -> bool {
    let nearest = path.ancestors().skip(1).find(|folder| exists(folder));
    nearest.is_none_or(|folder| folder.canonicalize().is_ok_and(|real| real == folder))
}

pub(crate) fn walk(path: &Path) -> WalkDir {
    WalkDir::new(path).follow_root_links(false)
}

pub(crate) fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_dir()
}

/// What `folder` holds, or nothing if it cannot be read.
pub(crate) fn entries(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

pub(crate) fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// The content of a regular file of modest size, or nothing. An agent could put a pipe or a device there.
pub(crate) fn read_small_file(path: &Path) -> Vec<u8> {
    let is_file = path.metadata().is_ok_and(|found| found.is_file());
    if is_file { troupe_journal::disk::read(path).unwrap_or_default() } else { Vec::new() }
}

/// Copies the files and links at or below `from`, with their times. One that looks the same is passed over.
pub(crate) fn copy(from: &Path, to: &Path) -> io::Result<()> {
    for entry in walk(from).into_iter().flatten() {
        let below = entry.path().strip_prefix(from).unwrap_or(entry.path());
        let target = PathBuf::from_iter(to.iter().chain(below));
        let original = entry.metadata()?;
        if original.is_dir() {
            // An empty folder counts too: without `refs`, a git folder is none.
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
        make_room(&target)?;
        if original.is_symlink() {
            symlink(entry.path().read_link()?, &target)?;
        } else {
            fs::copy(entry.path(), &target)?;
            fs::File::open(&target)?.set_modified(original.modified()?)?;
        }
    }
    Ok(())
}

/// Moves the file or folder at `from`, in place of whatever is at `to`.
pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    make_room(to)?;
    match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            copy(from, to).and_then(|()| remove(from))
        }
        renamed => renamed,
    }
}

fn make_room(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    remove(path)
}

/// Writes `path` so that it is never seen half written, even after a power cut.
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

/// Changes with the name, size or time of any file at or below `paths`, but for those in skipped folders.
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

/// Runs `work` so that it can write only in `writable`, wherever an agent's links may lead.
pub(crate) fn confined<T: Send>(
    writable: Vec<PathBuf>,
    work: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    if !Confinement::is_supported() {
        return work();
    }
    Confinement::new(writable, Reach::Others).run(work)?
}
