//! Renders changes to files as unified diffs, for people to read.

use std::io;
use std::path::Path;
use std::time::Duration;

use similar::TextDiff;
use troupe_core::{FileBlob, FilePlan, text};
use troupe_journal::SessionFiles;

use super::transaction::FileState;

/// After this time a diff is still correct, but may be longer than necessary.
const DIFF_TIMEOUT: Duration = Duration::from_millis(100);
const MAX_BYTES: usize = 1 << 20;

pub(super) fn diff_of_file(name: &str, before: &FileState, after: &FileState) -> String {
    if before.content == after.content && (after.content.is_none() || before.mode == after.mode) {
        return String::new();
    }

    let name = name.replace('\n', "\\n");
    let label = |state: &FileState| if state.content.is_some() { &name } else { "/dev/null" };
    let mut diff = format!("--- {}\n+++ {}\n", label(before), label(after));
    if after.content.is_some()
        && let Some(mode) = after.mode
        && before.mode != after.mode
    {
        diff += &format!("\\ Its mode becomes {mode:o}\n");
    }

    let old = text::decode(before.content.as_deref().unwrap_or_default());
    let new = text::decode(after.content.as_deref().unwrap_or_default());
    let lines = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&*old, &*new);
    let mut hunks = lines.unified_diff().context_radius(2).to_string();
    if hunks.len() > MAX_BYTES {
        let last_newline = hunks[..hunks.floor_char_boundary(MAX_BYTES)].rfind('\n');
        let cut = hunks.split_off(last_newline.map_or(0, |newline| newline + 1)).len();
        hunks += &format!("\\ {cut} more bytes of this diff are not shown\n");
    }
    diff + &hunks
}

/// The diff of `plan`, with paths relative to `project`. A file whose blobs are gone is left out.
pub fn diff_of_plan(plan: &FilePlan, files: &SessionFiles, project: &Path) -> String {
    let mut diff = String::new();
    for change in &plan.changes {
        if let Ok(before) = load(change.before, files)
            && let Ok(after) = load(change.after, files)
        {
            let name = change.path.strip_prefix(project).unwrap_or(&change.path);
            diff += &diff_of_file(&name.to_string_lossy(), &before, &after);
        }
    }
    diff
}

fn load(version: Option<FileBlob>, files: &SessionFiles) -> io::Result<FileState> {
    let Some(version) = version else { return Ok(FileState::default()) };
    Ok(FileState { content: Some(files.read_blob(version.blob)?), mode: version.mode })
}
