//! Changing files so that every byte that is not meant to change stays as it was.
//!
//! All of it works on bytes. Loose matching only finds a place; nothing is normalised.

mod diff;
mod fold;
mod indent;
mod locks;
mod mismatch;
mod overwrite;
mod replace;
mod restore;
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
pub(crate) use locks::PathLocks;
pub(crate) use mismatch::{Mismatch, check_encoding, is_utf16};
pub(crate) use replace::replace;
pub(crate) use restore::finish_plan;
pub use rewind::Restoration;
pub(crate) use splice::{ending_near, rewrite, strip_ending};
pub(crate) use transaction::Transaction;

use crate::{Done, ToolError};

pub(crate) const BOM: &[u8] = b"\xEF\xBB\xBF";
/// The most that is read or edited in one piece.
pub(crate) const MAX_FILE_BYTES: usize = 32 << 20;

/// Refuses folders, and the pipes and devices that would block or never end.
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

/// A file's content and mode, if it exists.
fn read_if_there(path: &Path, name: &str) -> Result<Option<(Vec<u8>, u32)>, ToolError> {
    match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => {
            Ok(Some((read_whole(path, name)?, found.map_err(ToolError::at(name))?.mode() & 0o7777)))
        }
    }
}

fn reported(report: String) -> Done<String> {
    let summary = troupe_core::text::first_line(&report.replace('\n', "; "), 200);
    Done::new(report, summary)
}

fn too_large(name: &str) -> ToolError {
    ToolError::Failed(format!("{name} is over the limit of {} MiB.", MAX_FILE_BYTES >> 20))
}

/// Splits off a byte order mark, which belongs to no line.
pub(crate) fn split_bom(content: &[u8]) -> (&[u8], &[u8]) {
    content.split_at(if content.starts_with(BOM) { BOM.len() } else { 0 })
}
