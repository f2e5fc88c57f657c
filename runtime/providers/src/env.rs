//! The environment that a runtime was given.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// A value, with the name of the environment variable or config key that it came from.
pub(crate) struct Setting {
    pub(crate) name: String,
    pub(crate) value: String,
}

impl Setting {
    pub(crate) fn new(name: impl Into<String>, value: impl Into<String>) -> Self {
        Self { name: name.into(), value: value.into() }
    }
}

#[derive(Clone)]
pub(crate) struct Env(pub(crate) BTreeMap<String, String>);

impl Env {
    /// A blank variable counts as unset.
    pub(crate) fn var(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// The absolute path in the variable `name`. A relative one is meant from the user's shell,
    /// whose folder is not that of the daemon.
    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        let path = Path::new(self.var(name)?);
        // A program that starts Troupe in another folder may leave `PWD` as it was.
        let from_shell = self.var("PWD").map(|folder| Path::new(folder).join(path));
        std::path::absolute(from_shell.as_deref().filter(|path| path.exists()).unwrap_or(path)).ok()
    }

    /// Parses the variable `name`, which has one `Name: value` header on each line. A malformed
    /// line gives `None`.
    pub(crate) fn headers(&self, name: &str) -> Vec<Option<(&str, &str)>> {
        let lines = self.var(name).unwrap_or_default().lines();
        lines
            .filter(|line| !line.trim().is_empty())
            .map(|line| line.split_once(':').map(|(header, value)| (header.trim(), value.trim())))
            .collect()
    }

    /// The first variable among `names` that is set.
    pub(crate) fn first_set(&self, names: &[&str]) -> Option<Setting> {
        names.iter().find_map(|&name| Some(Setting::new(name, self.var(name)?)))
    }
}
