//! The `[hooks]` table, which lists the user's commands that run at points in a session.

mod entry;

use std::fmt;

use serde::de::{IgnoredAny, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use troupe_core::policy::{Hook, SettingsFormat};
use troupe_core::{HookPoint, text};

use self::entry::{EntryError, HookEntry};

/// The `[hooks]` table. Each layer of config adds to it.
#[derive(Clone, Debug, Default)]
pub struct Hooks {
    list: Vec<Hook>,
    /// A warning for each hook that is configured but will never run.
    unsupported: Vec<String>,
}

impl Hooks {
    /// Returns the hooks that run at `point`.
    pub fn for_point(&self, point: HookPoint) -> impl Iterator<Item = &Hook> {
        self.list.iter().filter(move |hook| hook.point == point)
    }

    /// Returns all hooks.
    pub fn all(&self) -> impl Iterator<Item = (HookPoint, &Hook)> {
        self.list.iter().map(|hook| (hook.point, hook))
    }

    /// Returns a warning for each hook that is configured but will never run.
    #[doc(hidden)]
    pub fn unsupported(&self) -> &[String] {
        &self.unsupported
    }

    /// Adds the hooks that Claude Code's settings list for `event`. An invalid entry is skipped.
    pub(super) fn add_from_claude(&mut self, event: &str, entries: &[Value]) {
        let Some(point) = self.parse_point_or_warn(event) else { return };
        for entry in entries {
            match HookEntry::parse(entry, SettingsFormat::Claude) {
                Ok(entry) => self.add(point, entry),
                Err(error) => self.unsupported.push(format!("a {event} hook is left out: {error}")),
            }
        }
    }

    /// Marks the hooks that are also in `users_file`.
    pub(super) fn mark_users_hooks(&mut self, users_file: &Self) {
        for hook in &mut self.list {
            hook.set_in_users_file(users_file.list.contains(hook));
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

    fn parse_point_or_warn(&mut self, event: &str) -> Option<HookPoint> {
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
            let Some(point) = hooks.parse_point_or_warn(&event) else {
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

/// An entry in Troupe's own config, where an invalid entry is an error that names its line.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct ConfigEntry(HookEntry);

impl TryFrom<Value> for ConfigEntry {
    type Error = EntryError;

    fn try_from(value: Value) -> Result<Self, EntryError> {
        HookEntry::parse(&value, SettingsFormat::Troupe)?.validate().map(Self)
    }
}
