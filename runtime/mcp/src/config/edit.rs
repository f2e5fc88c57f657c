//! Adds or removes a server in a config file, preserving comments, order and other keys.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use super::{
    FileError, SERVER_LIST_KEYS, decode, parse, parse_options, read_or_empty, wrong_shape,
};

/// An open config file. Other editors are locked out until this one is dropped.
pub struct ConfigEditor {
    path: PathBuf,
    document: CstRootNode,
    _lock: File,
}

impl ConfigEditor {
    /// Opens the file at `path`. The file need not exist, but its folder must.
    pub fn open(path: &Path) -> Result<Self, FileError> {
        // Editing the link's target keeps a symlink into a dotfiles repository intact.
        let path = path.canonicalize().unwrap_or(path.into());
        // The lock is on the folder, because saving replaces the file.
        let lock = File::open(folder(&path)).map_err(FileError::io(&path))?;
        lock.lock().map_err(FileError::io(&path))?;

        let bytes = read_or_empty(&path)?;
        parse(&path, &bytes)?;
        let document = CstRootNode::parse(&decode(&path, &bytes)?, &parse_options());
        let document = document.map_err(|error| FileError::content(&path, error))?;
        Ok(Self { path, document, _lock: lock })
    }

    /// Adds a server, unless one has that name.
    pub fn add(&self, name: &str, fields: Value) -> Result<(), FileError> {
        let servers = self.servers()?;
        if servers.get(name).is_some() {
            let problem = format!("there is a server {name} already; remove it first");
            return Err(FileError::content(&self.path, problem));
        }
        servers.append(name, to_cst_value(fields));
        Ok(())
    }

    /// Removes a server.
    pub fn remove(&self, name: &str) -> Result<(), FileError> {
        let missing = || FileError::content(&self.path, format!("there is no server {name}"));
        self.servers()?.get(name).ok_or_else(missing)?.remove();
        Ok(())
    }

    /// Replaces the file atomically. An existing file keeps its permissions, and a new file gets
    /// `mode`.
    pub fn save(&self, mode: u32) -> Result<(), FileError> {
        let mode = fs::metadata(&self.path).map_or(mode, |metadata| metadata.permissions().mode());
        write_atomically(&self.path, self.document.to_string().as_bytes(), mode)
            .map_err(FileError::io(&self.path))
    }

    fn servers(&self) -> Result<CstObject, FileError> {
        let servers = self.document.object_value_or_create().and_then(|top| {
            let key = SERVER_LIST_KEYS.into_iter().find(|key| top.get(key).is_some());
            top.object_value_or_create(key.unwrap_or(SERVER_LIST_KEYS[0]))
        });
        servers.ok_or_else(|| wrong_shape(&self.path))
    }
}

/// Writes a file so that a reader sees either all of the old content or all of the new.
pub(crate) fn write_atomically(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let mut temporary = tempfile::NamedTempFile::new_in(folder(path))?;
    temporary.write_all(content)?;
    temporary.as_file().set_permissions(Permissions::from_mode(mode))?;
    temporary.as_file().sync_all()?;
    temporary.persist(path).map(drop).map_err(|failed| failed.error)
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn to_cst_value(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(value),
        Value::Number(value) => CstInputValue::Number(value.to_string()),
        Value::String(value) => CstInputValue::String(value),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(to_cst_value).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.into_iter().map(|(key, value)| (key, to_cst_value(value))).collect(),
        ),
    }
}
