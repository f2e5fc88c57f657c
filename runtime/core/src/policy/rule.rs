//! The syntax of the user's permission rules.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text;

const OPERATORS: [&str; 5] = ["|", "&&", "||", ";", ">"];

/// The `[permissions]` table. Each layer of config adds to these lists.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Permissions {
    /// What is allowed even if the autonomy level is too low.
    pub allow: Vec<PermissionRule>,
    /// What needs the user's approval at any level.
    pub ask: Vec<PermissionRule>,
    /// What is never allowed.
    pub deny: Vec<PermissionRule>,
}

/// A permission rule: `TOOL`, or `TOOL(PATTERN)`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct PermissionRule {
    text: String,
    tool: String,
    pattern: Option<String>,
    written_for: SettingsFormat,
}

/// The settings format whose tool names and conventions a rule or a hook follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SettingsFormat {
    /// Troupe's own format.
    #[default]
    Troupe,
    /// Claude Code's format.
    Claude,
}

impl SettingsFormat {
    pub(crate) fn is_troupe(&self) -> bool {
        *self == Self::Troupe
    }
}

/// Text that is not a valid permission rule.
#[derive(Debug, thiserror::Error)]
#[error("`{rule}` is not a rule: {problem}")]
pub struct InvalidRule {
    rule: String,
    problem: String,
}

impl InvalidRule {
    pub(super) fn new(rule: &str, problem: impl Into<String>) -> Self {
        Self { rule: text::first_line(rule.trim(), 200), problem: problem.into() }
    }

    /// Returns the warning that the rule is left out of the list called `list`.
    pub fn left_out_warning(&self, list: &str) -> String {
        format!("the {list} rule `{}` is left out: {}", self.rule, self.problem)
    }
}

impl PermissionRule {
    /// The tools whose rules take a pattern. `Read` and `Edit` stand for all reading and writing.
    const TOOLS_WITH_PATTERN: [&str; 7] =
        ["Execute", "Read", "Edit", "FetchUrl", "Network", "Task", "Skill"];

    /// Parses a deny or an ask rule.
    #[doc(hidden)]
    pub fn parse_restricting(text: &str, written_for: SettingsFormat) -> Result<Self, InvalidRule> {
        match written_for {
            SettingsFormat::Troupe => text.to_owned().try_into(),
            SettingsFormat::Claude => super::claude_rules::parse_restricting(text),
        }
    }

    /// Returns the tool that the rule applies to.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// Returns the pattern of commands, paths, hosts, agent types or skills. `None` matches all
    /// calls.
    pub fn pattern(&self) -> Option<&str> {
        self.pattern.as_deref()
    }

    /// Returns the settings format of the rule, which decides how its pattern is read.
    pub fn written_for(&self) -> SettingsFormat {
        self.written_for
    }

    /// Creates the rule that was written as `text`, if `pattern` is valid for `tool`.
    pub(super) fn checked(
        text: &str,
        tool: &str,
        pattern: Option<&str>,
        written_for: SettingsFormat,
    ) -> Result<Self, InvalidRule> {
        let pattern = pattern.map(|pattern| match tool {
            "Execute" if written_for == SettingsFormat::Troupe => pattern.trim_end_matches(":*"),
            "Skill" => pattern.trim_end_matches(":*").trim_end_matches(" *"),
            "FetchUrl" | "Network" => pattern.trim_start_matches("domain:"),
            _ => pattern,
        });
        if let Some(pattern) = pattern
            && let Some(problem) = pattern_problem(tool, pattern, written_for)
        {
            return Err(InvalidRule::new(text, problem));
        }
        let pattern = pattern.filter(|pattern| *pattern != "*" || matches!(tool, "Read" | "Edit"));
        Ok(Self {
            text: text.trim().into(),
            tool: tool.into(),
            pattern: pattern.map(Into::into),
            written_for,
        })
    }
}

