//! The usual `{"mcpServers": {...}}`, as other clients have it. A file that cannot be read is an
//! error, but a server that is described wrongly costs only itself.

mod edit;
mod entry;
mod variables;

use std::io;
use std::path::{Path, PathBuf};

pub use edit::Editor;
pub(crate) use edit::replace;
pub use entry::{Dial, Entry, EntryError, Local, OAuthClient, Remote, Spec, Transport};
use jsonc_parser::ParseOptions;
use serde_json::Value;
use troupe_core::text;
use troupe_journal::disk;
pub use variables::Variables;

/// Where the servers are listed. The second is VS Code's.
const KEYS: [&str; 2] = ["mcpServers", "servers"];

/// Why a file of servers cannot be read or changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// The file system failed.
    #[error("cannot use {}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// How.
        source: io::Error,
    },
    /// What it holds is wrong, or does not allow the change.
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
pub fn read(path: &Path) -> Result<Vec<Entry>, FileError> {
    parse(path, &disk::read(path).map_err(FileError::io(path))?)
}

/// The same, but a missing file has none.
pub fn read_if_present(path: &Path) -> Result<Vec<Entry>, FileError> {
    parse(path, &content_if_present(path)?)
}

/// The servers in `bytes`, which were read from `path`.
pub fn parse(path: &Path, bytes: &[u8]) -> Result<Vec<Entry>, FileError> {
    let document = jsonc_parser::parse_to_serde_value(&decode(path, bytes)?, &syntax());
    let mut top = match document.map_err(|error| FileError::content(path, error))? {
        Value::Null => return Ok(Vec::new()),
        Value::Object(top) => top,
        _ => return Err(misshapen(path)),
    };
    match KEYS.iter().find_map(|key| top.remove(*key)) {
        Some(Value::Object(servers)) => {
            Ok(servers.into_iter().map(|(name, fields)| Entry::new(name, path, fields)).collect())
        }
        None if !top.values().any(Value::is_object) => Ok(Vec::new()),
        _ => Err(misshapen(path)),
    }
}

fn misshapen(path: &Path) -> FileError {
    FileError::content(path, r#"expected {"mcpServers": {"NAME": {…}}}"#)
}

fn content_if_present(path: &Path) -> Result<Vec<u8>, FileError> {
    match disk::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        read => read.map_err(FileError::io(path)),
    }
}

fn decode(path: &Path, bytes: &[u8]) -> Result<String, FileError> {
    let bad = |line| FileError::content(path, format!("line {line} is not UTF-8"));
    Ok(text::decode_exactly(bytes).map_err(bad)?.into())
}

/// Comments and trailing commas are harmless, but a missing comma may be a missing word.
fn syntax() -> ParseOptions {
    ParseOptions { allow_missing_commas: false, ..ParseOptions::default() }
}
