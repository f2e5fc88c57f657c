//! Expands `~` and the user's environment variables in paths.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// The default values of these variables, relative to the user's home.
const DEFAULTS: [(&str, &str); 6] = [
    ("CARGO_HOME", ".cargo"),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
    ("npm_config_cache", ".npm"),
    ("GOPATH", "go"),
];

/// The environment variables that hold a path or a URL, and git's config variables.
#[derive(Debug)]
pub(super) struct PathVariables(HashMap<OsString, OsString>);

impl PathVariables {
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

    /// Expands a leading `~` or `$NAME`. Returns `None` if the variable has no value or the result
    /// is relative. A trailing `/` is kept.
    pub(super) fn expand(&self, text: &str) -> Option<PathBuf> {
        let (first, rest) = text.split_once('/').unwrap_or((text, ""));
        let default = |name| {
            let (_, folder) = DEFAULTS.iter().find(|(known, _)| *known == name)?;
            Some(self.path("HOME")?.join(folder))
        };
        let mut path = match first.strip_prefix('$') {
            Some(name) => self.path(name).map(Path::to_owned).or_else(|| default(name))?.join(rest),
            None if first == "~" => self.path("HOME")?.join(rest),
            None => text.into(),
        };
        if !text.ends_with('/') {
            path = path.components().collect();
        }
        Some(path).filter(|path| path.is_absolute())
    }

    /// Expands `text` with its variable's value and with the default value, since old files stay at
    /// the default location.
    pub(super) fn expand_with_default(&self, text: &str) -> impl Iterator<Item = PathBuf> {
        let default = DEFAULTS.iter().find_map(|(name, default)| {
            Some(format!("~/{default}{}", text.strip_prefix('$')?.strip_prefix(name)?))
        });
        self.expand(text).into_iter().chain(default.and_then(|text| self.expand(&text)))
    }

    /// Finds `name` on the user's `PATH`, or else assumes `/usr/bin`.
    pub(super) fn find_program(&self, name: &str) -> PathBuf {
        let search_path = self.path("PATH").map(Path::as_os_str).unwrap_or_default();
        troupe_process::find_program(search_path, name)
            .unwrap_or_else(|| Path::new("/usr/bin").join(name))
    }
}
