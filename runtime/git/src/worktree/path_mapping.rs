//! Maps paths in the user's checkout to their counterparts in a worktree.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::folders;

/// The variables that name a Python environment.
const PYTHON_ENVIRONMENTS: [&str; 2] = ["VIRTUAL_ENV", "CONDA_PREFIX"];

/// Maps paths below the user's checkout to the same paths below a worktree.
#[derive(Clone, Debug)]
pub struct PathMapping {
    /// The user's checkout.
    pub from: PathBuf,
    /// The worktree.
    pub to: PathBuf,
    /// Troupe's home folder, which is never mapped, even if it is inside the checkout.
    pub troupe_home: PathBuf,
}

impl PathMapping {
    /// Maps `path`. Returns `None` if it is not in the user's checkout.
    pub fn map_path(&self, path: &Path) -> Option<PathBuf> {
        let is_in_troupe_home =
            path.starts_with(&self.troupe_home) && !self.from.starts_with(&self.troupe_home);
        let below = path.strip_prefix(&self.from).ok().filter(|_| !is_in_troupe_home)?;
        Some(self.to.iter().chain(below).collect())
    }

    /// Maps every path in `text`, which may be a list of folders, a flag or a URL.
    pub fn map_text(&self, text: &str) -> String {
        let parts = Vec::from_iter(text.split(':').map(|part| self.without_links(part)));
        let text = parts.join(":");
        let from = self.from.to_string_lossy();
        let is_in_name = |letter: char| letter.is_alphanumeric() || "._-".contains(letter);
        let mut mapped = String::new();
        let mut done = 0;
        for (start, _) in text.match_indices(&*from) {
            let end = start + from.len();
            let before = &text[..start];
            // A flag may directly precede the path, as in `-I/path`.
            let word = before.rsplit([' ', ':', '=', ',']).next().unwrap_or_default();
            let is_whole = (!before.ends_with(is_in_name)
                || word.starts_with('-') && !word.contains('/'))
                && !text[end..].starts_with(is_in_name);
            let is_in_troupe_home =
                text[end..].starts_with('/') && self.map_path(text[start..].as_ref()).is_none();
            if is_whole && !is_in_troupe_home {
                mapped.extend([&text[done..start], &*self.to.to_string_lossy()]);
                done = end;
            }
        }
        mapped + &text[done..]
    }

    /// Rewrites `part` with the checkout's canonical path, if it reaches the checkout through a link.
    fn without_links(&self, part: &str) -> String {
        let path = Path::new(part);
        let is_top = |folder: &&Path| {
            folder.file_name().is_some()
                && folder.canonicalize().is_ok_and(|real| real == self.from)
        };
        if !path.is_absolute() || path.starts_with(&self.from) {
            return part.into();
        }

        let top = path.ancestors().find(is_top);
        match top.and_then(|top| path.strip_prefix(top).ok()) {
            Some(below) => {
                PathBuf::from_iter(self.from.iter().chain(below)).to_string_lossy().into()
            }
            None => part.into(),
        }
    }

    /// Returns the variables of `env` that must differ in the worktree, with their mapped values.
    pub fn map_variables(&self, env: &HashMap<OsString, OsString>) -> HashMap<OsString, OsString> {
        let mut changed = HashMap::new();
        for (name, value) in env {
            let Some(text) = value.to_str().filter(|text| text.contains('/')) else { continue };
            let mapped = self.map_text(text);
            if mapped != text {
                changed.insert(name.clone(), mapped.into());
            }
        }

        // A Python environment elsewhere may have the checkout installed as editable. PYTHONPATH overrides that.
        let environments = PYTHON_ENVIRONMENTS.iter().filter_map(|name| env.get(OsStr::new(name)));
        let shared = environments.map(Path::new).filter(|folder| self.map_path(folder).is_none());
        let mut folders = Vec::from_iter(
            shared.flat_map(editable_folders).filter_map(|folder| self.map_path(&folder)),
        );
        if !folders.is_empty() {
            let name = OsStr::new("PYTHONPATH");
            let given = changed.get(name).or(env.get(name)).filter(|value| !value.is_empty());
            folders.splice(..0, given.into_iter().flat_map(std::env::split_paths));
            folders.dedup();
            changed.extend(std::env::join_paths(folders).ok().map(|value| (name.into(), value)));
        }
        changed
    }
}

/// The folders that the editable packages of a Python `environment` are imported from.
fn editable_folders(environment: &Path) -> Vec<PathBuf> {
    let versions = folders::entries(&environment.join("lib"));
    let mut found = Vec::new();
    for file in versions.iter().flat_map(|version| folders::entries(&version.join("site-packages")))
    {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let read = || std::fs::read_to_string(&file).unwrap_or_default();
        if name.ends_with(".pth") {
            found.extend(read().lines().map(PathBuf::from));
        } else if name.starts_with("__editable__") && name.ends_with("_finder.py") {
            // Setuptools maps each package's name to its folder.
            let text = read();
            let mapping = text.lines().find(|line| line.starts_with("MAPPING")).unwrap_or_default();
            found.extend(
                mapping.split('\'').filter_map(|word| Some(Path::new(word).parent()?.to_owned())),
            );
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_into_the_checkout_are_mapped() {
        let mapping = PathMapping {
            from: "/src/app".into(),
            to: "/w".into(),
            troupe_home: "/src/app/.t".into(),
        };
        for (text, mapped) in [
            ("/src/app", "/w"),
            ("/src/app/.venv/bin:/usr/bin:/src/app", "/w/.venv/bin:/usr/bin:/w"),
            ("-I/src/app/include -L /src/app/lib", "-I/w/include -L /w/lib"),
            ("sqlite:////src/app/db", "sqlite:////w/db"),
            ("/src/app2:/old/src/app:/src/app.git", "/src/app2:/old/src/app:/src/app.git"),
            ("/src/app/.t/sessions", "/src/app/.t/sessions"),
        ] {
            assert_eq!(mapping.map_text(text), mapped);
        }
    }
}
