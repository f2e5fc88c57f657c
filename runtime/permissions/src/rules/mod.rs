//! The user's and the organisation's rules, and what each of them covers.

mod claude_command;
mod command;
mod host;
mod path;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use troupe_core::config::{Permissions, Rule, Vocabulary};
use wildmatch::WildMatch;

use self::claude_command::ClaudeCommandPattern;
use self::command::CommandPattern;
use self::host::NetworkPattern;
pub(crate) use self::host::covers as host_covers;
use self::path::{PathPattern, ProjectRoots};
use crate::shell::Word;

/// How the names of MCP servers' tools begin.
const SERVER_TOOLS: &str = "mcp__";

/// Who made a rule, and what it says. An earlier one outranks a later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum List {
    Policy,
    Deny,
    Ask,
    Allow,
}

/// What a rule is held against.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Subject<'a> {
    /// A tool, whatever its input, or as in `Task(explorer)`, for one type of agent or one skill.
    Tool(&'a str),
    Command(&'a [Word]),
    /// All the text that a shell is given.
    ShellText(&'a str),
    /// A command that could be any.
    AnyCommand,
    Read(&'a Path),
    Write(&'a Path),
    /// A file, or a folder with all that is in it.
    Remove(&'a Path),
    /// A host and port that `FetchUrl` sends a request to.
    Host(&'a str, u16),
    /// A host and port that anything connects to.
    Connection(&'a str, u16),
    /// A Unix socket, by its path or by `@` and its abstract name.
    UnixSocket(&'a Path),
}

/// Whether a rule covers a subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    No,
    /// That depends on what is known only when it runs.
    Maybe,
    Yes,
}

impl From<bool> for Fit {
    fn from(fits: bool) -> Self {
        if fits { Self::Yes } else { Self::No }
    }
}

/// Claude Code's names for the built-in types of agent, and ours.
pub const CLAUDE_AGENT_TYPES: [(&str, &str); 2] =
    [("Explore", "explorer"), ("general-purpose", "worker")];

/// What rules know a call of `tool` by, when it is for the type of agent or the skill called `name`.
pub fn variant_name(tool: &str, name: &str) -> String {
    let name = name.trim();
    let known = CLAUDE_AGENT_TYPES.iter().find(|(theirs, _)| theirs.eq_ignore_ascii_case(name));
    let name = known.filter(|_| tool == "Task").map_or(name, |(_, ours)| ours);
    format!("{tool}({})", name.to_lowercase())
}

/// A set of rules, ready to be matched.
#[derive(Clone, Debug, Default)]
pub struct Rules(Vec<Entry>);

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) list: List,
    pub(crate) rule: Rule,
    pattern: Pattern,
    /// Where else its path starts, if it restricts.
    roots: Arc<ProjectRoots>,
}

#[derive(Clone, Debug)]
enum Pattern {
    Tool,
    /// One type of agent or one skill, as `TOOL(NAME)` in lower case.
    Variant(String),
    Command(CommandPattern),
    ClaudeCommand(ClaudeCommandPattern),
    Read(PathPattern),
    Write(PathPattern),
    Host(String),
    Network(NetworkPattern),
}

impl Rules {
    /// Adds the rules of one config. `home` is the user's.
    pub fn add(&mut self, permissions: &Permissions, home: Option<&Path>) {
        self.extend(List::Deny, &permissions.deny, home);
        self.extend(List::Ask, &permissions.ask, home);
        self.extend(List::Allow, &permissions.allow, home);
    }

    pub(crate) fn extend(&mut self, list: List, rules: &[Rule], home: Option<&Path>) {
        self.0.extend(rules.iter().map(|rule| {
            let pattern = match (rule.tool(), rule.pattern()) {
                ("Network", target) => Pattern::Network(NetworkPattern::new(target, home)),
                (_, None) => Pattern::Tool,
                ("Execute", Some(text)) if rule.written_for() == Vocabulary::Claude => {
                    Pattern::ClaudeCommand(ClaudeCommandPattern::new(text))
                }
                ("Execute", Some(words)) => Pattern::Command(CommandPattern::new(words)),
                (tool @ ("Task" | "Skill"), Some(name)) => {
                    Pattern::Variant(variant_name(tool, name))
                }
                ("Read", Some(path)) => {
                    Pattern::Read(PathPattern::new(path, home, rule.written_for()))
                }
                ("Edit", Some(path)) => {
                    Pattern::Write(PathPattern::new(path, home, rule.written_for()))
                }
                (_, Some(host)) => Pattern::Host(host.to_lowercase()),
            };
            Entry { list, rule: rule.clone(), pattern, roots: Arc::default() }
        }));
        self.0.sort_by_key(|entry| entry.list);
    }

    /// Has the paths in the deny and ask rules so far also start at `roots`, which are `folder` or
    /// lie above it, and at their counterparts in a worktree.
    pub fn bind_from(&mut self, folder: &Path, roots: &[PathBuf]) {
        let roots = Arc::new(ProjectRoots::new(folder, roots));
        for entry in self.0.iter_mut().filter(|entry| entry.list < List::Allow) {
            entry.roots = roots.clone();
        }
    }

    /// Whether a rule denies or asks about the `variant` of a tool that [`variant_name`] gives.
    pub fn restrict_variant(&self, variant: &str) -> bool {
        self.covering(Subject::Tool(variant), &[]).any(|(entry, _)| {
            entry.list < List::Allow && matches!(entry.pattern, Pattern::Variant(_))
        })
    }

    /// The user's rules that are about none of `tools`.
    pub fn strays<'a>(&'a self, tools: &'a [&str]) -> impl Iterator<Item = &'a Rule> {
        let is_stray =
            |it: &&Entry| !tools.iter().any(|tool| WildMatch::new(it.rule.tool()).matches(tool));
        let is_checkable =
            |it: &&Entry| it.list != List::Policy && !it.rule.tool().starts_with(SERVER_TOOLS);
        let is_for_tools = |it: &&Entry| !matches!(it.pattern, Pattern::Network(_));
        self.0.iter().filter(is_checkable).filter(is_for_tools).filter(is_stray).map(|it| &it.rule)
    }

    /// The rules that deny or ask, as the journal names them.
    pub fn restrictions(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter(|it| it.list < List::Allow).map(Entry::name)
    }

    /// The paths of the Unix sockets that are allowed, with `*`.
    pub fn allowed_sockets(&self) -> Vec<String> {
        let allowed = self.0.iter().filter(|entry| entry.list == List::Allow);
        let sockets = allowed.filter_map(|entry| match &entry.pattern {
            Pattern::Network(NetworkPattern::Socket(path)) => Some(path.clone()),
            _ => None,
        });
        sockets.collect()
    }

    /// Whether any connection is denied or asked about.
    pub fn restrict_network(&self) -> bool {
        self.0.iter().any(|it| it.list < List::Allow && matches!(it.pattern, Pattern::Network(_)))
    }

    /// The rules that keep some file from being read or changed.
    pub(crate) fn file_restrictions(&self) -> impl Iterator<Item = &Entry> {
        self.0
            .iter()
            .filter(|it| it.list < List::Allow && ["Read", "Edit"].contains(&it.rule.tool()))
    }

    /// Whether a rule denies reading any file.
    pub fn deny_any_reading(&self) -> bool {
        self.0
            .iter()
            .any(|entry| entry.list <= List::Deny && matches!(entry.pattern, Pattern::Read(_)))
    }

    /// Whether a rule that names files denies reading `path`.
    pub fn deny_reading(&self, path: &Path, bases: &[PathBuf]) -> bool {
        let mut denying = self
            .0
            .iter()
            .filter(|entry| entry.list <= List::Deny && matches!(entry.pattern, Pattern::Read(_)));
        denying.any(|entry| entry.fit(Subject::Read(path), bases) == Fit::Yes)
    }

    /// Whether a search from `start` may go into `path`. A rule that covers the start has had its say.
    pub fn let_search(&self, path: &Path, start: &Path, bases: &[PathBuf]) -> bool {
        let covers = |entry: &Entry, path| entry.fit(Subject::Read(path), bases) > Fit::No;
        !self.0.iter().any(|it| it.list < List::Allow && covers(it, path) && !covers(it, start))
    }

    /// The rules that cover `subject`, or may, in order of rank. Paths in them start at `bases`.
    pub(crate) fn covering(
        &self,
        subject: Subject<'_>,
        bases: &[PathBuf],
    ) -> impl Iterator<Item = (&Entry, Fit)> {
        let fits = Vec::from_iter(self.0.iter().map(|entry| (entry, entry.fit(subject, bases))));
        fits.into_iter().filter(|(_, fit)| *fit > Fit::No)
    }
}

impl Entry {
    /// A rule that restricts is read widely, and one that allows is read to the letter.
    fn fit(&self, subject: Subject<'_>, bases: &[PathBuf]) -> Fit {
        let restricts = self.list < List::Allow;
        match (&self.pattern, subject) {
            (Pattern::Tool, Subject::Tool(name)) => {
                let family = match name {
                    "Create" | "ApplyPatch" => "Edit",
                    "Grep" if restricts => "Read",
                    _ => name,
                };
                let named = self.rule.tool();
                // A patch can make files too.
                if restricts && named == "Create" && name == "ApplyPatch" {
                    return Fit::Yes;
                }
                let is_its_server = named.starts_with(SERVER_TOOLS)
                    && name.strip_prefix(named).is_some_and(|tool| tool.starts_with("__"));
                (named == family || is_its_server || WildMatch::new(named).matches(name)).into()
            }
            (Pattern::Tool, Subject::Write(_) | Subject::Remove(_)) => {
                (restricts && self.rule.tool() == "Edit").into()
            }
            (Pattern::Tool, Subject::Read(_)) => (restricts && self.rule.tool() == "Read").into(),
            (Pattern::Command(pattern), Subject::Command(words)) if restricts => {
                pattern.occurs_in(words)
            }
            (Pattern::Command(pattern), Subject::Command(words)) => pattern.begins(words).into(),
            (Pattern::ClaudeCommand(pattern), Subject::Command(words)) if restricts => {
                pattern.occurs_in(words)
            }
            (Pattern::ClaudeCommand(pattern), Subject::Command(words)) => {
                pattern.allows(words).into()
            }
            (Pattern::ClaudeCommand(pattern), Subject::ShellText(text)) if restricts => {
                pattern.occurs_in_text(text).into()
            }
            (Pattern::Command(_) | Pattern::ClaudeCommand(_), Subject::AnyCommand) if restricts => {
                Fit::Maybe
            }
            (Pattern::Variant(pattern), Subject::Tool(name)) => {
                WildMatch::new(pattern).matches(name).into()
            }
            (Pattern::Write(pattern), Subject::Remove(path))
                if restricts && pattern.lies_in(path, &self.roots.bases(bases)) =>
            {
                Fit::Yes
            }
            (Pattern::Read(pattern), Subject::Read(path))
            | (Pattern::Write(pattern), Subject::Write(path) | Subject::Remove(path)) => {
                pattern.covers(path, &self.roots.bases(bases), restricts).into()
            }
            // To change a file is to learn what it holds.
            (Pattern::Read(pattern), Subject::Write(path) | Subject::Remove(path)) if restricts => {
                pattern.covers(path, &self.roots.bases(bases), true).into()
            }
            (Pattern::Host(pattern), Subject::Host(name, port)) => {
                host::covers(pattern, name, port).into()
            }
            (
                Pattern::Network(pattern),
                Subject::Host(name, port) | Subject::Connection(name, port),
            ) => pattern.covers_host(name, port).into(),
            (Pattern::Network(pattern), Subject::UnixSocket(path)) => {
                pattern.covers_socket(path, restricts).into()
            }
            _ => Fit::No,
        }
    }

    /// How the journal names it.
    pub(crate) fn name(&self) -> String {
        let list = match self.list {
            List::Policy => "policy.deny",
            List::Deny => "permissions.deny",
            List::Ask => "permissions.ask",
            List::Allow => "permissions.allow",
        };
        format!("{list} {}", self.rule)
    }
}
