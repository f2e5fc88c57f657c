//! Parses one entry of a hooks table: a command, or a matcher with a list of commands.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};
use troupe_core::policy::{Hook, HookMatcher, InvalidRule, PermissionRule, SettingsFormat};
use troupe_core::{HookPoint, text};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const CLAUDE_TIMEOUT: Duration = Duration::from_secs(600);
/// This timeout is short because the user is waiting to exit.
const SESSION_END_TIMEOUT: Duration = Duration::from_secs(10);

const KEYS: [&str; 10] = [
    "matcher",
    "command",
    "timeout",
    "fail_closed",
    "type",
    "hooks",
    "args",
    "if",
    "async",
    "shell",
];
/// Claude Code's keys that have no effect in Troupe.
const IGNORED_KEYS: [&str; 4] = ["statusMessage", "description", "once", "asyncRewake"];

#[derive(Debug, thiserror::Error)]
pub(super) enum EntryError {
    #[error("{}", text::with_suggestion(&.0.to_string()))]
    Shape(#[from] serde_json::Error),
    #[error("unknown key `{0}`; a hook has {keys}", keys = KEYS.join(", "))]
    UnknownKey(String),
    #[error("the matcher `{0}` is not a regular expression")]
    Matcher(String),
    #[error("a hook needs a `command`")]
    NoCommand,
    #[error("`timeout` is a positive number of seconds")]
    Timeout,
    #[error("`if`: {0}")]
    Condition(#[from] InvalidRule),
    #[error("its type is `{0}`, and Troupe runs only commands")]
    UnsupportedType(String),
    #[error("it is written for `{0}`, and Troupe runs hooks in bash")]
    UnsupportedShell(String),
}

/// One entry, whose commands each parse or fail separately.
pub(super) struct HookEntry {
    matcher: Option<HookMatcher>,
    written_for: SettingsFormat,
    commands: Vec<Result<HookCommand, EntryError>>,
}

struct HookCommand {
    text: String,
    timeout: Option<Duration>,
    fail_closed: bool,
    only_observes: bool,
    condition: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    matcher: Option<String>,
    command: Option<String>,
    args: Option<Vec<String>>,
    timeout: Option<f64>,
    fail_closed: bool,
    r#type: Option<String>,
    r#if: Option<String>,
    r#async: bool,
    shell: Option<String>,
    hooks: Vec<Value>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl HookEntry {
    pub(super) fn parse(value: &Value, written_for: SettingsFormat) -> Result<Self, EntryError> {
        let outer = Fields::deserialize(value)?;
        let pattern = outer.matcher.as_deref().unwrap_or_default();
        let matcher = HookMatcher::parse(pattern, written_for)
            .map_err(|_| EntryError::Matcher(pattern.into()))?;
        let mut commands = Vec::new();
        if outer.command.is_some() || value.get("hooks").is_none() {
            commands.push(outer.parse_command(&outer, written_for));
        } else {
            outer.check_keys(written_for)?;
        }
        for inner in &outer.hooks {
            let inner = Fields::deserialize(inner).map_err(EntryError::from);
            commands.push(inner.and_then(|inner| inner.parse_command(&outer, written_for)));
        }
        Ok(Self { matcher, written_for, commands })
    }

    /// Fails on the first invalid command. A command that is valid but unsupported passes.
    pub(super) fn validate(mut self) -> Result<Self, EntryError> {
        let is_mistake = |command: &mut Result<_, _>| {
            !matches!(
                command,
                Ok(_) | Err(EntryError::UnsupportedType(_) | EntryError::UnsupportedShell(_))
            )
        };
        let mistake = self.commands.extract_if(.., is_mistake).find_map(Result::err);
        mistake.map_or(Ok(self), Err)
    }

    pub(super) fn into_hooks(
        self,
        point: HookPoint,
    ) -> impl Iterator<Item = Result<Hook, EntryError>> {
        let default_timeout = match (point, self.written_for) {
            (HookPoint::SessionEnd, _) => SESSION_END_TIMEOUT,
            (_, SettingsFormat::Claude) => CLAUDE_TIMEOUT,
            (_, SettingsFormat::Troupe) => DEFAULT_TIMEOUT,
        };
        self.commands.into_iter().map(move |command| {
            let command = command?;
            let timeout = command.timeout.unwrap_or(default_timeout);
            let mut hook = Hook::new(point, self.matcher.clone(), command.text, timeout);
            hook.fail_closed = command.fail_closed;
            hook.only_observes = command.only_observes;
            hook.condition = command.condition;
            hook.written_for = self.written_for;
            Ok(hook)
        })
    }
}

impl Fields {
    /// `outer` is the entry that lists this command, or `self` for a command at the top level.
    fn parse_command(
        &self,
        outer: &Self,
        written_for: SettingsFormat,
    ) -> Result<HookCommand, EntryError> {
        if let Some(kind) = self.r#type.as_ref().filter(|kind| *kind != "command") {
            return Err(EntryError::UnsupportedType(kind.clone()));
        }
        if let Some(shell) = self.shell.as_ref().filter(|shell| *shell != "bash") {
            return Err(EntryError::UnsupportedShell(shell.clone()));
        }
        self.check_keys(written_for)?;

        let program = self.command.as_ref().filter(|command| !command.trim().is_empty());
        let program = program.ok_or(EntryError::NoCommand)?;
        let text = match &self.args {
            Some(args) => {
                Vec::from_iter([program].into_iter().chain(args).map(|word| quote(word))).join(" ")
            }
            None => program.clone(),
        };
        let timeout = self.timeout.or(outer.timeout).map(|seconds| {
            let timeout = Duration::try_from_secs_f64(seconds).ok();
            timeout.filter(|timeout| !timeout.is_zero()).ok_or(EntryError::Timeout)
        });
        let condition = self.r#if.clone().or(outer.r#if.clone());
        if let Some(condition) = &condition {
            PermissionRule::parse_restricting(condition, SettingsFormat::Claude)?;
        }
        Ok(HookCommand {
            text,
            timeout: timeout.transpose()?,
            fail_closed: self.fail_closed || outer.fail_closed,
            only_observes: self.r#async,
            condition,
        })
    }

    /// Rejects unknown keys, but only in Troupe's own config, since Claude Code keeps gaining keys.
    fn check_keys(&self, written_for: SettingsFormat) -> Result<(), EntryError> {
        let unknown = self.others.keys().find(|key| !IGNORED_KEYS.contains(&key.as_str()));
        match unknown {
            Some(key) if written_for == SettingsFormat::Troupe => {
                Err(EntryError::UnknownKey(key.clone()))
            }
            _ => Ok(()),
        }
    }
}

/// Quotes one word for the shell, so that only the placeholder for the project's folder is
/// expanded.
fn quote(word: &str) -> String {
    const PLACEHOLDER: &str = "${CLAUDE_PROJECT_DIR}";
    let escape = |part: &str| {
        part.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$").replace('`', r"\`")
    };
    format!("\"{}\"", Vec::from_iter(word.split(PLACEHOLDER).map(escape)).join(PLACEHOLDER))
}
