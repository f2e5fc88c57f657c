//! Which variables a command gets.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::sync::OnceLock;

use troupe_core::{Autonomy, secret_variables, text};
use wildmatch::WildMatch;

use crate::{Machine, Rights};

/// How many withheld variables the model is told by name.
const MOST_NAMES: usize = 40;
const NAME_CHARS: usize = 64;

/// The variables of one command.
pub(crate) type CommandEnvironment<'a> = HashMap<&'a OsStr, &'a OsStr>;

/// A machine's secret variables.
#[derive(Default)]
pub(crate) struct SecretVariables {
    /// The providers' keys, which are not in the machine's environment.
    pub(crate) keys: HashMap<OsString, OsString>,
    /// The names of the others, which are.
    names: OnceLock<Vec<OsString>>,
}

impl Machine {
    /// The environment of a program that the user chose and no agent can change.
    pub(crate) fn full_environment(&self) -> CommandEnvironment<'_> {
        self.env.iter().map(|(name, value)| (&**name, &**value)).collect()
    }

    pub(super) fn secret_names(&self) -> &[OsString] {
        self.secret_variables.names.get_or_init(|| {
            let secrets = self.env.iter().filter(|(name, value)| {
                secret_variables::is_secret(&name.to_string_lossy(), &value.to_string_lossy())
            });
            secrets.map(|(name, _)| name.clone()).collect()
        })
    }
}

impl Rights {
    /// The whole environment, in which no path leads from a worktree into the user's checkout.
    pub(crate) fn full_environment<'a>(&'a self, machine: &'a Machine) -> CommandEnvironment<'a> {
        let mapped = self.worktree_variables.get_or_init(|| {
            self.worktree_mapping()
                .map(|mapping| mapping.variables(&machine.env))
                .unwrap_or_default()
        });
        let mut environment = machine.full_environment();
        environment.extend(mapped.iter().map(|(name, value)| (&**name, &**value)));
        environment
    }

    /// The environment of a command that runs at `level`.
    pub(crate) fn environment<'a>(
        &'a self,
        machine: &'a Machine,
        level: Autonomy,
    ) -> CommandEnvironment<'a> {
        let mut environment = self.full_environment(machine);
        for name in self.withheld_secrets(machine, level) {
            // Git refuses to run if one of its numbered settings is missing.
            if name.as_encoded_bytes().starts_with(b"GIT_CONFIG_KEY_") {
                environment.insert(name, "troupe.withheld".as_ref());
            } else if name.as_encoded_bytes().starts_with(b"GIT_CONFIG_VALUE_") {
                environment.insert(name, "".as_ref());
            } else {
                environment.remove(name);
            }
        }
        for (name, value) in &machine.secret_variables.keys {
            if self.passes_key(name) {
                environment.insert(name, value);
            }
        }
        environment
    }

    /// What the model is told of the variables that its commands lack, if they lack any.
    pub(crate) fn describe_withheld_variables(&self, machine: &Machine) -> Option<String> {
        let keys = machine.secret_variables.keys.iter();
        let keys = keys.filter(|(name, value)| !value.is_empty() && !self.passes_key(name));
        let withheld = self.withheld_secrets(machine, self.auto());
        let mut names = Vec::from_iter(
            (withheld.chain(keys.map(|(name, _)| &**name)))
                .map(|name| text::first_line(&name.to_string_lossy(), NAME_CHARS)),
        );
        names.sort();
        if names.len() > MOST_NAMES {
            let more = names.split_off(MOST_NAMES).len();
            names.push(format!("and {more} more"));
        }
        (!names.is_empty()).then(|| {
            format!(
                "Withheld from commands, unless the user lists them in confinement.env: {}",
                names.join(" ")
            )
        })
    }

    fn withheld_secrets<'a>(
        &self,
        machine: &'a Machine,
        level: Autonomy,
    ) -> impl Iterator<Item = &'a OsStr> {
        let names = if level < Autonomy::High { machine.secret_names() } else { &[] };
        names.iter().map(OsString::as_os_str).filter(|name| {
            let mut patterns = self.guard.passed_variables.iter();
            !patterns.any(|pattern| WildMatch::new(pattern).matches(&name.to_string_lossy()))
        })
    }

    /// A pattern such as `*_KEY` must not hand over the key that pays for the agent.
    fn passes_key(&self, name: &OsStr) -> bool {
        self.guard.passed_variables.iter().any(|listed| name == listed.as_str())
    }
}
