//! Says what the agent may do in place of a call that was refused.
//!
//! Each claim is tried against the real permission check, so that it holds for the session's level,
//! rules and sandbox.

use std::path::Path;

use troupe_core::{Autonomy, PermissionDecision, text};
use troupe_permissions::{PermissionRequest, PermissionVerdict, split_command};

use super::{Access, Context};

const LISTED_ITEMS: usize = 8;
/// The parts of a longer command are not checked one by one.
const MAX_PARTS: usize = 30;
const PART_CHARS: usize = 80;
/// Kinds of commands, each with the level that allows it and an example.
const COMMAND_KINDS: [(&str, Autonomy, &str); 4] = [
    ("read", Autonomy::ReadOnly, "pwd"),
    ("change files", Autonomy::Low, "touch file"),
    ("build, test or install", Autonomy::Medium, "make"),
    ("use git locally", Autonomy::Medium, "git add file"),
];

/// Describes what is allowed in place of the refused `requests`. This may block.
pub(super) fn describe(context: &Context, requests: &[PermissionRequest]) -> Option<String> {
    // Nothing is known about what a hook would let through.
    if context.asking_hook.is_some() {
        return None;
    }
    let alternatives = Alternatives { context };
    if !alternatives.allows(PermissionRequest::Level(Autonomy::ReadOnly)) {
        return alternatives.tools();
    }

    match requests.first()? {
        PermissionRequest::Command { text, folder } => {
            let parts = [alternatives.rest_of_command(text, folder), alternatives.commands()];
            let parts = Vec::from_iter(parts.into_iter().flatten());
            if parts.is_empty() { alternatives.tools() } else { Some(parts.join("; ")) }
        }
        PermissionRequest::TerminalInput { .. } => {
            let commands = alternatives.commands()?;
            Some(format!("typing {commands}; and Create or Edit, for text that is no command"))
        }
        PermissionRequest::Write(_) => alternatives.writes(),
        PermissionRequest::Read(_) => alternatives.reads(),
        PermissionRequest::FetchUnlisted { .. } => {
            let known =
                "documentation sites, hosts that the user named, and links in fetched pages";
            Some(alternatives.with_rules(known.into(), &["FetchUrl", "Network"]))
        }
        PermissionRequest::Level(_) => alternatives.tools(),
        // The reason names the rule that would allow a connection.
        _ => None,
    }
}

struct Alternatives<'a> {
    context: &'a Context,
}

