//! Tracks whether the model has checked its changes.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::State;
use crate::{CallId, CommandRole, Event, FilePlan, JOBS, Output, SCRIPT, call_subject};

/// Files with these extensions cannot be run, so any command counts as their check.
const PROSE_EXTENSIONS: [&str; 5] = ["adoc", "markdown", "md", "rst", "txt"];

/// What a run has changed and checked.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CheckState {
    /// What has changed since the last check began.
    unchecked: UncheckedChanges,
    /// Whether the model has changed the project in this run.
    pub has_changes: bool,
    /// The command of the last check, if that failed and no code has changed since.
    pub failed_command: Option<String>,
    /// The commands that have not ended, each with its role once that is known.
    commands: BTreeMap<CallId, (String, Option<CommandRole>)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum UncheckedChanges {
    #[default]
    None,
    Prose,
    Code,
}

impl CheckState {
    /// Whether the project has changed since the last check began.
    pub fn has_unchecked_changes(&self) -> bool {
        self.unchecked != UncheckedChanges::None
    }

    /// Applies an event that `state` has not applied yet.
    pub(super) fn apply(&mut self, event: &Event, state: &State) {
        match event {
            Event::ToolCall { call, tool, input } if tool == "Execute" => {
                self.commands.insert(*call, (call_subject(input).unwrap_or_default(), None));
            }
            // What is typed into a terminal may be the tests.
            Event::ToolCall { tool, input, .. } if tool == JOBS && input["action"] == "write" => {
                self.start_check();
            }
            Event::Permission(permission) => {
                if let Some(role) = permission.role {
                    self.start_command(permission.call, role);
                }
            }
            // A call that becomes a job has a result, but runs on.
            Event::ToolResult { call, .. } if state.jobs.running_for_call(*call).is_some() => {}
            Event::ToolResult { call, tool, output, .. } => {
                if self.commands.contains_key(call) {
                    self.end_command(*call, output);
                } else if output.changed
                    && let Some(plan) = state.plans.get(call)
                {
                    self.change_files(plan, &state.cwd);
                } else if output.changed && ![SCRIPT, JOBS].contains(&tool.as_str()) {
                    // A sub-agent, an MCP server or the program's own tool may have run the tests.
                    self.start_check();
                }
            }
            Event::JobEnded { job, output } => {
                if let Some(job) = state.jobs.get(*job) {
                    self.end_command(job.call, output);
                }
            }
            _ => {}
        }
    }

    /// A check that is refused counts too, since sending the answer back would not get it allowed.
    fn start_command(&mut self, call: CallId, role: CommandRole) {
        if let Some((_, known_role)) = self.commands.get_mut(&call) {
            *known_role = Some(role);
        }
        if matches!(role, CommandRole::Run | CommandRole::Check) {
            self.start_check();
        } else if self.unchecked == UncheckedChanges::Prose {
            self.unchecked = UncheckedChanges::None;
        }
    }

    fn start_check(&mut self) {
        self.unchecked = UncheckedChanges::None;
        self.failed_command = None;
    }

    fn end_command(&mut self, call: CallId, output: &Output) {
        match self.commands.remove(&call) {
            Some((_, Some(CommandRole::Edit))) if !output.is_error => {
                self.change(UncheckedChanges::Code);
            }
            Some((command, Some(CommandRole::Check))) if output.is_failed_command() => {
                self.failed_command = Some(command);
            }
            // A hook has refused the command, or the journal is too old to have its role.
            Some((_, None)) => self.start_check(),
            _ => {}
        }
    }

    /// Removals do not count, since the last one is usually that of a scratch file.
    fn change_files(&mut self, plan: &FilePlan, project: &Path) {
        for change in &plan.changes {
            if change.after.is_some() && change.path.starts_with(project) {
                let is_prose = is_prose(&change.path);
                self.change(if is_prose {
                    UncheckedChanges::Prose
                } else {
                    UncheckedChanges::Code
                });
            }
        }
    }

    fn change(&mut self, kind: UncheckedChanges) {
        self.unchecked = self.unchecked.max(kind);
        self.has_changes = true;
        if kind == UncheckedChanges::Code {
            self.failed_command = None;
        }
    }
}

fn is_prose(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_build_file = name == "CMakeLists.txt" || name.contains("requirements");
    let extension = path.extension().unwrap_or_default();
    !is_build_file && PROSE_EXTENSIONS.iter().any(|prose| extension == *prose)
}
