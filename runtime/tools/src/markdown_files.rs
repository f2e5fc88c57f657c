//! Listing a folder of rules, commands or agent definitions.

use std::path::{Path, PathBuf};

const MAX_DEPTH: usize = 8;
/// A link may lead to a whole disk.
const MOST_ENTRIES: usize = 5000;

/// The Markdown files in `folder` and its sub-folders, in order of path, but for hidden ones.
pub(crate) fn below(folder: &Path) -> Vec<PathBuf> {
    let walk = walkdir::WalkDir::new(folder).min_depth(1).max_depth(MAX_DEPTH).follow_links(true);
    let is_shown =
        |entry: &walkdir::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let entries = walk.sort_by_file_name().into_iter().filter_entry(is_shown).take(MOST_ENTRIES);
    let files = entries.flatten().filter(|entry| entry.file_type().is_file());
    files
        .map(walkdir::DirEntry::into_path)
        .filter(|path| {
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
        })
        .collect()
}

/// Whether the file at `path` describes its folder to people.
pub(crate) fn is_readme(path: &Path) -> bool {
    path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("readme"))
}
