//! The user's and the organisation's permission rules, and how they are matched.

mod claude_command;
mod command;
mod host;
mod path;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use troupe_core::policy::{PermissionRule, Permissions, SettingsFormat};
use wildmatch::WildMatch;

use self::claude_command::ClaudeCommandPattern;
use self::command::CommandPattern;
use self::host::NetworkPattern;
pub(crate) use self::host::is_match as matches_host;
use self::path::{PathPattern, ProjectRoots};
use crate::shell::Word;

/// The prefix of the names of MCP servers' tools.
const MCP_TOOL_PREFIX: &str = "mcp__";

/// The list that a rule is in. An earlier variant takes precedence over a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RuleList {
    Policy,
    Deny,
    Ask,
    Allow,
}

/// What a rule is matched against.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Subject<'a> {
    /// A tool with any input, or a tool for one agent type or skill, as in `Task(explorer)`.
    Tool(&'a str),
    Command(&'a [Word]),
    /// The whole text given to a shell.
    ShellText(&'a str),
    /// A command that could not be parsed, and so could be anything.
    AnyCommand,
    Read(&'a Path),
    Write(&'a Path),
    /// Removing a file, or a folder with its contents.
    Remove(&'a Path),
    /// A host and port that `FetchUrl` sends a request to.
    Host(&'a str, u16),
    /// A host and port that anything connects to.
    Connection(&'a str, u16),
    /// A Unix socket, by its path or by `@` and its abstract name.
    UnixSocket(&'a Path),
}

/// Whether a rule matches a subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RuleMatch {
    No,
    /// The answer depends on something that is computed when the command runs.
    Maybe,
    Yes,
}

impl From<bool> for RuleMatch {
    fn from(matches: bool) -> Self {
        if matches { Self::Yes } else { Self::No }
    }
}

/// Claude Code's names for the built-in agent types, each with Troupe's name.
pub const CLAUDE_AGENT_TYPES: [(&str, &str); 2] =
    [("Explore", "explorer"), ("general-purpose", "worker")];

/// The name that rules match for a call of `tool` with the agent type or skill `name`, such as
/// `Task(explorer)`.
pub fn variant_name(tool: &str, name: &str) -> String {
    let name = name.trim();
    let alias =
        CLAUDE_AGENT_TYPES.iter().find(|(claude_name, _)| claude_name.eq_ignore_ascii_case(name));
    let name = match alias {
        Some((_, troupe_name)) if tool == "Task" => troupe_name,
        _ => name,
    };
    format!("{tool}({})", name.to_lowercase())
}

/// A set of compiled rules, sorted by precedence.
#[derive(Clone, Debug, Default)]
pub struct Rules(Vec<CompiledRule>);

#[derive(Clone, Debug)]
pub(crate) struct CompiledRule {
    pub(crate) list: RuleList,
    pub(crate) rule: PermissionRule,
    pattern: Pattern,
    /// Further folders that a relative path starts from, in a deny or ask rule.
    roots: Arc<ProjectRoots>,
}

#[derive(Clone, Debug)]
enum Pattern {
    Tool,
    /// One agent type or skill, as `TOOL(NAME)` with the name in lower case.
    Variant(String),
    Command(CommandPattern),
    ClaudeCommand(ClaudeCommandPattern),
    Read(PathPattern),
    Write(PathPattern),
    Host(String),
    Network(NetworkPattern),
}

impl Pattern {
    fn compile(rule: &PermissionRule, home: Option<&Path>) -> Self {
        match (rule.tool(), rule.pattern()) {
            ("Network", target) => Self::Network(NetworkPattern::new(target, home)),
            (_, None) => Self::Tool,
            ("Execute", Some(text)) if rule.written_for() == SettingsFormat::Claude => {
                Self::ClaudeCommand(ClaudeCommandPattern::new(text))
            }
            ("Execute", Some(words)) => Self::Command(CommandPattern::new(words)),
            (tool @ ("Task" | "Skill"), Some(name)) => Self::Variant(variant_name(tool, name)),
            ("Read", Some(path)) => Self::Read(PathPattern::new(path, home, rule.written_for())),
            ("Edit", Some(path)) => Self::Write(PathPattern::new(path, home, rule.written_for())),
            (_, Some(host)) => Self::Host(host.to_lowercase()),
        }
    }
}

impl Rules {
    /// Adds the rules of one config. `home` is the user's home.
    pub fn add(&mut self, permissions: &Permissions, home: Option<&Path>) {
        self.extend(RuleList::Deny, &permissions.deny, home);
        self.extend(RuleList::Ask, &permissions.ask, home);
        self.extend(RuleList::Allow, &permissions.allow, home);
    }

    pub(crate) fn extend(&mut self, list: RuleList, rules: &[PermissionRule], home: Option<&Path>) {
        for rule in rules {
            let pattern = Pattern::compile(rule, home);
            self.0.push(CompiledRule { list, rule: rule.clone(), pattern, roots: Arc::default() });
        }
        self.0.sort_by_key(|entry| entry.list);
    }

    /// Makes relative paths in the deny and ask rules added so far also start from `roots`, and
    /// from their counterparts in a worktree. Each root is `folder` or one of its ancestors.
    pub fn add_project_roots(&mut self, folder: &Path, roots: &[PathBuf]) {
        let roots = Arc::new(ProjectRoots::new(folder, roots));
        for entry in self.0.iter_mut().filter(|entry| entry.restricts()) {
            entry.roots = roots.clone();
        }
    }

    /// Whether a deny or ask rule names `variant`, which comes from [`variant_name`].
    pub fn restricts_variant(&self, variant: &str) -> bool {
        self.matching(Subject::Tool(variant), &[])
            .any(|(entry, _)| entry.restricts() && matches!(entry.pattern, Pattern::Variant(_)))
    }

    /// The user's rules that match none of `tools`, and so are probably mistakes.
    pub fn rules_for_unknown_tools<'a>(
        &'a self,
        tools: &'a [&str],
    ) -> impl Iterator<Item = &'a PermissionRule> {
        let is_unknown = |entry: &&CompiledRule| {
            let tool = entry.rule.tool();
            let can_be_checked = entry.list != RuleList::Policy
                && !tool.starts_with(MCP_TOOL_PREFIX)
                && !matches!(entry.pattern, Pattern::Network(_));
            can_be_checked && !tools.iter().any(|name| WildMatch::new(tool).matches(name))
        };
        self.0.iter().filter(is_unknown).map(|entry| &entry.rule)
    }

    /// The deny and ask rules, named as in the journal.
    pub fn restrictions(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter(|entry| entry.restricts()).map(CompiledRule::name)
    }

    /// The allow rules for any of `tools`.
    pub fn allowing(&self, tools: &[&str]) -> impl Iterator<Item = &PermissionRule> {
        self.for_tools(tools).filter(|entry| !entry.restricts()).map(|entry| &entry.rule)
    }

    /// The deny and ask rules for any of `tools`.
    pub fn restricting(&self, tools: &[&str]) -> impl Iterator<Item = &PermissionRule> {
        self.for_tools(tools).filter(|entry| entry.restricts()).map(|entry| &entry.rule)
    }

    fn for_tools(&self, tools: &[&str]) -> impl Iterator<Item = &CompiledRule> {
        self.0.iter().filter(|entry| tools.contains(&entry.rule.tool()))
    }

    /// The allowed Unix socket paths, which may contain `*`.
    pub fn allowed_sockets(&self) -> Vec<String> {
        let allowed = self.0.iter().filter(|entry| entry.list == RuleList::Allow);
        let sockets = allowed.filter_map(|entry| match &entry.pattern {
            Pattern::Network(NetworkPattern::Socket(path)) => Some(path.clone()),
            _ => None,
        });
        sockets.collect()
    }

    /// Whether there is a deny or ask rule for the network.
    pub fn restricts_network(&self) -> bool {
        self.0.iter().any(|entry| entry.restricts() && matches!(entry.pattern, Pattern::Network(_)))
    }

    /// The deny and ask rules for reading or changing files.
    pub(crate) fn file_restrictions(&self) -> impl Iterator<Item = &CompiledRule> {
        self.0
            .iter()
            .filter(|entry| entry.restricts() && ["Read", "Edit"].contains(&entry.rule.tool()))
    }

    /// Whether there is a rule that denies reading some path.
    pub fn denies_any_read(&self) -> bool {
        self.0.iter().any(CompiledRule::denies_reading_paths)
    }

    /// Whether a rule that names files denies reading `path`.
    pub fn denies_read(&self, path: &Path, bases: &[PathBuf]) -> bool {
        let mut denying = self.0.iter().filter(|entry| entry.denies_reading_paths());
        denying.any(|entry| entry.match_subject(Subject::Read(path), bases) == RuleMatch::Yes)
    }

    /// Whether a search from `start` may enter `path`. A rule that matches `start` was already
    /// applied when the search was allowed.
    pub fn allows_search_into(&self, path: &Path, start: &Path, bases: &[PathBuf]) -> bool {
        let is_match = |entry: &CompiledRule, path| {
            entry.match_subject(Subject::Read(path), bases) > RuleMatch::No
        };
        !self
            .0
            .iter()
            .any(|entry| entry.restricts() && is_match(entry, path) && !is_match(entry, start))
    }

    /// The rules that match `subject`, or may match it, in order of precedence. Relative paths in
    /// the rules start from `bases`.
    pub(crate) fn matching(
        &self,
        subject: Subject<'_>,
        bases: &[PathBuf],
    ) -> impl Iterator<Item = (&CompiledRule, RuleMatch)> {
        let results =
            Vec::from_iter(self.0.iter().map(|entry| (entry, entry.match_subject(subject, bases))));
        results.into_iter().filter(|(_, rule_match)| *rule_match > RuleMatch::No)
    }
}

impl CompiledRule {
    /// Whether this is a deny or ask rule.
    fn restricts(&self) -> bool {
        self.list < RuleList::Allow
    }

    fn denies_reading_paths(&self) -> bool {
        self.list <= RuleList::Deny && matches!(self.pattern, Pattern::Read(_))
    }

    /// Whether a rule without a pattern matches the tool called `name`.
    fn matches_tool(&self, name: &str) -> bool {
        let rule_tool = self.rule.tool();
        // A patch can create files too.
        if self.restricts() && rule_tool == "Create" && name == "ApplyPatch" {
            return true;
        }

        let family = match name {
            "Create" | "ApplyPatch" => "Edit",
            "Grep" if self.restricts() => "Read",
            _ => name,
        };
        let names_its_server = rule_tool.starts_with(MCP_TOOL_PREFIX)
            && name.strip_prefix(rule_tool).is_some_and(|tool| tool.starts_with("__"));
        rule_tool == family || names_its_server || WildMatch::new(rule_tool).matches(name)
    }

    /// Deny and ask rules match broadly, and allow rules match strictly.
    fn match_subject(&self, subject: Subject<'_>, bases: &[PathBuf]) -> RuleMatch {
        let restricts = self.restricts();
        match (&self.pattern, subject) {
            (Pattern::Tool, Subject::Tool(name)) => self.matches_tool(name).into(),
            (Pattern::Tool, Subject::Write(_) | Subject::Remove(_)) => {
                (restricts && self.rule.tool() == "Edit").into()
            }
            (Pattern::Tool, Subject::Read(_)) => (restricts && self.rule.tool() == "Read").into(),
            (Pattern::Command(pattern), Subject::Command(words)) if restricts => {
                pattern.match_broadly(words)
            }
            (Pattern::Command(pattern), Subject::Command(words)) => {
                pattern.is_prefix_of(words).into()
            }
            (Pattern::ClaudeCommand(pattern), Subject::Command(words)) if restricts => {
                pattern.match_broadly(words)
            }
            (Pattern::ClaudeCommand(pattern), Subject::Command(words)) => {
                pattern.allows(words).into()
            }
            (Pattern::ClaudeCommand(pattern), Subject::ShellText(text)) if restricts => {
                pattern.matches_shell_text(text).into()
            }
            (Pattern::Command(_) | Pattern::ClaudeCommand(_), Subject::AnyCommand) if restricts => {
                RuleMatch::Maybe
            }
            (Pattern::Variant(pattern), Subject::Tool(name)) => {
                WildMatch::new(pattern).matches(name).into()
            }
            (Pattern::Write(pattern), Subject::Remove(path))
                if restricts && pattern.is_inside_folder(path, &self.roots.bases(bases)) =>
            {
                RuleMatch::Yes
            }
            (Pattern::Read(pattern), Subject::Read(path))
            | (Pattern::Write(pattern), Subject::Write(path) | Subject::Remove(path)) => {
                pattern.is_match(path, &self.roots.bases(bases), restricts).into()
            }
            // Changing a file can reveal its content.
            (Pattern::Read(pattern), Subject::Write(path) | Subject::Remove(path)) if restricts => {
                pattern.is_match(path, &self.roots.bases(bases), true).into()
            }
            (Pattern::Host(pattern), Subject::Host(name, port)) => {
                host::is_match(pattern, name, port).into()
            }
            (
                Pattern::Network(pattern),
                Subject::Host(name, port) | Subject::Connection(name, port),
            ) => pattern.matches_host(name, port).into(),
            (Pattern::Network(pattern), Subject::UnixSocket(path)) => {
                pattern.matches_socket(path, restricts).into()
            }
            _ => RuleMatch::No,
        }
    }

    /// The rule's name in the journal.
    pub(crate) fn name(&self) -> String {
        let list = match self.list {
            RuleList::Policy => "policy.deny",
            RuleList::Deny => "permissions.deny",
            RuleList::Ask => "permissions.ask",
            RuleList::Allow => "permissions.allow",
        };
        format!("{list} {}", self.rule)
    }
}
