//! Expands `${NAME}` and `${NAME:-default}` in a server's entry.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::EntryError;

/// The variables that a server's entry may refer to.
pub struct Variables<'a> {
    /// The environment that commands run in.
    pub env: &'a HashMap<OsString, OsString>,
    /// The variables that were removed from `env` because they hold providers' keys.
    pub provider_keys: &'a HashMap<OsString, OsString>,
    /// Whether the entry is from the user's own config, and so may use `provider_keys`.
    pub is_user_config: bool,
    /// The project's folder.
    pub project: &'a Path,
}

impl Variables<'_> {
    /// Expands the variables in `text`. Their values are not expanded again.
    pub(super) fn expand(&self, mut text: &str) -> Result<String, EntryError> {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once("${")
            && let Some((inside, after)) = rest.split_once('}')
        {
            let value = match inside.split_once(":-") {
                Some((name, default)) => match self.value(name)? {
                    Some(value) if !value.is_empty() => value,
                    _ => default.into(),
                },
                None => self.value(inside)?.ok_or_else(|| EntryError::Unset(inside.into()))?,
            };
            expanded += before;
            expanded += &value;
            text = after;
        }
        Ok(expanded + text)
    }

    /// `env:NAME`, `userHome` and `workspaceFolder` are Cursor's.
    fn value(&self, name: &str) -> Result<Option<String>, EntryError> {
        let name = name.strip_prefix("env:").unwrap_or(name);
        let value = match (name, self.provider_keys.get(OsStr::new(name))) {
            (_, Some(_)) if !self.is_user_config => {
                return Err(EntryError::ProviderKey(name.into()));
            }
            (_, Some(key)) => Some(key.as_os_str()),
            ("TROUPE_PROJECT_DIR" | "CLAUDE_PROJECT_DIR" | "FACTORY_PROJECT_DIR", _)
            | ("workspaceFolder", _) => Some(self.project.as_os_str()),
            ("userHome", _) => return self.value("HOME"),
            _ => self.env.get(OsStr::new(name)).map(OsString::as_os_str),
        };
        Ok(value.map(|value| value.to_string_lossy().into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_as_in_a_shell_and_only_once() {
        let env = [("A", "1"), ("EMPTY", ""), ("LOOP", "${A}")];
        let env = HashMap::from(env.map(|(name, value)| (name.into(), value.into())));
        let variables = Variables {
            env: &env,
            provider_keys: &HashMap::new(),
            is_user_config: true,
            project: "/p".as_ref(),
        };
        for (text, expected) in [
            ("${A}-${env:A}", "1-1"),
            ("${A:-2} ${B:-2} ${EMPTY:-2} <${EMPTY}${B:-}>", "1 2 2 <>"),
            ("${LOOP} $A ${A", "${A} $A ${A"),
            ("${workspaceFolder}/x", "/p/x"),
        ] {
            assert_eq!(variables.expand(text).unwrap(), expected);
        }
        assert!(matches!(variables.expand("${B}"), Err(EntryError::Unset(name)) if name == "B"));
    }
}
