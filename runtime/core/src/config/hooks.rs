//! The user's commands that run at points in a session.

use std::collections::BTreeMap;
use std::time::Duration;

use regex::Regex;
use serde::Deserialize;

use super::permissions::OTHER_NAMES;
use crate::HookPoint;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// The `[hooks]` table. Each layer of config adds to it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Hooks(BTreeMap<HookPoint, Vec<Group>>);

/// One command.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Hook {
    /// What the shell runs.
    pub command: String,
    /// The longest that it may take.
    pub timeout: Duration,
    /// Whether its failing blocks, as an exit code of 2 does.
    pub fail_closed: bool,
    matcher: Option<Regex>,
}

impl Hooks {
    /// Those that run at `point`.
    pub fn at(&self, point: HookPoint) -> impl Iterator<Item = &Hook> {
        self.0.get(&point).into_iter().flatten().flat_map(|group| &group.0)
    }

    /// All of them.
    pub fn all(&self) -> impl Iterator<Item = (HookPoint, &Hook)> {
        self.0.keys().flat_map(|&point| self.at(point).map(move |hook| (point, hook)))
    }
}

impl Hook {
    /// Whether it may be meant for tools of MCP servers, which are not known in advance.
    #[doc(hidden)]
    pub fn mentions_servers(&self) -> bool {
        self.matcher.as_ref().is_some_and(|matcher| matcher.as_str().contains("mcp_"))
    }

    /// Whether it is for the tool, or the kind of start, called `name`.
    pub fn matches(&self, name: &str) -> bool {
        let aliases =
            OTHER_NAMES.iter().filter(|(_, ours)| *ours == name).map(|(theirs, _)| *theirs);
        // A hook that guards edits must not be passed by a patch.
        let as_patch =
            ["Create", "Edit", "Write", "MultiEdit"].into_iter().filter(|_| name == "ApplyPatch");
        let mut names = aliases.chain(as_patch).chain([name]);
        self.matcher.as_ref().is_none_or(|matcher| names.any(|name| matcher.is_match(name)))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Entry")]
struct Group(Vec<Hook>);

/// A command, or as other agents have it, a matcher with a list of them.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    matcher: Option<String>,
    command: Option<String>,
    timeout: Option<f64>,
    fail_closed: bool,
    r#type: Option<String>,
    hooks: Vec<Entry>,
}

impl TryFrom<Entry> for Group {
    type Error = String;

    fn try_from(entry: Entry) -> Result<Self, String> {
        let pattern = entry.matcher.as_deref().filter(|it| !["", "*"].contains(it));
        let matcher = pattern.map(|pattern| {
            let whole = Regex::new(&format!("^(?:{pattern})$"));
            whole.map_err(|_| format!("the matcher `{pattern}` is not a regular expression"))
        });
        let matcher = matcher.transpose()?;
        let hook = |one: &Entry| {
            if one.r#type.as_ref().is_some_and(|kind| kind != "command") {
                return Err("the only type of hook is \"command\"".into());
            }
            let command = one.command.clone().filter(|it| !it.trim().is_empty());
            let timeout = one.timeout.or(entry.timeout).map(Duration::try_from_secs_f64);
            let timeout = timeout.unwrap_or(Ok(DEFAULT_TIMEOUT)).ok().filter(|it| !it.is_zero());
            Ok(Hook {
                command: command.ok_or("a hook needs a `command`")?,
                timeout: timeout.ok_or("`timeout` is a positive number of seconds")?,
                fail_closed: one.fail_closed || entry.fail_closed,
                matcher: matcher.clone(),
            })
        };
        let own = (entry.command.is_some() || entry.hooks.is_empty()).then_some(&entry);
        own.into_iter().chain(&entry.hooks).map(hook).collect::<Result<_, String>>().map(Self)
    }
}
