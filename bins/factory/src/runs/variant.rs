//! One way of setting Troupe up, to be compared with another.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::files::read_toml;
use crate::error::{Error, Result};

pub(crate) const BASELINE: &str = "baseline";

/// The config keys that the factory sets for each trial, with advice for the user.
const RESERVED_KEYS: [(&str, &str); 2] =
    [("model", "name each model with -m"), ("auto", "every trial runs at medium")];

/// Settings on top of the user's own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Variant {
    pub(crate) name: String,
    /// `KEY=VALUE` overrides, as `--set` takes them.
    pub(crate) settings: Vec<String>,
    /// Text that replaces the user's AGENTS.md.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) instructions: Option<String>,
}

impl Variant {
    /// Reads a variant from the path of a config file, which also names it, or from one `KEY=VALUE`.
    pub fn read(argument: &str) -> Result<Self> {
        let path = Path::new(argument);
        let variant = if argument.contains('=') && !path.exists() {
            Self { settings: vec![argument.into()], ..Self::named(argument) }
        } else {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            Self::from_config(&name, &read_toml(path)?)
        };

        for (key, advice) in RESERVED_KEYS {
            if variant.sets_key(key) {
                return Err(Error::Refused(format!("a variant cannot set `{key}`; {advice}")));
            }
        }
        Ok(variant)
    }

    /// A variant that changes nothing.
    pub(crate) fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub(crate) fn from_config(name: &str, config: &toml::Table) -> Self {
        let setting = |(key, value)| format!("{}={value}", toml_edit::Key::new(key));
        Self { settings: config.iter().map(setting).collect(), ..Self::named(name) }
    }

    fn sets_key(&self, key: &str) -> bool {
        let mut keys = self.settings.iter().filter_map(|setting| setting.split('=').next());
        keys.any(|own| own.trim_matches([' ', '"', '\'']) == key)
    }
}
