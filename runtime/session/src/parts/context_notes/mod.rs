//! What the model is told of its surroundings: everything when a run begins, and then what changes.
//! No request waits for these notes, except for a moment at the start of a run.

use std::collections::HashSet;
use std::time::Duration;

use troupe_core::{Event, Note, NoteKind, TOOL_SEARCH, ToolMode, rules};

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
    /// The uptime at which the running `git status` started.
    git_started: Option<Duration>,
    /// The uptime from which git may be run again.
    git_due: Option<Duration>,
    server_warnings: HashSet<String>,
}

impl ContextNotes {
    /// The notes that sibling sessions have in common come first, so that they share the cache.
    pub(crate) fn record_opening_notes(
        &self,
        instructions: Option<Note>,
        project: Option<Note>,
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
            project,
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
        let is_pause_over = self.git_due.is_some_and(|due| due <= now);
        if trigger == GitStatusTrigger::RunStart || (is_pause_over && self.git_started.is_none()) {
            self.git_started = Some(now);
            let is_first = !context.state().background_notes.contains_key(&NoteKind::Git);
            context.emit(TaskEffect::ReadGitStatus { is_first });
        }
    }

    /// Starts the pause before the next `git status`. Gives whether this one was still awaited.
    pub(crate) fn finish_git_status(&mut self, context: &Context) -> bool {
        let Some(started) = self.git_started.take() else { return false };
        let now = context.now.uptime;
        self.git_due = Some(now + GIT_PAUSE + now.saturating_sub(started) * GIT_PAUSE_FACTOR);
        true
    }

    /// Tells the model of MCP servers that have come up or changed their tools.
    pub(crate) fn record_server_changes(&mut self, context: &mut Context) {
        self.record_server_warnings(context);
        if let Some(note) = servers_note(context) {
            context.record_note_if_new(note);
        }
    }

    pub(crate) fn end_run(&mut self, context: &mut Context) {
        self.git_started = None;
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

    #[test]
    fn a_slow_git_is_run_less_often() {
        let mut fixture = Fixture::new();
        let mut notes = ContextNotes::default();
        notes.refresh_git_status(GitStatusTrigger::RunStart, &mut fixture.context());
        fixture.advance(Duration::from_secs(2));
        notes.finish_git_status(&fixture.context());

        fixture.advance(Duration::from_secs(20));
        notes.refresh_git_status(GitStatusTrigger::Request, &mut fixture.context());
        assert_eq!(notes.git_started, None);

        fixture.advance(Duration::from_secs(1));
        notes.refresh_git_status(GitStatusTrigger::Request, &mut fixture.context());
        assert!(notes.git_started.is_some());
    }

    #[test]
    fn a_second_run_repeats_no_opening_note() {
        let mut fixture = Fixture::new();
        let notes = ContextNotes::default();
        let instructions = Note::new(NoteKind::Instructions, "Be brief.");

        notes.record_opening_notes(Some(instructions.clone()), None, None, &mut fixture.context());
        notes.record_opening_notes(Some(instructions.clone()), None, None, &mut fixture.context());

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
