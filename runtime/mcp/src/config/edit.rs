//! Changing one server in a file, and nothing else: comments, order and other keys stay.

use std::fs::{
    File, Permissions, {self},
};
use std::io::{
    Write, {self},
};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use super::{FileError, KEYS, content_if_present, decode, misshapen, parse, syntax};

/// A file of servers, which no other editor can open until this one is dropped.
pub struct Editor {
    path: PathBuf,
    document: CstRootNode,
    _lock: File,
}

impl Editor {
    /// Opens the file at `path`, which need not exist, in a folder that does.
    pub fn open(path: &Path) -> Result<Self, FileError> {
        // A link into a repository of dotfiles stays a link.
        let path = path.canonicalize().unwrap_or(path.into());
        // The file itself is replaced, and so cannot carry the lock.
        let lock = File::open(folder(&path)).and_then(|it| it.lock().map(|()| it));
        let (_lock, bytes) = (lock.map_err(FileError::io(&path))?, content_if_present(&path)?);
        parse(&path, &bytes)?;
        let document = CstRootNode::parse(&decode(&path, &bytes)?, &syntax());
        let document = document.map_err(|error| FileError::content(&path, error))?;
        Ok(Self { path, document, _lock })
    }

    /// Adds a server, unless one has that name.
    pub fn add(&self, name: &str, fields: Value) -> Result<(), FileError> {
        let servers = self.servers()?;
        if servers.get(name).is_some() {
            let problem = format!("there is a server {name} already; remove it first");
            return Err(FileError::content(&self.path, problem));
        }
        servers.append(name, input(fields));
        Ok(())
    }

    /// Removes a server.
    pub fn remove(&self, name: &str) -> Result<(), FileError> {
        let missing = || FileError::content(&self.path, format!("there is no server {name}"));
        self.servers()?.get(name).ok_or_else(missing)?.remove();
        Ok(())
    }

    /// Replaces the file in one step. It keeps its permissions, and a new one gets `mode`.
    pub fn save(&self, mode: u32) -> Result<(), FileError> {
        let mode = fs::metadata(&self.path).map_or(mode, |it| it.permissions().mode());
        replace(&self.path, self.document.to_string().as_bytes(), mode)
            .map_err(FileError::io(&self.path))
    }

    fn servers(&self) -> Result<CstObject, FileError> {
        let servers = self.document.object_value_or_create().and_then(|top| {
            let key = KEYS.into_iter().find(|key| top.get(key).is_some());
            top.object_value_or_create(key.unwrap_or(KEYS[0]))
        });
        servers.ok_or_else(|| misshapen(&self.path))
    }
}

/// Writes a file so that a reader finds all of the old one or all of the new.
pub(crate) fn replace(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(folder(path))?;
    draft.write_all(content)?;
    draft.as_file().set_permissions(Permissions::from_mode(mode))?;
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(|it| it.error)
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(it) => CstInputValue::Bool(it),
        Value::Number(it) => CstInputValue::Number(it.to_string()),
        Value::String(it) => CstInputValue::String(it),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.into_iter().map(|(key, it)| (key, input(it))).collect())
        }
    }
}
