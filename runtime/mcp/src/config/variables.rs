//! `${NAME}` and `${NAME:-default}`.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::EntryError;

/// What a server's entry may refer to.
pub struct Variables<'a> {
    /// The environment of commands.
    pub env: &'a HashMap<OsString, OsString>,
    /// What was taken out of that, since it holds a provider's key.
    pub keys: &'a HashMap<OsString, OsString>,
    /// Whether the user wrote the entry, and so may hand it one of those.
    pub is_users: bool,
    /// Where the server works.
    pub project: &'a Path,
}

impl Variables<'_> {
    /// A value is not searched for more variables.
    pub(super) fn expand(&self, mut text: &str) -> Result<String, EntryError> {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once("${")
            && let Some((inside, after)) = rest.split_once('}')
        {
            let (name, default) =
                inside.split_once(":-").map_or((inside, None), |(name, it)| (name, Some(it)));
            let value = self.value(name)?.filter(|it| !it.is_empty() || default.is_none());
            let value = value.or(default.map(Into::into));
            expanded += before;
            expanded += &value.ok_or_else(|| EntryError::Unset(name.into()))?;
            text = after;
        }
        Ok(expanded + text)
    }

    /// `env:NAME`, `userHome` and `workspaceFolder` are Cursor's.
    fn value(&self, name: &str) -> Result<Option<String>, EntryError> {
        let name = name.strip_prefix("env:").unwrap_or(name);
        let value = match (name, self.keys.get(OsStr::new(name))) {
            (_, Some(_)) if !self.is_users => return Err(EntryError::Key(name.into())),
            (_, Some(key)) => Some(key.as_os_str()),
            ("TROUPE_PROJECT_DIR" | "CLAUDE_PROJECT_DIR" | "FACTORY_PROJECT_DIR", _)
            | ("workspaceFolder", _) => Some(self.project.as_os_str()),
            ("userHome", _) => return self.value("HOME"),
            _ => self.env.get(OsStr::new(name)).map(OsString::as_os_str),
        };
        Ok(value.map(|it| it.to_string_lossy().into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_as_in_a_shell_and_only_once() {
        let env = [("A", "1"), ("EMPTY", ""), ("LOOP", "${A}")];
        let env = HashMap::from(env.map(|(name, value)| (name.into(), value.into())));
        let variables =
            Variables { env: &env, keys: &HashMap::new(), is_users: true, project: "/p".as_ref() };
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
