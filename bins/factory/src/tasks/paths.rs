//! Moving the absolute paths that a task has in its container to a trial's own folder.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use troupe_actors::text;
use walkdir::WalkDir;

use crate::error::{Error, Result};

/// Where Harbor puts things.
const FIXED: [&str; 4] = ["/app", "/tests", "/logs", "/solution"];

pub(super) struct Relocation<'a> {
    pub(super) root: &'a Path,
    pub(super) workdirs: &'a [String],
}

impl Relocation<'_> {
    /// `text`, with the root before each of those paths.
    pub(super) fn text(&self, text: &str) -> String {
        let (root, mut moved, mut copied) = (self.root.to_string_lossy(), String::new(), 0);
        let is_word = |it: char| it.is_alphanumeric() || it == '_';
        for (at, _) in text.match_indices('/') {
            let (before, rest) = text.split_at(at);
            // As in `src/app`, `../app`, `$(pwd)/app` and `*/tests`; but `cc -I/app` names it.
            let continues = before.ends_with(|it| is_word(it) || "./~*)}".contains(it))
                && ![" -I", " -L"].iter().any(|flag| before.ends_with(flag));
            let mut known = FIXED.into_iter().chain(self.workdirs.iter().map(String::as_str));
            let is_whole = |after: &str| {
                !after.starts_with('-') && !after.trim_start_matches('.').starts_with(is_word)
            };
            if !continues && known.any(|it| rest.strip_prefix(it).is_some_and(is_whole)) {
                moved.extend([&text[copied..at], &root]);
                copied = at;
            }
        }
        moved + &text[copied..]
    }

    /// Copies a folder, with its text files so changed.
    pub(super) fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        copy_folder(from, to, |path, bytes| match String::from_utf8(bytes) {
            // A script that was saved on Windows runs nowhere.
            Ok(script) if path.extension() == Some("sh".as_ref()) => {
                self.text(&text::decode(script.as_bytes()).replace("\r\n", "\n")).into()
            }
            Ok(text) if !text.contains('\0') => self.text(&text).into(),
            Ok(binary) => binary.into(),
            Err(binary) => binary.into_bytes(),
        })
    }
}

/// Keeps links and modes. A folder that is not there is an empty one.
pub(super) fn copy_folder(
    from: &Path,
    to: &Path,
    change: impl Fn(&Path, Vec<u8>) -> Vec<u8>,
) -> Result<()> {
    fs::create_dir_all(to).map_err(Error::at(to))?;
    for entry in WalkDir::new(from).min_depth(1).into_iter().take_while(|_| from.exists()) {
        let entry = entry.map_err(Error::at(from))?;
        let (path, kind) = (entry.path(), entry.file_type());
        let target = to.join(path.strip_prefix(from).unwrap_or(path));
        let copy = || match kind {
            _ if kind.is_dir() => fs::create_dir(&target),
            _ if kind.is_symlink() => symlink(path.read_link()?, &target),
            _ if kind.is_file() => {
                fs::write(&target, change(path, fs::read(path)?))?;
                fs::set_permissions(&target, entry.metadata()?.permissions())
            }
            _ => Ok(()),
        };
        copy().map_err(Error::at(path))?;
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
        let moved = "/R/app, in /R/app. Path('/R/tests/a') ${X:-/R/logs} A=/R/app:/R/srv/site/b \
                     cc -I/R/app >/R/logs/verifier/reward.txt /R/app/app/tests";
        assert_eq!(relocation.text(&moved.replace("/R", "")), moved);
        let kept = "src/app ./app ../tests $(pwd)/app {x}/logs */tests http://x/app //app /apple \
                    /app.py /app-x /app_x /srv /srv/sites é/app";
        assert_eq!(relocation.text(kept), kept);
    }
}
