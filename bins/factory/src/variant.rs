//! One way of setting Troupe up, to be compared with another.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::runs::read_toml;

pub(crate) const BASELINE: &str = "baseline";

/// The keys that each trial has set for it.
const FIXED: [(&str, &str); 2] =
    [("model", "name each model with -m"), ("auto", "every trial runs at medium")];

/// Settings on top of the user's own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Variant {
    pub(crate) name: String,
    /// As `--set` takes them.
    pub(crate) settings: Vec<String>,
    /// Takes the place of the user's AGENTS.md.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) instructions: Option<String>,
}

impl Variant {
    /// A file of config, which gives it its name, or one `KEY=VALUE`.
    pub fn read(given: &str) -> Result<Self> {
        let path = Path::new(given);
        let variant = match given.contains('=') && !path.exists() {
            true => Self { settings: vec![given.into()], ..Self::named(given) },
            false => {
                Self::of(&path.file_stem().unwrap_or_default().to_string_lossy(), &read_toml(path)?)
            }
        };
        let sets = |key| {
            variant.settings.iter().any(|it| {
                it.split('=').next().map(|it| it.trim_matches([' ', '"', '\''])) == Some(key)
            })
        };
        match FIXED.iter().find(|(key, _)| sets(key)) {
            Some((key, why)) => Err(Error::Refused(format!("a variant cannot set `{key}`; {why}"))),
            None => Ok(variant),
        }
    }

    pub(crate) fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub(crate) fn of(name: &str, config: &toml::Table) -> Self {
        let setting = |(key, value)| format!("{}={value}", toml_edit::Key::new(key));
        Self { settings: config.iter().map(setting).collect(), ..Self::named(name) }
    }
}
