//! An organisation's limits, which nothing overrides.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use troupe_config::{ConfigError, parse_toml};
use troupe_core::policy::{
    ConfigPath, ConfinementConfig, ConfinementMode, NetworkMode, PermissionRule,
};
use troupe_core::{Autonomy, ModelName, text};
use troupe_journal::disk;
use wildmatch::WildMatch;

use crate::rules::{RuleList, Rules};

const SYSTEM_FILE: &str = "/etc/troupe/policy.toml";

/// All the policy files that apply. Each is enforced separately, so another file can only restrict
/// more.
#[derive(Clone, Debug, Default)]
pub struct Policy(Vec<(PathBuf, PolicyFile)>);

/// One policy file. In its lists, `*` matches any text. An omitted list allows everything.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PolicyFile {
    max_auto: Option<Autonomy>,
    models: Option<Vec<String>>,
    providers: Option<Vec<String>>,
    endpoints: Option<Vec<String>>,
    mcp_servers: Option<Vec<String>>,
    deny: Vec<PermissionRule>,
    require_confinement: bool,
    writable: Vec<ConfigPath>,
}

/// A model, provider, URL or MCP server that a policy does not allow.
#[derive(Debug, thiserror::Error)]
#[error("{what} is not allowed by {}, whose `{key}` lists {}", file.display(), if allowed.is_empty() { "none".into() } else { allowed.join(", ") })]
pub struct PolicyViolation {
    what: String,
    file: PathBuf,
    key: &'static str,
    allowed: Vec<String>,
}

impl Policy {
    /// Reads the system's policy file if it exists, and `extra_file`, which must exist.
    pub fn load(extra_file: Option<&Path>) -> Result<Self, ConfigError> {
        let mut files = Vec::new();
        for path in [Path::new(SYSTEM_FILE)].into_iter().chain(extra_file) {
            match disk::read(path) {
                Err(error) if error.kind() == ErrorKind::NotFound && Some(path) != extra_file => {}
                Err(source) => return Err(ConfigError::Unreadable { path: path.into(), source }),
                Ok(bytes) => match parse_toml(&text::decode(&bytes)) {
                    Ok(file) => files.push((path.into(), file)),
                    Err(source) => {
                        return Err(ConfigError::File { path: path.into(), source });
                    }
                },
            }
        }
        Ok(Self(files))
    }

    /// The paths of the policy files.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|(path, _)| path.as_path())
    }

    /// The highest level that any run or call may have.
    pub fn max_autonomy(&self) -> Autonomy {
        self.0.iter().filter_map(|(_, file)| file.max_auto).min().unwrap_or(Autonomy::High)
    }

    /// The policy's deny rules. `home` is the user's home.
    pub fn rules(&self, home: Option<&Path>) -> Rules {
        let mut rules = Rules::default();
        for (_, file) in &self.0 {
            rules.extend(RuleList::Policy, &file.deny, home);
        }
        rules
    }

    /// Returns the user's confinement settings without the parts that the policy overrides. A cap
    /// on the level would mean nothing if the user could turn confinement off, or list `/` as a
    /// cache.
    pub fn restrict_confinement(&self, wanted: ConfinementConfig) -> ConfinementConfig {
        let is_binding = |file: &&PolicyFile| {
            file.require_confinement || file.max_auto.is_some_and(|level| level < Autonomy::High)
        };
        let Some(first) = self.0.iter().map(|(_, file)| file).find(is_binding) else {
            return wanted;
        };
        let is_required = wanted.mode == Some(ConfinementMode::Required)
            || self.0.iter().any(|(_, file)| file.require_confinement);

        let mut config = ConfinementConfig::default();
        config.mode = is_required.then_some(ConfinementMode::Required);
        config.writable = first.writable.clone();
        config.hidden = wanted.hidden;
        config.memory = wanted.memory;
        config.network = wanted.network.filter(|mode| *mode == NetworkMode::Listed);
        config
    }

    /// Checks a model, its provider, and its endpoint if it has one.
    pub fn check_model(
        &self,
        model: &ModelName,
        endpoint: Option<&str>,
    ) -> Result<(), PolicyViolation> {
        self.check_provider(model.provider(), None)?;
        self.check("models", |file| &file.models, "the model", &model.to_string())?;
        self.check_provider(model.provider(), endpoint)
    }

    /// Checks a provider, and its endpoint if it has one.
    pub fn check_provider(
        &self,
        provider: &str,
        endpoint: Option<&str>,
    ) -> Result<(), PolicyViolation> {
        self.check("providers", |file| &file.providers, "the provider", provider)?;
        if let Some(url) = endpoint {
            self.check("endpoints", |file| &file.endpoints, "the URL", url)?;
        }
        Ok(())
    }

    /// Checks the name of an MCP server.
    pub fn check_mcp_server(&self, name: &str) -> Result<(), PolicyViolation> {
        self.check("mcp_servers", |file| &file.mcp_servers, "the MCP server", name)
    }

    fn check(
        &self,
        key: &'static str,
        list: fn(&PolicyFile) -> &Option<Vec<String>>,
        kind: &str,
        name: &str,
    ) -> Result<(), PolicyViolation> {
        for (path, file) in &self.0 {
            let Some(allowed) = list(file) else { continue };
            if !allowed.iter().any(|pattern| WildMatch::new(pattern).matches(name)) {
                return Err(PolicyViolation {
                    what: format!("{kind} {name}"),
                    file: path.clone(),
                    key,
                    allowed: allowed.clone(),
                });
            }
        }
        Ok(())
    }
}
