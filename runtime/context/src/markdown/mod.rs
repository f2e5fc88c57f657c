//! Listing and parsing the Markdown files that define rules, skills, commands and agent types.

pub(crate) mod front_matter;

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

const MAX_DEPTH: usize = 8;
/// Bounds the walk, because a link may lead to a whole disk.
const MAX_ENTRIES: usize = 5000;

/// Lists the Markdown files in `folder` and its sub-folders, sorted by path. Skips hidden entries.
pub(crate) fn list_files(folder: &Path) -> Vec<PathBuf> {
    let is_visible = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let walk = WalkDir::new(folder)
        .min_depth(1)
        .max_depth(MAX_DEPTH)
        .follow_links(true)
        .sort_by_file_name();

    let mut files = Vec::new();
    for entry in walk.into_iter().filter_entry(is_visible).take(MAX_ENTRIES).flatten() {
        let is_markdown =
            entry.path().extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"));
        if is_markdown && entry.file_type().is_file() {
            files.push(entry.into_path());
        }
    }
    files
}

/// Whether the file is a README, which describes its folder and defines nothing.
pub(crate) fn is_readme(path: &Path) -> bool {
    path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("readme"))
}
