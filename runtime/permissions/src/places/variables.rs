//! The user's variables that name places, and the paths that are written with them.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// What these stand for where they are not set, from the user's home.
const USUAL: [(&str, &str); 6] = [
    ("CARGO_HOME", ".cargo"),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
    ("npm_config_cache", ".npm"),
    ("GOPATH", "go"),
];

/// Those that hold a path or a URL, and git's settings.
#[derive(Debug)]
pub(super) struct PlaceVariables(HashMap<OsString, OsString>);

impl PlaceVariables {
    pub(super) fn new(env: &HashMap<OsString, OsString>) -> Self {
        let is_kept = |(name, value): &(&OsString, &OsString)| {
            let value = value.to_string_lossy();
            value.contains('/') || name.as_encoded_bytes().starts_with(b"GIT_CONFIG")
        };
        Self(
            env.iter().filter(is_kept).map(|(name, value)| (name.clone(), value.clone())).collect(),
        )
    }

    pub(super) fn all(&self) -> &HashMap<OsString, OsString> {
        &self.0
    }

    pub(super) fn path(&self, name: &str) -> Option<&Path> {
        self.0.get(OsStr::new(name)).map(Path::new)
    }

    /// The path that `text` stands for, unless its variable is not set. A last `/` is kept.
    pub(super) fn expand(&self, text: &str) -> Option<PathBuf> {
        let (first, rest) = text.split_once('/').unwrap_or((text, ""));
        let usual =
            |name| Some(self.path("HOME")?.join(USUAL.iter().find(|(known, _)| *known == name)?.1));
        let mut path = match first.strip_prefix('$') {
            Some(name) => self.path(name).map(Path::to_owned).or_else(|| usual(name))?.join(rest),
            None if first == "~" => self.path("HOME")?.join(rest),
            None => text.into(),
        };
        if !text.ends_with('/') {
            path = path.components().collect();
        }
        Some(path).filter(|path| path.is_absolute())
    }

    /// The same, and also where it would be if its variable were not set, since old files stay there.
    pub(super) fn expand_both(&self, text: &str) -> impl Iterator<Item = PathBuf> {
        let usual = USUAL.iter().find_map(|(name, usual)| {
            Some(format!("~/{usual}{}", text.strip_prefix('$')?.strip_prefix(name)?))
        });
        self.expand(text).into_iter().chain(usual.and_then(|text| self.expand(&text)))
    }

    /// The program that a shell would run by `name`.
    pub(super) fn find_program(&self, name: &str) -> PathBuf {
        let search = self.path("PATH").unwrap_or("".as_ref());
        // A relative entry would let a repository supply the program.
        let mut programs = std::env::split_paths(search)
            .filter(|folder| folder.is_absolute())
            .map(|folder| folder.join(name));
        programs
            .find(|program| program.is_file())
            .unwrap_or_else(|| Path::new("/usr/bin").join(name))
    }
}
