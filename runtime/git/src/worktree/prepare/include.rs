//! Copies the ignored files that `.worktreeinclude` lists, and reports the ignored folders left behind.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use ignore::gitignore::GitignoreBuilder;
use troupe_core::text;

use crate::folders;
use crate::worktree::checkout::ignored::IgnoredKind;

const INCLUDE_FILE: &str = ".worktreeinclude";
/// How many missing folders an agent is told of.
const MAX_MISSING: usize = 20;

/// Lists the files at or below the `ignored` paths that match `.worktreeinclude`, which has the syntax of
/// `.gitignore`. An ignored hooks folder always matches, or commits would go unchecked.
pub(super) fn included_files(
    top: &Path,
    ignored: &[PathBuf],
    hooks_path: Option<&str>,
) -> io::Result<Vec<PathBuf>> {
    let mut patterns =
        text::decode(&folders::read_small_file(&top.join(INCLUDE_FILE))).into_owned();
    if let Some(path) = hooks_path.filter(|path| Path::new(path).is_relative()) {
        patterns += &format!("\n/{}", path.trim_start_matches("./"));
    }
    if patterns.trim().is_empty() {
        return Ok(Vec::new());
    }

    let mut builder = GitignoreBuilder::new(top);
    for line in patterns.lines() {
        builder.add_line(None, line).map_err(io::Error::other)?;
    }
    let matcher = builder.build().map_err(io::Error::other)?;

    let mut files = Vec::new();
    for path in ignored {
        // A pattern such as `.env` is not meant for installed packages, and searching them would be slow.
        let kind = IgnoredKind::classify(path);
        let is_named =
            path.file_name().is_some_and(|name| patterns.contains(&*name.to_string_lossy()));
        let is_folder = top.join(path).is_dir();
        if kind != IgnoredKind::Other
            && !is_named
            && !matcher.matched_path_or_any_parents(path, is_folder).is_ignore()
        {
            continue;
        }
        let entries = folders::walk(&top.join(path)).into_iter().flatten();
        for entry in entries.filter(|entry| !folders::is_folder(entry)) {
            let name = entry.path().strip_prefix(top).unwrap_or(entry.path());
            if matcher.matched_path_or_any_parents(name, false).is_ignore() {
                files.push(name.to_owned());
            }
        }
    }

    files.sort();
    files.dedup();
    Ok(files)
}

/// Copies `files` from one checkout to another.
pub(super) fn copy_files(from: &Path, to: &Path, files: &[PathBuf]) -> io::Result<()> {
    for name in files {
        let original = from.join(name);
        let copy = to.join(name);
        folders::copy(&original, &copy)?;
        // A relative link that leaves the checkout would lead nowhere from the new place.
        if copy.is_symlink()
            && !copy.exists()
            && original.canonicalize().is_ok_and(|real| !real.starts_with(from))
        {
            std::fs::remove_file(&copy)?;
            symlink(&original, &copy)?;
        }
    }
    Ok(())
}

/// The folders among the source's `ignored` paths that the checkout at `top` lacks.
pub(super) fn missing_folders(top: &Path, ignored: &[PathBuf]) -> Vec<String> {
    let mut missing = BTreeSet::new();
    for path in ignored.iter().filter(|path| path.as_os_str().as_encoded_bytes().ends_with(b"/")) {
        let is_in_missing =
            missing.iter().any(|(_, folder): &(_, String)| path.starts_with(folder));
        if IgnoredKind::classify(path) != IgnoredKind::Bytecode
            && !is_in_missing
            && !top.join(path).exists()
        {
            missing.insert((path.iter().count(), path.to_string_lossy().into()));
        }
    }
    missing.into_iter().map(|(_, name)| name).take(MAX_MISSING).collect()
}
