//! Resolving project folders.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::Error;

/// The canonical path of a project folder. The default is the process's working directory.
pub(crate) fn real_folder(path: Option<&Path>) -> Result<PathBuf, Error> {
    let path = path.unwrap_or(".".as_ref());
    canonicalize_folder(path).map_err(|source| Error::Folder { path: path.to_owned(), source })
}

fn canonicalize_folder(path: &Path) -> io::Result<PathBuf> {
    let real = path.canonicalize()?;
    if !real.is_dir() {
        return Err(ErrorKind::NotADirectory.into());
    }
    if real.to_str().is_none() {
        return Err(io::Error::other("its name is not UTF-8"));
    }
    Ok(real)
}
