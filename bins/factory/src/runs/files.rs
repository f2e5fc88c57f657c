//! File helpers whose errors name the path.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use troupe_actors::text;
use troupe_journal::disk;

use crate::error::{Error, Result};

/// Creates a folder, and its parents, that only the user can read.
pub(crate) fn make_folder(path: &Path) -> Result<()> {
    disk::make_private_folder(path).map_err(Error::io_at(path))
}

/// Removes a folder and its contents. A missing folder is no error.
pub(crate) fn remove_folder(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        // Builds leave read-only folders, as Go does with its modules.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            make_folders_writable(path).map_err(Error::io_at(path))?;
            fs::remove_dir_all(path).map_err(Error::io_at(path))
        }
        result => result.map_err(Error::io_at(path)),
    }
}

fn make_folders_writable(path: &Path) -> io::Result<()> {
    if !path.symlink_metadata()?.is_dir() {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(0o700))?;
    fs::read_dir(path)?.try_for_each(|entry| make_folders_writable(&entry?.path()))
}

/// Lists the files in `folder` that have `extension`. An unreadable folder counts as empty.
pub(crate) fn list_files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(folder) else { return Vec::new() };
    let paths = entries.flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension() == Some(extension.as_ref())).collect()
}

/// Writes a file whole or not at all, and creates its folder if needed.
pub(crate) fn write_atomically(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    make_folder(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder).map_err(Error::io_at(path))?;
    file.write_all(content.as_ref()).map_err(Error::io_at(path))?;
    file.persist(path).map(drop).map_err(Error::io_at(path))
}

/// Reads a file that a person wrote, and turns CRLF line endings into LF.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    const MAX_BYTES: u64 = 1 << 20;
    let unreadable = |error| Error::in_file(path, error);
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() || metadata.len() > MAX_BYTES {
        return Err(Error::in_file(path, "it must be a file of at most 1 MiB"));
    }
    Ok(text::decode(&fs::read(path).map_err(unreadable)?).replace("\r\n", "\n"))
}

pub(crate) fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    troupe_config::parse_toml(&read_text(path)?).map_err(|error| Error::in_file(path, error))
}
