//! Changes files while keeping every byte that is not meant to change.
//!
//! Everything here works on bytes. Loose matching only finds the place to edit; the file's text is
//! never normalised.

mod diff;
mod fold;
mod indent;
mod loose_match;
mod mismatch;
mod overwrite;
mod recovery;
mod replace;
mod rewind;
mod splice;
mod sync;
mod transaction;
mod write;

use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub use diff::diff_of_plan;
pub(crate) use fold::{Strictness, fold};
pub(crate) use indent::LevelWidth;
pub(crate) use loose_match::LooseMatches;
pub(crate) use mismatch::{Mismatch, check_encoding, is_utf16};
pub(crate) use recovery::finish_plan;
pub(crate) use replace::{Replaced, replace};
pub use rewind::RewindPlan;
pub(crate) use splice::{ending_near, rewrite, strip_ending};
pub(crate) use transaction::{AppliedChange, Transaction};

use crate::error::ToolError;

pub(crate) const BOM: &[u8] = b"\xEF\xBB\xBF";
/// The largest file that is read or edited in one piece.
pub(crate) const MAX_FILE_BYTES: usize = 32 << 20;

/// Returns the metadata of a regular file. Refuses folders, and also pipes and devices, which could
/// block or never end.
pub(crate) fn regular_file(path: &Path, name: &str) -> Result<Metadata, ToolError> {
    match fs::metadata(path).map_err(ToolError::at(name))? {
        metadata if metadata.is_file() => Ok(metadata),
        metadata if metadata.is_dir() => Err(ToolError::Failed(format!("{name} is a folder."))),
        _ => Err(ToolError::Failed(format!("{name} is not a regular file."))),
    }
}

pub(crate) fn read_whole(path: &Path, name: &str) -> Result<Vec<u8>, ToolError> {
    if regular_file(path, name)?.len() > MAX_FILE_BYTES as u64 {
        return Err(too_large(name));
    }
    fs::read(path).map_err(ToolError::at(name))
}

/// Reads a file's content and mode, or returns `None` if the file does not exist.
fn read_if_exists(path: &Path, name: &str) -> Result<Option<(Vec<u8>, u32)>, ToolError> {
    let metadata = match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        metadata => metadata.map_err(ToolError::at(name))?,
    };
    Ok(Some((read_whole(path, name)?, metadata.mode() & 0o7777)))
}

fn too_large(name: &str) -> ToolError {
    ToolError::Failed(format!("{name} is over the limit of {} MiB.", MAX_FILE_BYTES >> 20))
}

/// Splits off a byte order mark, which belongs to no line.
pub(crate) fn split_bom(content: &[u8]) -> (&[u8], &[u8]) {
    content.split_at(if content.starts_with(BOM) { BOM.len() } else { 0 })
}
