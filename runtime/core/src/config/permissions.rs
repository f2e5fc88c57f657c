//! The user's rules.

use std::fmt;

use serde::Deserialize;

use crate::text;

/// The `[permissions]` table. Each layer of config adds to these lists.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Permissions {
    /// What may be done though the autonomy level is too low.
    pub allow: Vec<Rule>,
    /// What needs the user's leave at any level.
    pub ask: Vec<Rule>,
    /// What is never done.
    pub deny: Vec<Rule>,
}

/// `TOOL`, or `TOOL(PATTERN)`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Rule {
    text: String,
    tool: String,
    pattern: Option<String>,
}

/// Text that is no rule.
#[derive(Debug, thiserror::Error)]
#[error("`{rule}` is not a rule: {problem}")]
pub struct BadRule {
    rule: String,
    problem: String,
}

impl Rule {
    /// The tools whose rules take a pattern. `Read` and `Edit` stand for all reading and writing.
    const PATTERNED: [&str; 5] = ["Execute", "Read", "Edit", "FetchUrl", "Network"];

    /// The tool that it is about.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// The commands, paths or hosts that it is about, if not all.
    pub fn pattern(&self) -> Option<&str> {
        self.pattern.as_deref()
    }
}

/// What other agents call our tools, and what we do.
pub(super) const OTHER_NAMES: [(&str, &str); 4] =
    [("Bash", "Execute"), ("Write", "Create"), ("MultiEdit", "Edit"), ("WebFetch", "FetchUrl")];

/// Our name for a tool that other agents call `name`.
pub fn our_name(name: &str) -> &str {
    let found = OTHER_NAMES.iter().find(|(theirs, _)| theirs.eq_ignore_ascii_case(name));
    found.map_or(name, |(_, ours)| ours)
}

impl TryFrom<String> for Rule {
    type Error = BadRule;

    fn try_from(text: String) -> Result<Self, BadRule> {
        let text = text.trim().to_owned();
        let bad = |problem: &str| BadRule { rule: text.clone(), problem: problem.into() };
        let (tool, pattern) = match text.split_once('(') {
            Some((tool, rest)) => {
                let pattern = rest.strip_suffix(')').ok_or_else(|| bad("it must end with `)`"))?;
                (our_name(tool.trim()), Some(pattern.trim()))
            }
            None => (our_name(&text), None),
        };
        if tool.is_empty() || !tool.chars().all(|it| it.is_alphanumeric() || "_-.*".contains(it)) {
            return Err(bad("write TOOL or TOOL(PATTERN), such as Execute(git push)"));
        }
        let tool = match (tool, pattern) {
            ("Create" | "ApplyPatch", Some(_)) => "Edit",
            ("Grep" | "Glob" | "LS", Some(_)) => "Read",
            _ => tool,
        };
        let pattern = pattern.map(|pattern| match tool {
            "Execute" => pattern.trim_end_matches(":*"),
            "FetchUrl" | "Network" => pattern.trim_start_matches("domain:"),
            _ => pattern,
        });
        match (tool, pattern) {
            (_, Some("")) => return Err(bad("its pattern is empty")),
            (_, Some(_)) if !Self::PATTERNED.contains(&tool) => {
                let meant = text::nearest(tool, Self::PATTERNED);
                let hint = meant.map(|it| format!("; did you mean {it}?")).unwrap_or_default();
                return Err(bad(&format!(
                    "only {} take a pattern{hint}",
                    Self::PATTERNED.join(", ")
                )));
            }
            ("Execute", Some(words)) => match shlex::split(words) {
                None => return Err(bad("a quote is not closed")),
                Some(words)
                    if words.iter().any(|it| ["|", "&&", "||", ";", ">"].contains(&&**it)) =>
                {
                    return Err(bad("a rule is about one program, so write one for each part"));
                }
                Some(words) if words.is_empty() => return Err(bad("it names no program")),
                Some(_) => {}
            },
            ("FetchUrl", Some(host)) if host.contains('/') => {
                return Err(bad("give the host alone, such as FetchUrl(*.example.com)"));
            }
            ("Network", Some(target)) if !is_network_target(target) => {
                return Err(bad("write Network(HOST), Network(HOST:PORT) or Network(unix:/PATH)"));
            }
            ("Read" | "Edit", Some(path)) if path.starts_with('$') => {
                return Err(bad("a path starts at the project, `~` or `/`, and takes no variable"));
            }
            ("Read" | "Edit", Some(path)) => {
                globset::Glob::new(path).map_err(|error| bad(&error.kind().to_string()))?;
            }
            _ => {}
        }
        let pattern = pattern.filter(|it| *it != "*" || matches!(tool, "Read" | "Edit"));
        Ok(Self { tool: tool.into(), pattern: pattern.map(Into::into), text })
    }
}

fn is_network_target(text: &str) -> bool {
    match text.strip_prefix("unix:") {
        Some(path) => path.starts_with(['/', '~', '*', '@']),
        None => !text.contains(['/', ' ', ',', '@']),
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}
