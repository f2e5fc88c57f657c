//! Reads the rules and hooks in one of Claude Code's settings files.

use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use serde_json::Value;
use troupe_core::policy::{Permissions, SettingsOwner, claude_rules};
use troupe_core::text;

use super::{ConfigError, Hooks};

/// The settings that affect what an agent may do but that Troupe ignores, with what to use instead.
const UNUSED_KEYS: [(&str, &str); 6] = [
    ("/permissions/defaultMode", "set `auto`"),
    ("/permissions/additionalDirectories", "set `confinement.writable`"),
    ("/permissions/disableBypassPermissionsMode", "set `max_auto` in a policy"),
    ("/sandbox", "set `[confinement]`"),
    ("/ignorePatterns", "deny `Read(PATH)`"),
    ("/env", "export the variables"),
];

/// The content of one of Claude Code's settings files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ClaudeSettings {
    /// The file's path.
    pub path: PathBuf,
    /// The file's permission rules.
    pub permissions: Permissions,
    /// The file's hooks.
    pub hooks: Hooks,
    /// The value of `disableAllHooks`.
    pub disables_hooks: Option<bool>,
    /// A warning for each deny or ask rule that could not be converted.
    pub lost_restrictions: Vec<String>,
    /// A warning for each allow rule and each other setting that is not used.
    unused: Vec<String>,
}

impl ClaudeSettings {
    /// Parses the `bytes` of the file at `path`. Fails only if rules might otherwise be missed.
    pub fn parse(path: &Path, bytes: &[u8], owner: SettingsOwner) -> Result<Self, ConfigError> {
        let unusable = |problem: String| ConfigError::ClaudeSettings { path: path.into(), problem };
        let document: Value =
            jsonc_parser::parse_to_serde_value(&text::decode(bytes), &ParseOptions::default())
                .map_err(|error| unusable(error.to_string()))?;
        let is_table = |value: &Value| value.is_object() || value.is_null();
        if !is_table(&document) {
            return Err(unusable("it must hold one object".into()));
        }
        if !is_table(&document["permissions"]) {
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

    /// Returns a warning for everything that could not be converted.
    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        self.lost_restrictions.iter().chain(self.hooks.unsupported()).chain(&self.unused)
    }

    fn read_rules(&mut self, permissions: &Value, owner: SettingsOwner) {
        let users_folder = self.path.parent().filter(|_| owner == SettingsOwner::User);
        for (name, list) in
            [("deny", &mut self.permissions.deny), ("ask", &mut self.permissions.ask)]
        {
            for text in items(&permissions[name]).iter().map(rule_text) {
                match claude_rules::parse_restricting(&text) {
                    Ok(rule) => {
                        if let Some(folder) = users_folder {
                            list.extend(claude_rules::rebase(&rule, folder));
                        }
                        list.push(rule);
                    }
                    Err(error) => self.lost_restrictions.push(error.left_out_warning(name)),
                }
            }
        }
        for text in items(&permissions["allow"]).iter().map(rule_text) {
            match claude_rules::parse_allowing(&text, owner) {
                Ok(rule) => self.permissions.allow.push(rule),
                Err(error) => self.unused.push(error.left_out_warning("allow")),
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

/// Returns the items of a list. A single value counts as a list of one.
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
