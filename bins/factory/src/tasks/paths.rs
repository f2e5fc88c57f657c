//! Rewrites the absolute paths of a task's container so that they point into a trial's own folder.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use troupe_actors::text;
use walkdir::{DirEntry, WalkDir};

use crate::error::{Error, Result};

/// The folders that Harbor gives every container.
const HARBOR_FOLDERS: [&str; 3] = ["/app", "/tests", "/solution"];
pub(super) const LOG_FOLDERS: [&str; 3] = ["/logs/verifier", "/logs/agent", "/logs/artifacts"];
/// A path in a file of these types is probably data, such as a URL's path, so it is left alone.
const DATA_EXTENSIONS: [&str; 6] = ["log", "csv", "tsv", "jsonl", "ndjson", "txt"];

/// Moves Harbor's folders and the task's `workdirs` under `root`.
pub(super) struct Relocation<'a> {
    pub(super) root: &'a Path,
    pub(super) workdirs: &'a [String],
}

impl Relocation<'_> {
    /// Puts the root in front of every container path in `text`.
    pub(super) fn rewrite_text(&self, text: &str) -> String {
        let root = self.root.to_string_lossy();
        let mut rewritten = String::new();
        let mut copied_up_to = 0;
        for (slash, _) in text.match_indices('/') {
            let (before, rest) = text.split_at(slash);
            if !ends_inside_path(before) && self.starts_with_container_path(rest) {
                rewritten += &text[copied_up_to..slash];
                rewritten += &root;
                copied_up_to = slash;
            }
        }
        rewritten + &text[copied_up_to..]
    }

    fn starts_with_container_path(&self, text: &str) -> bool {
        // `/app.` at the end of a sentence counts, but `/app.py`, `/app-x` and `/apple` do not.
        let ends_name = |after: &str| {
            !after.starts_with('-') && !after.trim_start_matches('.').starts_with(is_word_char)
        };
        let workdirs = self.workdirs.iter().map(String::as_str);
        let mut folders = HARBOR_FOLDERS.into_iter().chain(LOG_FOLDERS).chain(workdirs);
        folders.any(|folder| text.strip_prefix(folder).is_some_and(ends_name))
    }

    fn rewrite_file(&self, path: &Path, bytes: Vec<u8>) -> Vec<u8> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_data = name.split('.').skip(1).any(|extension| DATA_EXTENSIONS.contains(&extension));
        match String::from_utf8(bytes) {
            // A script that was saved on Windows would not run with its BOM and CRLF line endings.
            Ok(script) if path.extension() == Some("sh".as_ref()) => {
                self.rewrite_text(&text::decode(script.as_bytes()).replace("\r\n", "\n")).into()
            }
            Ok(text) if !is_data && !text.contains('\0') => self.rewrite_text(&text).into(),
            Ok(other) => other.into(),
            Err(binary) => binary.into_bytes(),
        }
    }
}

fn is_word_char(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Whether a slash after `before` continues a path, as in `src/app`, `../app`, `$(pwd)/app`,
/// `"$D"/app` and `*/tests`. In `cc -I/app` the slash starts a path.
fn ends_inside_path(before: &str) -> bool {
    if before.ends_with(" -I") || before.ends_with(" -L") {
        return false;
    }
    if let Some(quoted) = before.strip_suffix('"') {
        return quoted.ends_with([')', '}'])
            || quoted.trim_end_matches(is_word_char).ends_with('$');
    }
    before.ends_with(|last| is_word_char(last) || "./~*)}".contains(last))
}

/// Copies a folder with its links and modes. A missing folder is copied as an empty folder.
pub(super) fn copy_folder(
    from: &Path,
    to: &Path,
    relocation: Option<&Relocation<'_>>,
) -> Result<()> {
    fs::create_dir_all(to).map_err(Error::io_at(to))?;
    if !from.exists() {
        return Ok(());
    }
    for entry in WalkDir::new(from).min_depth(1) {
        let entry = entry.map_err(Error::io_at(from))?;
        let path = entry.path();
        let target = to.join(path.strip_prefix(from).unwrap_or(path));
        copy_entry(&entry, &target, relocation).map_err(Error::io_at(path))?;
    }
    Ok(())
}

fn copy_entry(
    entry: &DirEntry,
    target: &Path,
    relocation: Option<&Relocation<'_>>,
) -> io::Result<()> {
    let file_type = entry.file_type();
    if file_type.is_dir() {
        fs::create_dir(target)?;
    } else if file_type.is_symlink() {
        let mut link = entry.path().read_link()?;
        if let (Some(relocation), Some(text)) = (relocation, link.to_str()) {
            link = relocation.rewrite_text(text).into();
        }
        symlink(link, target)?;
    } else if file_type.is_file() {
        let mut bytes = fs::read(entry.path())?;
        if let Some(relocation) = relocation {
            bytes = relocation.rewrite_file(entry.path(), bytes);
        }
        fs::write(target, bytes)?;
        fs::set_permissions(target, entry.metadata()?.permissions())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_absolute_paths_are_moved() {
        let workdirs = ["/srv/site".into()];
        let relocation = Relocation { root: "/R".as_ref(), workdirs: &workdirs };
        let moved = "/R/app, in /R/app. Path('/R/tests/a') ${X:-/R/logs/agent} f\"/R/app\" A=/R/app:/R/srv/site/b \
                     cc -I/R/app >/R/logs/verifier/reward.txt /R/app/app/tests";
        assert_eq!(relocation.rewrite_text(&moved.replace("/R", "")), moved);
        let kept = "src/app ./app ../tests $(pwd)/app {x}/logs */tests http://x/app //app /apple \
                    \"$D\"/app \"$(pwd)\"/app /logs /app.py /app-x /app_x /srv /srv/sites é/app";
        assert_eq!(relocation.rewrite_text(kept), kept);
    }
}
