//! The user's commands that run at points in a session.

mod entry;
mod matcher;

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::{IgnoredAny, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use self::entry::{EntryError, HookEntry};
use self::matcher::HookMatcher;
use super::Vocabulary;
use crate::{HookPoint, text};

/// The `[hooks]` table. Each layer of config adds to it.
#[derive(Clone, Debug, Default)]
pub struct Hooks {
    list: Vec<Hook>,
    /// What was written and will never run, each in a sentence.
    unsupported: Vec<String>,
}

/// One command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Hook {
    /// When it runs.
    pub point: HookPoint,
    /// What the shell runs.
    pub command: String,
    /// The longest that it may take.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub timeout: Duration,
    /// Whether its failing blocks, as an exit code of 2 does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fail_closed: bool,
    /// Whether it was marked `async`, so that it can neither object nor change anything.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_observes: bool,
    /// A rule that a call must fit for it to run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
    /// Whose kind of settings it was written in.
    #[serde(default, skip_serializing_if = "Vocabulary::is_troupe")]
    pub written_for: Vocabulary,
    /// A regular expression for the names that it runs for, if not all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    matcher: Option<HookMatcher>,
    /// Whether it is in the user's `config.toml`, which every resume reads again.
    #[serde(skip)]
    is_in_users_file: bool,
}

impl Hooks {
    /// Those that run at `point`.
    pub fn at(&self, point: HookPoint) -> impl Iterator<Item = &Hook> {
        self.list.iter().filter(move |hook| hook.point == point)
    }

    /// All of them.
    pub fn all(&self) -> impl Iterator<Item = (HookPoint, &Hook)> {
        self.list.iter().map(|hook| (hook.point, hook))
    }

    /// The events and types of hook that were written and that Troupe lacks, each in a sentence.
    #[doc(hidden)]
    pub fn unsupported(&self) -> &[String] {
        &self.unsupported
    }

    /// Adds what a Claude Code settings file lists for `event`. A wrong entry costs only itself.
    pub(super) fn add_from_claude(&mut self, event: &str, entries: &[Value]) {
        let Some(point) = self.known_point(event) else { return };
        for entry in entries {
            match HookEntry::read(entry, Vocabulary::Claude) {
                Ok(entry) => self.add(point, entry),
                Err(error) => self.unsupported.push(format!("a {event} hook is left out: {error}")),
            }
        }
    }

    /// Notes which of these come from the user's `file`.
    pub(super) fn mark_users(&mut self, file: &Self) {
        for hook in &mut self.list {
            hook.is_in_users_file = file.list.contains(hook);
        }
    }

    fn add(&mut self, point: HookPoint, entry: HookEntry) {
        for hook in entry.into_hooks(point) {
            match hook {
                Ok(hook) => self.list.push(hook),
                Err(error) => {
                    self.unsupported.push(format!("a {point:?} hook is left out: {error}"));
                }
            }
        }
    }

    fn known_point(&mut self, event: &str) -> Option<HookPoint> {
        let parsed: Result<_, serde::de::value::Error> =
            HookPoint::deserialize(event.into_deserializer());
        if parsed.is_err() {
            let event = text::first_line(event, 60);
            let names = HookPoint::ALL.map(|point| format!("{point:?}"));
            let meant = names.iter().find(|name| strsim::osa_distance(name, &event) <= 2);
            let hint = meant.map(|name| format!("; did you mean {name}?")).unwrap_or_default();
            self.unsupported
                .push(format!("the {event} hooks never run, since Troupe has no such event{hint}"));
        }
        parsed.ok()
    }
}

impl Hook {
    /// Whether it may be meant for tools of MCP servers, which are not known in advance.
    #[doc(hidden)]
    pub fn mentions_servers(&self) -> bool {
        self.matcher.as_ref().is_some_and(|matcher| matcher.as_str().contains("mcp_"))
    }

    /// Whether its matcher fits `name`, which is a tool's or an occasion's.
    pub fn matches(&self, name: &str) -> bool {
        self.matcher.as_ref().is_none_or(|matcher| matcher.is_match(name))
    }

    /// Whether it runs the same command on the same occasions as `other`.
    #[doc(hidden)]
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.point == other.point
            && self.command == other.command
            && self.matcher == other.matcher
            && self.condition == other.condition
    }

    /// Whether it is in the user's `config.toml`.
    #[doc(hidden)]
    pub fn is_in_users_file(&self) -> bool {
        self.is_in_users_file
    }
}

impl<'de> Deserialize<'de> for Hooks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(HooksVisitor)
    }
}

struct HooksVisitor;

impl<'de> Visitor<'de> for HooksVisitor {
    type Value = Hooks;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a table with a list of hooks for each event")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Hooks, A::Error> {
        let mut hooks = Hooks::default();
        while let Some(event) = map.next_key::<String>()? {
            let Some(point) = hooks.known_point(&event) else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            for ConfigEntry(entry) in map.next_value::<Vec<ConfigEntry>>()? {
                hooks.add(point, entry);
            }
        }
        Ok(hooks)
    }
}

/// An entry in Troupe's own config, where a mistake is an error with its line.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct ConfigEntry(HookEntry);

impl TryFrom<Value> for ConfigEntry {
    type Error = EntryError;

    fn try_from(value: Value) -> Result<Self, EntryError> {
        HookEntry::read(&value, Vocabulary::Troupe)?.without_mistakes().map(Self)
    }
}
