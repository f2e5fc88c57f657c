//! Resolves and normalizes paths.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// Resolves the links in `path`, even if the file does not exist yet.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    let missing = match path.canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotFound => error,
        found => return found,
    };
    let Some((parent, name)) = path.parent().zip(path.file_name()) else { return Err(missing) };
    match path.read_link() {
        Ok(target) => real_path(&parent.join(target)),
        Err(_) => Ok(real_path(parent)?.join(name)),
    }
}

/// Like [`real_path`], but returns `path` itself if it cannot be resolved.
pub(crate) fn real_path_or_given(path: &Path) -> PathBuf {
    real_path(path).unwrap_or_else(|_| path.into())
}

/// Removes the `..` components of `path` without looking at the disk.
pub(crate) fn normalize_lexically(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for part in path {
        if part == ".." {
            normalized.pop();
        } else {
            normalized.push(part);
        }
    }
    normalized
}
