//! Converts Claude Code's permission rules to Troupe's. A rule that restricts is read broadly, and
//! a rule that allows is read narrowly.

use std::path::Path;

use super::rule::{InvalidRule, PermissionRule, SettingsFormat, split_rule};

/// The owner of a settings file, which decides where a rule's `/path` starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingsOwner {
    /// A path starts at the folder that holds the file.
    User,
    /// A path starts at the project's root.
    Project,
}

/// A pattern with one of these prefixes tests a field of the input: `Bash(run_in_background:true)`.
const INPUT_FIELDS: [&str; 6] = [
    "run_in_background:",
    "dangerouslyDisableSandbox:",
    "description:",
    "model:",
    "isolation:",
    "subagent_type:",
];

/// Parses a deny or an ask rule.
pub fn parse_restricting(text: &str) -> Result<PermissionRule, InvalidRule> {
    let (tool, pattern) = split(text)?;
    let pattern = match (tool, pattern) {
        // Troupe cannot tell such calls apart, so the rule covers them all.
        (_, Some(_)) if tool.starts_with("mcp__") => None,
        ("Read" | "Edit", Some(path)) => Some(broaden_path(path)),
        ("FetchUrl", Some(target)) => Some(host_of(target).into()),
        _ => pattern.map(Into::into),
    };
    PermissionRule::checked(text, tool, pattern.as_deref(), SettingsFormat::Claude)
}

/// Parses an allow rule.
pub fn parse_allowing(text: &str, owner: SettingsOwner) -> Result<PermissionRule, InvalidRule> {
    let (tool, pattern) = split(text)?;
    let problem = match (tool, pattern) {
        (_, Some(_)) if text.trim_start().starts_with("Notebook") => {
            Some("Troupe has no tool for notebooks alone")
        }
        ("Read" | "Edit", Some(path)) if owner == SettingsOwner::User && is_from_root(path) => {
            Some("in your own settings its path starts at Claude Code's folder")
        }
        ("Execute", Some(command)) if !is_one_program(command) => {
            Some("Troupe allows each program of a command by itself")
        }
        _ => None,
    };
    match problem {
        Some(problem) => Err(InvalidRule::new(text, problem)),
        None => PermissionRule::checked(text, tool, pattern, SettingsFormat::Claude),
    }
}

/// If `rule` is about `/path`, returns the same restricting rule about that path under `folder`.
pub fn rebase(rule: &PermissionRule, folder: &Path) -> Option<PermissionRule> {
    let is_for_files = ["Read", "Edit"].contains(&rule.tool());
    let path = rule.pattern().filter(|path| is_for_files && is_from_root(path))?;
    let folder = globset::escape(folder.to_str()?);
    parse_restricting(&format!("{}(/{folder}{path})", rule.tool())).ok()
}

fn split(text: &str) -> Result<(&str, Option<&str>), InvalidRule> {
    let (tool, pattern) = split_rule(text)?;
    let pattern = pattern.filter(|pattern| !pattern.is_empty());
    match (tool, pattern) {
        (_, Some(pattern)) if INPUT_FIELDS.iter().any(|field| pattern.starts_with(field)) => {
            Err(InvalidRule::new(text, "Troupe has no rules about one field of a call"))
        }
        ("Read" | "Edit", Some(path)) if path.starts_with('!') => {
            Err(InvalidRule::new(text, "a path cannot be excepted from other rules"))
        }
        _ => Ok((tool, pattern)),
    }
}

fn is_from_root(path: &str) -> bool {
    path.starts_with('/') && !path.starts_with("//")
}

/// Whether `command` has no operator and no redirect outside quotes.
fn is_one_program(command: &str) -> bool {
    let mut quote = None;
    let mut chars = command.chars();
    while let Some(char) = chars.next() {
        match (quote, char) {
            (None | Some('"'), '\\') => drop(chars.next()),
            (None, '"' | '\'') => quote = Some(char),
            (None, '|' | '&' | ';' | '<' | '>' | '\n') => return false,
            (Some(open), _) if open == char => quote = None,
            _ => {}
        }
    }
    quote.is_none()
}

/// Expands the variables that a path may start with, and makes an invalid glob a literal path.
fn broaden_path(path: &str) -> String {
    let starts = [
        ("$HOME/", "~/"),
        ("${HOME}/", "~/"),
        ("$CLAUDE_PROJECT_DIR/", "/"),
        ("${CLAUDE_PROJECT_DIR}/", "/"),
    ];
    for (variable, start) in starts {
        if let Some(rest) = path.strip_prefix(variable) {
            return format!("{start}{rest}");
        }
    }
    match path.strip_suffix("/**") {
        _ if globset::Glob::new(path).is_err() => globset::escape(path),
        // A single folder name means that folder at any depth.
        Some(name) if !name.contains('/') && !["", ".", "..", "~"].contains(&name) => {
            format!("**/{path}")
        }
        _ => path.into(),
    }
}

/// Returns the host of a rule's target, which people also write as a whole URL.
fn host_of(target: &str) -> &str {
    let target = target.trim_start_matches("domain:");
    let rest = target.split_once("://").map_or(target, |(_, rest)| rest);
    rest.split('/').next().unwrap_or(rest)
}
