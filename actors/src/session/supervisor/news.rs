//! What the model is told of its surroundings: all of it when a run begins, and then what changes.
//! No request waits for news, but for a moment at the start.

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use troupe_core::{Event, Note, TOOL_SEARCH, ToolMode, Topic, rules};
use troupe_tools::GitStatus;
use troupe_tools::briefing;
use troupe_tools::delegate::TASK;

use super::{Handled, InternalMsg, Supervision};
use crate::base::actor::send_to;

/// Between two looks at git, beside a multiple of the time that the last one took.
const GIT_REST: Duration = Duration::from_secs(1);
const GIT_REST_FACTOR: u32 = 10;

#[derive(Default)]
pub(super) struct News {
    /// The look at git that is under way.
    asking: Option<(Instant, GitMoment, AbortOnDropHandle<()>)>,
    /// What git said last, and when it may be asked again.
    git: Option<(GitStatus, Instant)>,
    secret_scan: Option<AbortOnDropHandle<()>>,
    warned: HashSet<String>,
}

#[derive(Clone, Copy)]
pub(super) enum GitMoment {
    Start,
    /// While the model is answering, which is time that nobody misses.
    Request,
}

impl News {
    pub(super) fn rest(&mut self) {
        self.asking = None;
        self.secret_scan = None;
    }
}

impl Supervision {
    /// What siblings have in common comes first, so that they can share it in the cache.
    pub(super) fn brief(&mut self, git: Option<Note>) -> Handled {
        let scan = self.workspace.early_secret_scan();
        self.news.secret_scan = scan.map(|scan| AbortOnDropHandle::new(tokio::spawn(scan)));
        let resolved_model = self.settings.resolved_model.clone();
        let (skills, loader) = self
            .workspace
            .skills
            .note(&resolved_model.toolbox)
            .filter(|_| self.can_search())
            .unzip();
        let state = self.log.state();
        if let Some(tool) = loader.filter(|it| {
            resolved_model.setup.tool_mode != ToolMode::Script
                && state.found_tool(&it.name).is_none()
        }) {
            self.record(Event::ToolsFound { tools: vec![tool] })?;
        }
        let notes = [
            (self.position.depth > 0).then(briefing::role),
            briefing::instructions(&self.workspace),
            self.position.types.note().filter(|_| resolved_model.toolbox.access(TASK).is_some()),
            skills,
            self.servers_note(),
            Some(self.environment()),
            git,
            rules::answer_form(self.log.state()),
        ];
        notes.into_iter().try_for_each(|note| self.record_news(note))
    }

    pub(super) fn environment(&self) -> Note {
        briefing::environment(&self.workspace, self.services.clock.now(), self.is_watched())
    }

    /// Records a background note, unless the model knows as much already.
    pub(super) fn record_news(&mut self, note: Option<Note>) -> Handled {
        match note.filter(|note| !self.log.state().knows(note)) {
            Some(note) => self.record(Event::Note(note)),
            None => Ok(()),
        }
    }

    pub(super) fn ask_git(&mut self, moment: GitMoment) {
        let is_due = self.news.asking.is_none()
            && self.news.git.as_ref().is_some_and(|(_, due)| *due <= Instant::now());
        if is_due || matches!(moment, GitMoment::Start) {
            let (myself, workspace) = (self.myself.clone(), self.workspace.clone());
            let task = tokio::spawn(async move {
                send_to(
                    &myself,
                    InternalMsg::GitAnswered(GitStatus::read(&workspace).await).into(),
                );
            });
            self.news.asking = Some((Instant::now(), moment, AbortOnDropHandle::new(task)));
        }
    }

    pub(super) fn git_answered(&mut self, status: Option<GitStatus>) -> Handled {
        let Some((asked, moment, _)) = self.news.asking.take() else { return Ok(()) };
        let Some(status) = status else { return self.briefed(None) };
        let before = self.news.git.take().map(|(status, _)| status);
        let note = match (self.log.state().background.contains_key(&Topic::Git), moment) {
            (false, _) => status.first_note(),
            (true, GitMoment::Start) => {
                status.change_note(before.as_ref(), "At the start of this run")
            }
            (true, GitMoment::Request) => {
                status.change_note(before.as_ref(), "Before your latest reply")
            }
        };
        self.news.git =
            Some((status, Instant::now() + GIT_REST + asked.elapsed() * GIT_REST_FACTOR));
        self.briefed(Some(note))
    }

    /// Tells the model of servers that have come up or changed their tools.
    pub(super) fn tell_of_servers(&mut self) -> Handled {
        self.warn_of_servers()?;
        self.record_news(self.servers_note())
    }

    fn servers_note(&self) -> Option<Note> {
        let told = self.log.state().background.get(&Topic::Servers);
        briefing::servers(
            &self.settings.resolved_model.toolbox,
            &self.workspace,
            told.map(String::as_str),
        )
        .filter(|_| self.can_search())
    }

    /// A stored prefix is kept, even one whose declared tools give no way to reach more.
    fn can_search(&self) -> bool {
        let setup = &self.settings.resolved_model.setup;
        setup.tool_mode != ToolMode::Direct || setup.tool(TOOL_SEARCH).is_some()
    }

    /// Tells the user, once, of each server and each tool that is left out.
    pub(super) fn warn_of_servers(&mut self) -> Handled {
        let servers = if self.position.depth == 0 {
            self.workspace.servers.clone()
        } else {
            Default::default()
        };
        for server in servers.iter() {
            let (name, listing) = (server.name(), server.listing());
            let problems = match listing {
                Some(Ok(offer)) => Vec::from_iter(
                    offer
                        .dropped
                        .iter()
                        .map(|it| format!("a tool of the MCP server {name} is left out: {it}")),
                ),
                Some(Err(why)) => vec![format!("the MCP server {name} is left out: {why}")],
                None => continue,
            };
            for message in problems {
                if self.news.warned.insert(message.clone()) {
                    self.record(Event::Warning { message })?;
                }
            }
        }
        Ok(())
    }
}
