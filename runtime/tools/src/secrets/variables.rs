//! Which environment variables hold secrets.

use std::collections::HashMap;
use std::ffi::OsString;
use std::sync::OnceLock;

use troupe_config::secret_variables::is_secret;

/// The secret variables of one environment.
#[derive(Default)]
pub(crate) struct SecretVariables {
    /// The providers' API keys, which have been removed from the environment.
    pub(crate) provider_keys: HashMap<OsString, OsString>,
    /// The names of the secret variables that are still in the environment.
    names: OnceLock<Vec<OsString>>,
}

impl SecretVariables {
    /// The names of the variables in `env` that look like secrets. The first result is cached.
    pub(crate) fn names(&self, env: &HashMap<OsString, OsString>) -> &[OsString] {
        self.names.get_or_init(|| {
            let mut names = Vec::new();
            for (name, value) in env {
                if is_secret(&name.to_string_lossy(), &value.to_string_lossy()) {
                    names.push(name.clone());
                }
            }
            names
        })
    }
}
