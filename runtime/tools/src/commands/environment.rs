//! Decides which environment variables a command gets.

use std::collections::HashMap;
use std::ffi::OsStr;

use troupe_core::{Autonomy, text};
use wildmatch::WildMatch;

use crate::host_env::HostEnv;
use crate::permissions::SessionPermissions;

/// How many withheld variables the model is told by name.
const MAX_NAMES: usize = 40;
const NAME_CHARS: usize = 64;

/// The variables of one command.
pub(crate) type CommandEnvironment<'a> = HashMap<&'a OsStr, &'a OsStr>;

/// The machine's environment, secrets included. Paths into the user's checkout are mapped into the
/// session's worktree, if the session has one.
pub(crate) fn unfiltered<'a>(
    host_env: &'a HostEnv,
    permissions: &'a SessionPermissions,
) -> CommandEnvironment<'a> {
    let mapped =
        permissions.worktree_variables.get_or_init(|| match permissions.worktree_mapping() {
            Some(mapping) => mapping.map_variables(&host_env.env),
            None => HashMap::new(),
        });
    host_env.env.iter().chain(mapped).map(|(name, value)| (&**name, &**value)).collect()
}

/// The environment of a command that runs at the autonomy `level`.
pub(crate) fn at_level<'a>(
    host_env: &'a HostEnv,
    permissions: &'a SessionPermissions,
    level: Autonomy,
) -> CommandEnvironment<'a> {
    let mut environment = unfiltered(host_env, permissions);
    for name in withheld_secrets(host_env, permissions, level) {
        // Git refuses to run if one of its numbered settings is missing.
        if name.as_encoded_bytes().starts_with(b"GIT_CONFIG_KEY_") {
            environment.insert(name, "troupe.withheld".as_ref());
        } else if name.as_encoded_bytes().starts_with(b"GIT_CONFIG_VALUE_") {
            environment.insert(name, "".as_ref());
        } else {
            environment.remove(name);
        }
    }

    for (name, value) in &host_env.secret_variables.provider_keys {
        if passes_provider_key(permissions, name) {
            environment.insert(name, value);
        }
    }
    environment
}

/// Tells the model which variables are withheld from its commands, if any are.
pub(crate) fn describe_withheld(
    host_env: &HostEnv,
    permissions: &SessionPermissions,
) -> Option<String> {
    let mut withheld = withheld_secrets(host_env, permissions, permissions.autonomy());
    for (name, value) in &host_env.secret_variables.provider_keys {
        if !value.is_empty() && !passes_provider_key(permissions, name) {
            withheld.push(name);
        }
    }
    if withheld.is_empty() {
        return None;
    }

    let mut names = Vec::from_iter(
        withheld.iter().map(|name| text::first_line(&name.to_string_lossy(), NAME_CHARS)),
    );
    names.sort();
    if names.len() > MAX_NAMES {
        let more = names.split_off(MAX_NAMES).len();
        names.push(format!("and {more} more"));
    }
    let names = names.join(" ");
    Some(format!("Withheld from commands, unless the user lists them in confinement.env: {names}"))
}

fn withheld_secrets<'a>(
    host_env: &'a HostEnv,
    permissions: &SessionPermissions,
    level: Autonomy,
) -> Vec<&'a OsStr> {
    if level >= Autonomy::High {
        return Vec::new();
    }

    let patterns = &permissions.policy.passed_variables;
    let is_passed = |name: &OsStr| {
        patterns.iter().any(|pattern| WildMatch::new(pattern).matches(&name.to_string_lossy()))
    };
    host_env
        .secret_names()
        .iter()
        .map(|name| name.as_os_str())
        .filter(|name| !is_passed(name))
        .collect()
}

/// A provider's key must be listed by its exact name, so that a pattern such as `*_KEY` does not
/// hand over the key that pays for the agent.
fn passes_provider_key(permissions: &SessionPermissions, name: &OsStr) -> bool {
    permissions.policy.passed_variables.iter().any(|listed| name == listed.as_str())
}
