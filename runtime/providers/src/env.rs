//! The environment that a runtime was given.

use std::collections::BTreeMap;

pub(crate) struct Env(pub(crate) BTreeMap<String, String>);

impl Env {
    /// A blank variable counts as unset.
    pub(crate) fn var(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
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

    /// The name and value of the first variable among `names` that is set.
    pub(crate) fn first(&self, names: &[&str]) -> Option<(String, String)> {
        names.iter().find_map(|&name| Some((name.into(), self.var(name)?.into())))
    }
}
