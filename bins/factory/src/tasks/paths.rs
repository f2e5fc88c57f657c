//! Moving the absolute paths that a task has in its container to a trial's own folder.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use troupe_actors::text;
use walkdir::WalkDir;

use crate::error::{Error, Result};

/// Where Harbor puts things.
const FIXED: [&str; 3] = ["/app", "/tests", "/solution"];
pub(super) const LOGS: [&str; 3] = ["/logs/verifier", "/logs/agent", "/logs/artifacts"];
/// A path in a file of these kinds is more likely a fact, such as a URL's, than a place.
const DATA: [&str; 6] = ["log", "csv", "tsv", "jsonl", "ndjson", "txt"];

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
            // As in `src/app`, `../app`, `$(pwd)/app`, `"$D"/app` and `*/tests`; but `cc -I/app` names it.
            let continues = before.ends_with(|it| is_word(it) || "./~*)}".contains(it))
                && ![" -I", " -L"].iter().any(|flag| before.ends_with(flag))
                || before.strip_suffix('"').is_some_and(|it| {
                    it.ends_with([')', '}']) || it.trim_end_matches(is_word).ends_with('$')
                });
            let mut known =
                FIXED.into_iter().chain(LOGS).chain(self.workdirs.iter().map(String::as_str));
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

    fn file(&self, path: &Path, bytes: Vec<u8>) -> Vec<u8> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_data = name.split('.').skip(1).any(|it| DATA.contains(&it));
        match String::from_utf8(bytes) {
            // A script that was saved on Windows runs nowhere.
            Ok(script) if path.extension() == Some("sh".as_ref()) => {
                self.text(&text::decode(script.as_bytes()).replace("\r\n", "\n")).into()
            }
            Ok(text) if !is_data && !text.contains('\0') => self.text(&text).into(),
            Ok(other) => other.into(),
            Err(binary) => binary.into_bytes(),
        }
    }
}

/// Keeps links and modes. A folder that is not there is an empty one.
pub(super) fn copy_folder(
    from: &Path,
    to: &Path,
    relocation: Option<&Relocation<'_>>,
) -> Result<()> {
    fs::create_dir_all(to).map_err(Error::at(to))?;
    for entry in WalkDir::new(from).min_depth(1).into_iter().take_while(|_| from.exists()) {
        let entry = entry.map_err(Error::at(from))?;
        let (path, kind) = (entry.path(), entry.file_type());
        let target = to.join(path.strip_prefix(from).unwrap_or(path));
        let copy = || match kind {
            _ if kind.is_dir() => fs::create_dir(&target),
            _ if kind.is_symlink() => {
                let link = path.read_link()?;
                let moved = relocation.zip(link.to_str()).map(|(it, link)| it.text(link).into());
                symlink(moved.unwrap_or(link), &target)
            }
            _ if kind.is_file() => {
                let bytes = fs::read(path)?;
                fs::write(
                    &target,
                    relocation.into_iter().fold(bytes, |all, it| it.file(path, all)),
                )?;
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
        let moved = "/R/app, in /R/app. Path('/R/tests/a') ${X:-/R/logs/agent} f\"/R/app\" A=/R/app:/R/srv/site/b \
                     cc -I/R/app >/R/logs/verifier/reward.txt /R/app/app/tests";
        assert_eq!(relocation.text(&moved.replace("/R", "")), moved);
        let kept = "src/app ./app ../tests $(pwd)/app {x}/logs */tests http://x/app //app /apple \
                    \"$D\"/app \"$(pwd)\"/app /logs /app.py /app-x /app_x /srv /srv/sites é/app";
        assert_eq!(relocation.text(kept), kept);
    }
}
