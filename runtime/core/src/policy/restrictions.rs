//! A session's restrictions beyond its autonomy level, in the form that the journal stores.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ConfigPath, ConfinementConfig, ConfinementMode, Hook, InvalidRule, NetworkMode, PermissionRule,
    Permissions, SettingsFormat,
};
use crate::{Digest, Secrets};

/// The restrictions that a session keeps when it is opened again. They only ever tighten its
/// config.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Restrictions {
    /// The rules that deny.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deny: Vec<StoredRule>,
    /// The rules that ask.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ask: Vec<StoredRule>,
    /// The hooks that a resume would not find by itself.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<HookSet>,
    /// The paths of `confinement.hidden`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hidden: Vec<String>,
    /// Whether `confinement.network` is `listed`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub network_listed: bool,
    /// Whether `confinement.mode` is `required`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub confinement_required: bool,
    /// `confinement.memory`, in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<u64>,
}

/// A deny or an ask rule, as it was written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct StoredRule {
    /// The rule's text.
    pub rule: String,
    /// The settings format that the rule was written in.
    #[serde(default, skip_serializing_if = "SettingsFormat::is_troupe")]
    pub written_for: SettingsFormat,
}

/// The hooks of the user, or of one project.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HookSet {
    /// The project that defines the hooks. Unset for the user's own hooks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<PinnedFiles>,
    /// The hooks, in order.
    pub hooks: Vec<Hook>,
}

/// A project's files as they were when it was trusted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PinnedFiles {
    /// The folder that holds the project's settings.
    pub root: PathBuf,
    /// The hash of each file, by its path relative to `root`.
    pub files: BTreeMap<String, Digest>,
}

impl HookSet {
    /// Returns the root of the project that defines the hooks.
    pub fn root(&self) -> Option<&PathBuf> {
        self.project.as_ref().map(|project| &project.root)
    }
}

impl Restrictions {
    /// Rebuilds the rules from the names in a `run_started` event, for a journal that has no
    /// `restricted` event.
    #[doc(hidden)]
    pub fn from_names(names: &[String]) -> Self {
        let rules = |prefix: &str| {
            let texts = names.iter().filter_map(|name| name.strip_prefix(prefix));
            let stored =
                |text: &str| StoredRule { rule: text.into(), written_for: SettingsFormat::Troupe };
            texts.map(stored).collect()
        };
        Self { deny: rules("permissions.deny "), ask: rules("permissions.ask "), ..Self::default() }
    }

    /// Adds the deny and ask rules of `permissions`. A secret in one is stored as a wildcard.
    #[doc(hidden)]
    pub fn add_rules(&mut self, permissions: &Permissions, secrets: &Secrets) {
        for (list, rules) in
            [(&mut self.deny, &permissions.deny), (&mut self.ask, &permissions.ask)]
        {
            for rule in rules {
                let mut text = rule.to_string();
                secrets.mask(&mut text);
                let stored = StoredRule {
                    rule: text.replace(Secrets::MASK, "*"),
                    written_for: rule.written_for(),
                };
                if !list.contains(&stored) {
                    list.push(stored);
                }
            }
        }
    }

    /// Returns only the deny and ask rules, which are safe to accept from another machine.
    #[doc(hidden)]
    pub fn only_rules(&self) -> Self {
        Self { deny: self.deny.clone(), ask: self.ask.clone(), ..Self::default() }
    }

    /// Parses the rules that `others` lacks.
    #[doc(hidden)]
    pub fn rules_missing_from(&self, others: &Self) -> Result<Permissions, InvalidRule> {
        let parse = |own: &[StoredRule], known: &[StoredRule]| -> Result<Vec<_>, _> {
            let missing = own.iter().filter(|stored| !known.contains(stored));
            missing
                .map(|stored| PermissionRule::parse_restricting(&stored.rule, stored.written_for))
                .collect()
        };
        Ok(Permissions {
            deny: parse(&self.deny, &others.deny)?,
            ask: parse(&self.ask, &others.ask)?,
            allow: Vec::new(),
        })
    }

    /// Stores the settings of `config` that tighten the sandbox. Variables in paths are expanded
    /// through `variable`, since a later run may lack them.
    #[doc(hidden)]
    pub fn set_confinement<'a>(
        &mut self,
        config: &ConfinementConfig,
        variable: impl Fn(&str) -> Option<&'a str>,
    ) {
        self.network_listed = config.network == Some(NetworkMode::Listed);
        self.confinement_required = config.mode == Some(ConfinementMode::Required);
        self.memory = config.memory.map(|memory| memory.as_u64());
        self.hidden.clear();
        for path in config.hidden.iter().map(ConfigPath::as_str) {
            let (first, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
            let value = first.strip_prefix('$').and_then(&variable);
            let start = value.filter(|value| value.starts_with('/')).unwrap_or(first);
            let path = format!("{start}{rest}");
            if !self.hidden.contains(&path) {
                self.hidden.push(path);
            }
        }
    }

    /// Makes `config` at least as strict as these restrictions.
    #[doc(hidden)]
    pub fn tighten(&self, config: &mut ConfinementConfig) {
        if self.network_listed {
            config.network = Some(NetworkMode::Listed);
        }
        if self.confinement_required {
            config.mode = Some(ConfinementMode::Required);
        }
        config.memory = config.memory.into_iter().chain(self.memory.map(bytesize::ByteSize)).min();
        config.hidden.extend(self.hidden.iter().map(|path| ConfigPath::literal(path.as_ref())));
    }

    /// Returns a short name for each restriction.
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        names.extend(self.deny.iter().map(|stored| format!("permissions.deny {}", stored.rule)));
        names.extend(self.ask.iter().map(|stored| format!("permissions.ask {}", stored.rule)));
        let hooks = self.hooks.iter().flat_map(|set| &set.hooks);
        names.extend(hooks.map(|hook| format!("{:?} hook {}", hook.point, hook.command)));
        names.extend(self.hidden.iter().map(|path| format!("confinement.hidden {path}")));
        if self.network_listed {
            names.push("confinement.network listed".into());
        }
        if self.confinement_required {
            names.push("confinement.mode required".into());
        }
        if let Some(bytes) = self.memory {
            names.push(format!("confinement.memory {}", bytesize::ByteSize(bytes)));
        }
        names
    }
}
