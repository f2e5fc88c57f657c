//! The rules and hooks in one of Claude Code's settings files.

mod rules;

use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use serde_json::Value;

pub(super) use self::rules::restricting as restricting_rule;
use super::{ConfigError, Hooks, Permissions};
use crate::text;

/// Settings that bear on what an agent may do, and what takes their place in Troupe.
const UNUSED_KEYS: [(&str, &str); 6] = [
    ("/permissions/defaultMode", "set `auto`"),
    ("/permissions/additionalDirectories", "set `confinement.writable`"),
    ("/permissions/disableBypassPermissionsMode", "set `max_auto` in a policy"),
    ("/sandbox", "set `[confinement]`"),
    ("/ignorePatterns", "deny `Read(PATH)`"),
    ("/env", "export the variables"),
];

/// What one file says.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ClaudeSettings {
    /// The file.
    pub path: PathBuf,
    /// Its rules.
    pub permissions: Permissions,
    /// Its hooks.
    pub hooks: Hooks,
    /// Its `disableAllHooks`.
    pub disables_hooks: Option<bool>,
    /// The deny and ask rules that could not be carried over, each in a sentence.
    pub lost_restrictions: Vec<String>,
    /// The same for its allow rules and its other settings.
    unused: Vec<String>,
}

/// Whose a settings file is, which decides where a rule's `/path` starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingsOwner {
    /// It starts at the folder that holds the file.
    User,
    /// It starts at the project's root.
    Project,
}

impl ClaudeSettings {
    /// `bytes` are those of the file at `path`. It fails only if rules may have been missed.
    pub fn parse(path: &Path, bytes: &[u8], owner: SettingsOwner) -> Result<Self, ConfigError> {
        let unusable = |problem: String| ConfigError::ClaudeSettings { path: path.into(), problem };
        let document: Value =
            jsonc_parser::parse_to_serde_value(&text::decode(bytes), &ParseOptions::default())
                .map_err(|error| unusable(error.to_string()))?;
        let is_table = |value: &Value| value.is_object() || value.is_null();
        if !is_table(&document) {
            return Err(unusable("it must hold one object".into()));
        } else if !is_table(&document["permissions"]) {
            return Err(unusable("`permissions` must be an object".into()));
        }
        let mut settings = Self {
            path: path.into(),
            disables_hooks: document["disableAllHooks"].as_bool(),
            ..Self::default()
        };
        settings.read_rules(&document["permissions"], owner);
        settings.read_hooks(&document["hooks"]);
        for (pointer, advice) in UNUSED_KEYS {
            if document.pointer(pointer).is_some() {
                let key = pointer.trim_start_matches('/').replace('/', ".");
                settings.unused.push(format!("`{key}` is not used; {advice} instead"));
            }
        }
        Ok(settings)
    }

    /// All that could not be carried over, each in a sentence.
    pub fn not_carried_over(&self) -> impl Iterator<Item = &String> {
        self.lost_restrictions.iter().chain(self.hooks.unsupported()).chain(&self.unused)
    }

    fn read_rules(&mut self, permissions: &Value, owner: SettingsOwner) {
        let users_folder = self.path.parent().filter(|_| owner == SettingsOwner::User);
        for (name, list) in
            [("deny", &mut self.permissions.deny), ("ask", &mut self.permissions.ask)]
        {
            for text in items(&permissions[name]).iter().map(rule_text) {
                match rules::restricting(&text) {
                    Ok(rule) => {
                        list.extend(users_folder.and_then(|folder| rules::below(&rule, folder)));
                        list.push(rule);
                    }
                    Err(error) => self.lost_restrictions.push(error.left_out_of(name)),
                }
            }
        }
        for text in items(&permissions["allow"]).iter().map(rule_text) {
            match rules::allowing(&text, owner) {
                Ok(rule) => self.permissions.allow.push(rule),
                Err(error) => self.unused.push(error.left_out_of("allow")),
            }
        }
    }

    fn read_hooks(&mut self, hooks: &Value) {
        match hooks {
            Value::Null => {}
            Value::Object(events) => {
                for (event, entries) in events {
                    self.hooks.add_from_claude(event, items(entries));
                }
            }
            _ => self.lost_restrictions.push("`hooks` is left out: it must be an object".into()),
        }
    }
}

/// A lone value stands for a list of one.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        _ => std::slice::from_ref(value),
    }
}

fn rule_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
