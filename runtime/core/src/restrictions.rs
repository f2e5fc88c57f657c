//! What holds a session back beside its level, in the form that outlasts the process.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::{
    BadRule, ConfinementConfig, ConfinementMode, Hook, ListedPath, NetworkMode, Permissions, Rule,
    Vocabulary,
};
use crate::{Digest, Secrets};

/// All that a session keeps from one opening to the next. Nothing in it loosens.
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
    /// `confinement.hidden`.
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
    /// Its text.
    pub rule: String,
    /// Whose kind of settings it was written in.
    #[serde(default, skip_serializing_if = "Vocabulary::is_troupe")]
    pub written_for: Vocabulary,
}

/// The hooks of one owner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HookSet {
    /// The project whose hooks they are, if they are not the user's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<PinnedFiles>,
    /// The hooks, in order.
    pub hooks: Vec<Hook>,
}

/// A project's files as they were when it was trusted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PinnedFiles {
    /// The folder that holds its settings.
    pub root: PathBuf,
    /// The hash of each file, by its path from there.
    pub files: BTreeMap<String, Digest>,
}

impl HookSet {
    /// The root of the project whose hooks they are.
    pub fn root(&self) -> Option<&PathBuf> {
        self.project.as_ref().map(|project| &project.root)
    }
}

impl Restrictions {
    /// The rules among the `restrictions` of a `run_started` event, for a journal that has no more.
    #[doc(hidden)]
    pub fn of_names(names: &[String]) -> Self {
        let rules = |prefix: &str| {
            let texts = names.iter().filter_map(|name| name.strip_prefix(prefix));
            let stored =
                |text: &str| StoredRule { rule: text.into(), written_for: Vocabulary::Troupe };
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

    /// Its deny and ask rules alone, which are safe to take from another machine.
    #[doc(hidden)]
    pub fn only_rules(&self) -> Self {
        Self { deny: self.deny.clone(), ask: self.ask.clone(), ..Self::default() }
    }

    /// Its rules that `others` lacks, ready for use.
    #[doc(hidden)]
    pub fn rules_beyond(&self, others: &Self) -> Result<Permissions, BadRule> {
        let parse = |own: &[StoredRule], known: &[StoredRule]| -> Result<Vec<_>, _> {
            let missing = own.iter().filter(|stored| !known.contains(stored));
            missing.map(|stored| Rule::restricting(&stored.rule, stored.written_for)).collect()
        };
        let deny = parse(&self.deny, &others.deny)?;
        Ok(Permissions { deny, ask: parse(&self.ask, &others.ask)?, allow: Vec::new() })
    }

    /// Takes from `config` the settings that tighten. `variable` gives a variable's value, since a
    /// later run may lack it.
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
        for path in config.hidden.iter().map(ListedPath::as_str) {
            let (first, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
            let value = first.strip_prefix('$').and_then(&variable);
            let start = value.filter(|value| value.starts_with('/')).unwrap_or(first);
            let path = format!("{start}{rest}");
            if !self.hidden.contains(&path) {
                self.hidden.push(path);
            }
        }
    }

    /// Makes `config` at least as strict as these.
    #[doc(hidden)]
    pub fn tighten(&self, config: &mut ConfinementConfig) {
        if self.network_listed {
            config.network = Some(NetworkMode::Listed);
        }
        if self.confinement_required {
            config.mode = Some(ConfinementMode::Required);
        }
        config.memory = config.memory.into_iter().chain(self.memory.map(bytesize::ByteSize)).min();
        config.hidden.extend(self.hidden.iter().map(|path| ListedPath::exactly(path.as_ref())));
    }

    /// Each of them in a few words.
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        names.extend(self.deny.iter().map(|stored| format!("permissions.deny {}", stored.rule)));
        names.extend(self.ask.iter().map(|stored| format!("permissions.ask {}", stored.rule)));
        let hooks = self.hooks.iter().flat_map(|set| &set.hooks);
        names.extend(hooks.map(|hook| format!("{:?} hook {}", hook.point, hook.command)));
        names.extend(self.hidden.iter().map(|path| format!("confinement.hidden {path}")));
        names.extend(self.network_listed.then(|| "confinement.network listed".into()));
        names.extend(self.confinement_required.then(|| "confinement.mode required".into()));
        let memory = self.memory.map(bytesize::ByteSize);
        names.extend(memory.map(|memory| format!("confinement.memory {memory}")));
        names
    }
}