impl Alternatives<'_> {
    fn autonomy(&self) -> Autonomy {
        self.context.workspace.permissions.autonomy()
    }

    /// The verdict on `request` by `tool`, if that is allowed without asking.
    fn allowing_verdict(
        &self,
        tool: &str,
        request: PermissionRequest,
    ) -> Option<PermissionVerdict> {
        let context = self.context.with_tool_name(tool.into());
        Some(super::permission::check(&context, &[request]))
            .filter(|verdict| verdict.decision == PermissionDecision::Allow)
    }

    fn allows(&self, request: PermissionRequest) -> bool {
        self.allowing_verdict(&self.context.tool, request).is_some()
    }

    fn command(&self, text: &str) -> PermissionRequest {
        PermissionRequest::Command { text: text.into(), folder: self.context.project().into() }
    }

    fn write_in_project(&self) -> PermissionRequest {
        PermissionRequest::Write(self.context.project().join("file"))
    }

    fn read_of_project(&self) -> PermissionRequest {
        PermissionRequest::Read(self.context.project().into())
    }

    /// Names the parts of a compound command that stand in the way, if others do not.
    fn rest_of_command(&self, command: &str, folder: &Path) -> Option<String> {
        let parts = split_command(command);
        if !(2..=MAX_PARTS).contains(&parts.len()) {
            return None;
        }
        let verdict_on = |parts: &[&str]| {
            let request =
                PermissionRequest::Command { text: parts.join("\n"), folder: folder.into() };
            self.allowing_verdict(&self.context.tool, request)
        };

        let mut folder_changes = Vec::new();
        let mut allowed = Vec::new();
        let mut refused = Vec::new();
        for part in parts {
            if verdict_on(&[folder_changes.as_slice(), &[part]].concat()).is_none() {
                refused.push(format!("`{}`", text::first_line(part, PART_CHARS)));
                continue;
            }
            allowed.push(part);
            if matches!(part.split_whitespace().next(), Some("cd" | "pushd" | "popd")) {
                folder_changes.push(part);
            }
        }
        if allowed.len() == folder_changes.len() {
            return None;
        }

        let rest = verdict_on(&allowed)?;
        let refused = text::list(refused, LISTED_ITEMS);
        let limits = if rest.is_forced_read_only { ", with no writes or network" } else { "" };
        Some(format!("the rest of this command without {refused}{limits} (none of it has run)"))
    }

    fn commands(&self) -> Option<String> {
        if self.autonomy() == Autonomy::High {
            return Some(self.with_rules("any command".into(), &["Execute", "Read", "Edit"]));
        }
        let allowed_kinds = COMMAND_KINDS.iter().filter(|(_, level, example)| {
            *level <= self.autonomy() && self.allows(self.command(example))
        });
        let kinds = Vec::from_iter(allowed_kinds.map(|(kind, ..)| *kind));
        let mut description = match kinds[..] {
            [] => return None,
            [only] => format!("commands that only {only}"),
            _ => format!("commands that {}", kinds.join(", ")),
        };
        if self.allows(self.command("touch file")) && self.autonomy() >= Autonomy::Low {
            description += &format!(", writing in {} and $TMPDIR", self.writable_folders());
        }
        Some(self.with_rules(description, &["Execute", "Read", "Edit"]))
    }

    fn writable_folders(&self) -> String {
        let others = self.context.workspace.permissions.paths.extra_writable_folders();
        let others = others.map(|folder| folder.display().to_string());
        let project = format!("the project ({})", self.context.project().display());
        text::list([project].into_iter().chain(others), LISTED_ITEMS)
    }

    fn writes(&self) -> Option<String> {
        let description = match self.autonomy() {
            Autonomy::ReadOnly => self.tools()?,
            _ if !self.allows(self.write_in_project()) => self.tools()?,
            Autonomy::High => "changing any file that is not hidden".into(),
            _ => format!(
                "changing files in {} and $TMPDIR, but not git's own files, hooks or settings",
                self.writable_folders()
            ),
        };
        Some(self.with_rules(description, &["Edit"]))
    }

    fn reads(&self) -> Option<String> {
        if !self.allows(self.read_of_project()) {
            return self.tools();
        }
        Some(self.with_rules("reading other files that are not hidden".into(), &["Read"]))
    }

    /// Lists the other tools that can do their ordinary work.
    fn tools(&self) -> Option<String> {
        let toolbox = &self.context.toolbox;
        let usable =
            toolbox.names().filter(|&name| name != &*self.context.tool).filter_map(|name| {
                let access = toolbox.access(name)?;
                let (request, remark) = match access {
                    Access::Reads => (self.read_of_project(), ""),
                    Access::WritesFiles => (self.write_in_project(), ""),
                    _ if name == "Execute" && self.autonomy() == Autonomy::ReadOnly => {
                        (self.command("pwd"), " (only to read)")
                    }
                    _ if name == "Execute" => (self.command("pwd"), ""),
                    _ => (access.permission_request(), ""),
                };
                self.allowing_verdict(name, request).map(|_| format!("{name}{remark}"))
            });
        let names = text::list(usable, 3 * LISTED_ITEMS);
        (!names.is_empty()).then(|| format!("the tools {names}"))
    }

    /// Adds what the rules about `tools` allow besides `description`, and what they take from it.
    fn with_rules(&self, mut description: String, tools: &[&str]) -> String {
        let rules = &self.context.workspace.permissions.policy.rules;
        let allowing = text::list(rules.allowing(tools), LISTED_ITEMS);
        if !allowing.is_empty() {
            description += &format!(", and what matches {allowing}");
        }
        let restricting = text::list(rules.restricting(tools), LISTED_ITEMS);
        if !restricting.is_empty() {
            description += &format!(", except what matches {restricting}");
        }
        description
    }
}
