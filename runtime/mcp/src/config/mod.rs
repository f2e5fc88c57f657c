//! Config files in the common `{"mcpServers": {...}}` format. A file that cannot be read is an
//! error, but a malformed entry affects only its own server.

mod edit;
mod entry;
mod spec;
mod variables;

use std::io;
use std::path::{Path, PathBuf};

pub use edit::ConfigEditor;
pub(crate) use edit::write_atomically;
pub use entry::{EntryError, ServerEntry};
use jsonc_parser::ParseOptions;
use serde_json::Value;
pub use spec::{Connector, HttpConfig, OAuthClient, ServerSpec, StdioConfig, Transport};
use troupe_core::text;
use troupe_journal::disk;
pub use variables::Variables;

/// The keys under which servers are listed. The second is VS Code's.
const SERVER_LIST_KEYS: [&str; 2] = ["mcpServers", "servers"];

/// Why a file of servers cannot be read or changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// The file system failed.
    #[error("cannot use {}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The underlying error.
        source: io::Error,
    },
    /// The file's content is invalid, or conflicts with the change.
    #[error("{}: {problem}", path.display())]
    Content {
        /// The file.
        path: PathBuf,
        /// What is wrong.
        problem: String,
    },
}

impl FileError {
    fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Io { path: path.into(), source }
    }

    fn content(path: &Path, problem: impl ToString) -> Self {
        Self::Content { path: path.into(), problem: problem.to_string() }
    }
}

/// The servers in the file at `path`, which must exist.
pub fn read(path: &Path) -> Result<Vec<ServerEntry>, FileError> {
    parse(path, &disk::read(path).map_err(FileError::io(path))?)
}

/// The servers in the file at `path`, or none if the file does not exist.
pub fn read_if_present(path: &Path) -> Result<Vec<ServerEntry>, FileError> {
    parse(path, &read_or_empty(path)?)
}

/// The servers in `bytes`, which were read from `path`.
pub fn parse(path: &Path, bytes: &[u8]) -> Result<Vec<ServerEntry>, FileError> {
    let document = jsonc_parser::parse_to_serde_value(&decode(path, bytes)?, &parse_options());
    let mut top = match document.map_err(|error| FileError::content(path, error))? {
        Value::Null => return Ok(Vec::new()),
        Value::Object(top) => top,
        _ => return Err(wrong_shape(path)),
    };
    match SERVER_LIST_KEYS.iter().find_map(|key| top.remove(*key)) {
        Some(Value::Object(servers)) => Ok(servers
            .into_iter()
            .map(|(name, fields)| ServerEntry::new(name, path, fields))
            .collect()),
        None if !top.values().any(Value::is_object) => Ok(Vec::new()),
        _ => Err(wrong_shape(path)),
    }
}

fn wrong_shape(path: &Path) -> FileError {
    FileError::content(path, r#"expected {"mcpServers": {"NAME": {…}}}"#)
}

fn read_or_empty(path: &Path) -> Result<Vec<u8>, FileError> {
    match disk::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        read => read.map_err(FileError::io(path)),
    }
}

fn decode(path: &Path, bytes: &[u8]) -> Result<String, FileError> {
    let not_utf8 = |line| FileError::content(path, format!("line {line} is not UTF-8"));
    Ok(text::decode_strict(bytes).map_err(not_utf8)?.into())
}

/// Comments and trailing commas are harmless, but a missing comma may be a missing word.
fn parse_options() -> ParseOptions {
    ParseOptions { allow_missing_commas: false, ..ParseOptions::default() }
}
