//! What the model is told of its surroundings: everything when a run begins, and then what changes.
//! No request waits for these notes, except for a moment at the start of a run.

mod git_status;

use std::collections::HashSet;
use std::time::Duration;

use troupe_core::{Event, Note, NoteKind, TOOL_SEARCH, ToolMode, rules};

use self::git_status::GitStatus;
use crate::TaskEffect;
use crate::context::Context;

/// The pause between two runs of `git status` is this, plus a multiple of the last one's duration.
const GIT_PAUSE: Duration = Duration::from_secs(1);
const GIT_PAUSE_FACTOR: u32 = 10;

/// Why `git status` is run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum GitStatusTrigger {
    RunStart,
    /// The model is answering, so the time costs nothing.
    Request,
}

#[derive(Default)]
pub(crate) struct ContextNotes {
    /// The `git status` that is running, with the uptime at its start.
    running_git: Option<(GitStatusTrigger, Duration)>,
    /// The last status, with the uptime from which git may be run again.
    last_git: Option<(GitStatus, Duration)>,
    server_warnings: HashSet<String>,
}

impl ContextNotes {
    /// The notes that sibling sessions have in common come first, so that they share the cache.
    pub(crate) fn record_opening_notes(
        &self,
        instructions: Option<Note>,
        git_note: Option<Note>,
        context: &mut Context,
    ) {
        context.emit(TaskEffect::ScanForSecrets);

        let skills = context.model().skills_note().filter(|_| can_search_tools(context));
        let (skills_note, skill_tool) = skills.unzip();
        if let Some(tool) = skill_tool
            && context.model().setup().tool_mode != ToolMode::Script
            && context.state().found_tool(&tool.name).is_none()
        {
            context.record(Event::ToolsFound { tools: vec![tool] });
        }

        let is_sub_agent = context.settings().depth > 0;
        let notes = [
            is_sub_agent.then(|| Note::new(NoteKind::Role, include_str!("sub_agent.md").trim())),
            instructions,
            context.model().agent_types_note(),
            skills_note,
            servers_note(context),
            Some(context.environment.environment_note(context.now.timestamp)),
            git_note,
            rules::answer_format_note(context.state()),
        ];
        for note in notes.into_iter().flatten() {
            context.record_note_if_new(note);
        }
    }

    /// Runs `git status` at the start of a run, and later whenever its pause is over.
    pub(crate) fn refresh_git_status(&mut self, trigger: GitStatusTrigger, context: &mut Context) {
        let now = context.now.uptime;
        let is_pause_over = self.last_git.as_ref().is_some_and(|(_, due)| *due <= now);
        if trigger == GitStatusTrigger::RunStart || (is_pause_over && self.running_git.is_none()) {
            self.running_git = Some((trigger, now));
            context.emit(TaskEffect::ReadGitStatus);
        }
    }

    pub(crate) fn awaits_git_status(&self) -> bool {
        self.running_git.is_some()
    }

    /// Takes git's output, and gives the note on it.
    pub(crate) fn take_git_status(
        &mut self,
        output: Option<String>,
        context: &Context,
    ) -> Option<Note> {
        let (trigger, started) = self.running_git.take()?;
        let status = GitStatus(output?);
        let previous = self.last_git.as_ref().map(|(status, _)| status);
        let note = match trigger {
            _ if !context.state().background_notes.contains_key(&NoteKind::Git) => {
                status.first_note()
            }
            GitStatusTrigger::RunStart => status.change_note(previous, "At the start of this run"),
            GitStatusTrigger::Request => status.change_note(previous, "Before your latest reply"),
        };

        let now = context.now.uptime;
        let pause = GIT_PAUSE + now.saturating_sub(started) * GIT_PAUSE_FACTOR;
        self.last_git = Some((status, now + pause));
        Some(note)
    }

    /// Tells the model of MCP servers that have come up or changed their tools.
    pub(crate) fn record_server_changes(&mut self, context: &mut Context) {
        self.record_server_warnings(context);
        if let Some(note) = servers_note(context) {
            context.record_note_if_new(note);
        }
    }

    pub(crate) fn end_run(&mut self, context: &mut Context) {
        self.running_git = None;
        self.record_server_warnings(context);
    }

    /// The user is told once of each problem, and only by the top session.
    fn record_server_warnings(&mut self, context: &mut Context) {
        if context.settings().depth > 0 {
            return;
        }
        for message in context.environment.server_warnings() {
            if self.server_warnings.insert(message.clone()) {
                context.warn(message);
            }
        }
    }
}

fn servers_note(context: &Context) -> Option<Note> {
    if !can_search_tools(context) {
        return None;
    }
    let previous = context.state().background_notes.get(&NoteKind::Servers);
    context.model().servers_note(previous.map(String::as_str))
}

/// A stored setup is kept as it is, even if its declared tools give no way to reach more.
fn can_search_tools(context: &Context) -> bool {
    let setup = context.model().setup();
    setup.tool_mode != ToolMode::Direct || setup.tool(TOOL_SEARCH).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Fixture;

    fn read_git(notes: &mut ContextNotes, fixture: &mut Fixture, output: &str) -> String {
        let context = &mut fixture.context();
        notes.refresh_git_status(GitStatusTrigger::RunStart, context);
        let note = notes.take_git_status(Some(output.into()), context).unwrap();
        context.record_note_if_new(note.clone());
        note.text
    }

    #[test]
    fn a_later_git_note_has_only_what_changed() {
        let mut fixture = Fixture::new();
        let mut notes = ContextNotes::default();

        let first = read_git(&mut notes, &mut fixture, "## main\n M a\n M b\n");
        let second = read_git(&mut notes, &mut fixture, "## main\n M b\n?? c\n");

        assert_eq!(first, "Git status at the start: branch main\n M a\n M b");
        assert_eq!(
            second,
            "Git status has changed. At the start of this run: branch main, 2 changed files\n\
             ?? c\nclean again: a"
        );
    }

    #[test]
    fn a_slow_git_is_run_less_often() {
        let mut fixture = Fixture::new();
        let mut notes = ContextNotes::default();
        notes.refresh_git_status(GitStatusTrigger::RunStart, &mut fixture.context());
        fixture.advance(Duration::from_secs(2));
        notes.take_git_status(Some("## main\n".into()), &fixture.context());

        fixture.advance(Duration::from_secs(20));
        notes.refresh_git_status(GitStatusTrigger::Request, &mut fixture.context());
        assert!(!notes.awaits_git_status());

        fixture.advance(Duration::from_secs(1));
        notes.refresh_git_status(GitStatusTrigger::Request, &mut fixture.context());
        assert!(notes.awaits_git_status());
    }

    #[test]
    fn a_second_run_repeats_no_opening_note() {
        let mut fixture = Fixture::new();
        let notes = ContextNotes::default();
        let instructions = Note::new(NoteKind::Instructions, "Be brief.");

        notes.record_opening_notes(Some(instructions.clone()), None, &mut fixture.context());
        notes.record_opening_notes(Some(instructions.clone()), None, &mut fixture.context());

        let environment = Note::new(NoteKind::Environment, "environment");
        assert_eq!(fixture.events(), [&Event::Note(instructions), &Event::Note(environment)]);
    }

    #[test]
    fn the_user_is_warned_once_of_a_server_that_is_left_out() {
        let mut fixture = Fixture::new();
        fixture.environment.server_warnings.push("db is left out".into());
        let mut notes = ContextNotes::default();

        notes.record_server_changes(&mut fixture.context());
        notes.end_run(&mut fixture.context());

        assert_eq!(fixture.events(), [&Event::Warning { message: "db is left out".into() }]);
    }
}