/// Other agents' names for tools, each with Troupe's name.
const OTHER_NAMES: [(&str, &str); 6] = [
    ("Bash", "Execute"),
    ("Write", "Create"),
    ("MultiEdit", "Edit"),
    ("WebFetch", "FetchUrl"),
    ("Agent", "Task"),
    ("AskUserQuestion", "AskUser"),
];

/// Returns Troupe's name for a tool that other agents call `name`.
pub fn troupe_tool_name(name: &str) -> &str {
    let found = OTHER_NAMES.iter().find(|(theirs, _)| theirs.eq_ignore_ascii_case(name));
    found.map_or(name, |(_, ours)| ours)
}

impl TryFrom<String> for PermissionRule {
    type Error = InvalidRule;

    fn try_from(text: String) -> Result<Self, InvalidRule> {
        let (tool, pattern) = split_rule(&text)?;
        Self::checked(&text, tool, pattern, SettingsFormat::Troupe)
    }
}

/// Splits a rule into Troupe's name for its tool, and its pattern.
pub(super) fn split_rule(text: &str) -> Result<(&str, Option<&str>), InvalidRule> {
    let (tool, pattern) = match text.trim().split_once('(') {
        Some((tool, rest)) => {
            let pattern = rest
                .strip_suffix(')')
                .ok_or_else(|| InvalidRule::new(text, "it must end with `)`"))?;
            (troupe_tool_name(tool.trim()), Some(pattern.trim()))
        }
        None => (troupe_tool_name(text.trim()), None),
    };
    let is_name = tool.chars().all(|char| char.is_alphanumeric() || "_-.*".contains(char));
    if tool.is_empty() || !is_name {
        return Err(InvalidRule::new(
            text,
            "write TOOL or TOOL(PATTERN), such as Execute(git push)",
        ));
    }
    Ok(match (tool, pattern) {
        ("NotebookEdit", None) => ("Edit", Some("*.ipynb")),
        ("NotebookRead", None) => ("Read", Some("*.ipynb")),
        ("Create" | "ApplyPatch" | "NotebookEdit", Some(_)) => ("Edit", pattern),
        ("Grep" | "Glob" | "LS" | "NotebookRead", Some(_)) => ("Read", pattern),
        _ => (tool, pattern),
    })
}

/// Returns why `pattern` is not valid for `tool`, if it is not.
fn pattern_problem(tool: &str, pattern: &str, written_for: SettingsFormat) -> Option<String> {
    let problem = match tool {
        _ if pattern.is_empty() => "its pattern is empty",
        _ if !PermissionRule::TOOLS_WITH_PATTERN.contains(&tool) => {
            let meant = text::nearest(tool, PermissionRule::TOOLS_WITH_PATTERN);
            let hint = meant.map(|name| format!("; did you mean {name}?")).unwrap_or_default();
            let tools = PermissionRule::TOOLS_WITH_PATTERN.join(", ");
            return Some(format!("only {tools} take a pattern{hint}"));
        }
        "Execute" if written_for == SettingsFormat::Troupe => match shlex::split(pattern) {
            None => "a quote is not closed",
            Some(words) if words.iter().any(|word| OPERATORS.contains(&word.as_str())) => {
                "a rule is about one program, so write one for each part"
            }
            Some(words) if words.is_empty() => "it names no program",
            Some(_) => return None,
        },
        "FetchUrl" if pattern.contains('/') => {
            "give the host alone, such as FetchUrl(*.example.com)"
        }
        "Network" if !is_network_target(pattern) => {
            "write Network(HOST), Network(HOST:PORT) or Network(unix:/PATH)"
        }
        "Read" | "Edit" if pattern.starts_with('$') => {
            "a path starts at the project, `~` or `/`, and takes no variable"
        }
        "Read" | "Edit" => {
            return globset::Glob::new(pattern).err().map(|error| error.kind().to_string());
        }
        _ => return None,
    };
    Some(problem.into())
}

fn is_network_target(text: &str) -> bool {
    match text.strip_prefix("unix:") {
        Some(path) => path.starts_with(['/', '~', '*', '@']),
        None => !text.contains(['/', ' ', ',', '@']),
    }
}

impl fmt::Display for PermissionRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}
