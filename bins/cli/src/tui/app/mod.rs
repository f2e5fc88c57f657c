//! The terminal UI's event loop. [`App`] composes the parts, and routes keys and replies to them.
//!
//! The loop never waits for a session: a request is sent at once, and its reply is a later event.

mod call_viewer;
mod closing;
mod commands;
mod footer;
mod menus;
mod project;
mod prompt_input;
mod requests;
mod screen;
mod tab;
mod tabs;

use std::io;
use std::path::Path;
use std::time::Duration;

use crossterm::event::Event;
use crossterm::event::KeyCode::{BackTab, Char, Esc};
use tokio::time::{Instant, sleep_until};
use troupe_actors::journal::{Restore, Rewound, Summary};
use troupe_actors::{Decision, KnownModel, Schema, SessionId, SessionOptions, Status};
use troupe_daemon::Client;
use troupe_daemon::client::Session;
use troupe_daemon::protocol::{Fault, FaultKind, PastPrompt};

use self::call_viewer::CallViewer;
use self::commands::{Command, ParsedLine};
use self::menus::Action;
use self::project::Project;
use self::prompt_input::{PromptInput, Submission};
use self::requests::Requests;
use self::screen::{ROWS_AT_OPENING, ROWS_AT_SWITCHING, Screen};
pub(super) use self::tab::Tab;
use self::tabs::Tabs;
use super::input::Key::{self, Ctrl, Plain};
use super::input::{History, Menu, edit_in_external_editor};
use super::pages::{AgentSource, show_agents};
use super::terminal::Terminal;
use super::text::row;
use super::text::theme::{FAINT, WARN};

/// The shortest time between two frames that show a session's updates. Keys are shown at once.
const FRAME_INTERVAL: Duration = Duration::from_millis(25);
/// How often to redraw for the spinner, the clocks, and a dialog that waits for typing to pause.
const TICK_INTERVAL: Duration = Duration::from_millis(125);

pub(super) struct App {
    project: Project,
    tabs: Tabs,
    input: PromptInput,
    screen: Screen,
    /// The requests whose replies open a menu or a tab. Each tab tracks its other requests.
    requests: Requests<AppReply>,
    /// A command's menu, which takes all keys while it is open.
    menu: Option<Menu<Action>>,
    call_viewer: Option<CallViewer>,
    /// Whether the last key asked to quit, so that the next key may confirm.
    is_confirming_quit: bool,
    loop_request: Option<LoopRequest>,
}

/// Work that only the event loop can do, because the work needs the terminal.
enum LoopRequest {
    ShowAgents,
    EditExternally,
    Suspend,
    Quit,
}

/// The reply to a request that opens a menu or a tab.
enum AppReply {
    Opened { tab: Result<Tab, Fault>, first_prompt: String },
    Rewound { id: SessionId, number: usize, result: RewindResult, tab: Result<Tab, Fault> },
    Models(Result<Vec<KnownModel>, Fault>),
    Jobs(Result<Status, Fault>),
    StoredSessions(Result<Vec<Summary>, Fault>),
    PastPrompts(Result<Vec<PastPrompt>, Fault>),
}

type RewindResult = Result<Rewound, Fault>;

/// Where the UI's sessions run.
pub(crate) struct Connection<'a> {
    pub(crate) client: &'a Client,
    /// Troupe's home folder.
    pub(crate) home: &'a Path,
    pub(crate) is_daemon: bool,
}

impl App {
    /// `options` are what the command line asks of every session.
    pub(super) fn new(connection: &Connection<'_>, options: SessionOptions, tab: Tab) -> Self {
        let project = Project::new(connection, options, &tab.status().cwd);
        let history = History::new(connection.home, project.folder().into());
        let mut app = Self {
            tabs: Tabs::new(tab),
            input: PromptInput::new(history),
            screen: Screen::new(project.folder()),
            project,
            requests: Requests::default(),
            menu: None,
            call_viewer: None,
            is_confirming_quit: false,
            loop_request: None,
        };
        app.sync_tabs();
        app
    }

    /// Sends `prompt` unless it is blank. `schema` is for the first run, whenever that starts.
    pub(super) fn start(&mut self, prompt: String, schema: Option<Schema>) {
        let tab = self.tabs.current_mut();
        tab.set_output_schema(schema);
        if !prompt.trim().is_empty() {
            tab.send(prompt);
        }
    }

    /// Runs until the user quits or a signal arrives.
    pub(super) async fn run(&mut self, terminal: &mut Terminal) -> io::Result<()> {
        let mut last_frame = Instant::now();
        let mut next_frame = Some(last_frame);
        loop {
            if next_frame.is_some_and(|due| due <= Instant::now()) && !terminal.has_input() {
                self.draw(terminal)?;
                last_frame = Instant::now();
                let tab = self.tabs.current();
                let needs_ticks = tab.is_busy() || tab.has_dialog();
                next_frame = needs_ticks.then_some(last_frame + TICK_INTERVAL);
            }

            tokio::select! {
                biased;
                event = terminal.next_event() => {
                    let Some(event) = event else { return Ok(()) };
                    self.handle_input(event);
                    next_frame = Some(last_frame);
                }
                () = sleep_until(next_frame.unwrap_or(last_frame)), if next_frame.is_some() => {}
                () = self.handle_next_event() => {
                    // Give a run's records and its reply time to agree before the next frame.
                    let is_syncing = self.tabs.current().is_out_of_sync();
                    let start = if is_syncing { Instant::now() } else { last_frame };
                    next_frame = Some(start + FRAME_INTERVAL);
                }
            }

            match self.loop_request.take() {
                None => {}
                Some(LoopRequest::Quit) => return Ok(()),
                Some(LoopRequest::ShowAgents) => self.show_agents(terminal).await?,
                Some(LoopRequest::EditExternally) => self.edit_externally(terminal)?,
                Some(LoopRequest::Suspend) => terminal.suspend()?,
            }
        }
    }

    /// Stops or releases every session, and prints how to resume each.
    pub(super) async fn close(self, terminal: &mut Terminal) {
        let Self { project, tabs, input, screen, requests, .. } = self;
        drop(requests);
        closing::close(tabs, &project, input.history(), screen, terminal).await;
    }

    // Replies and updates.

    /// Waits for one update or reply, and handles it. This is cancel-safe.
    async fn handle_next_event(&mut self) {
        tokio::select! {
            reply = self.requests.next() => self.handle_reply(reply),
            (index, event) = self.tabs.next_event() => {
                let tab = self.tabs.get_mut(index);
                let needed_user = tab.needs_user();
                let skill_count = tab.skills().len();
                tab.handle_event(event, &mut self.project, self.input.history());
                if tab.needs_user() && !needed_user {
                    self.screen.request_bell();
                }
                if tab.skills().len() != skill_count {
                    self.input.update_completion(self.tabs.current());
                }
            }
            () = self.input.receive_file_list() => self.input.update_completion(self.tabs.current()),
        }
        self.sync_tabs();
    }

    fn sync_tabs(&mut self) {
        let has_any_stopped = self.tabs.sync();
        if has_any_stopped {
            self.screen.request_bell();
        }
    }

    fn handle_reply(&mut self, reply: AppReply) {
        let tab = self.tabs.current_mut();
        match reply {
            AppReply::Opened { tab: Ok(opened), first_prompt } => {
                let index = self.tabs.add(opened);
                self.show_tab(index, ROWS_AT_OPENING);
                self.start(first_prompt, None);
            }
            AppReply::Opened { tab: Err(fault), first_prompt } => {
                tab.show_error(fault);
                tab.return_to_editor([first_prompt]);
            }
            AppReply::Rewound { id, number, result, tab } => {
                self.finish_rewind(&id, number, result, tab)
            }
            AppReply::Models(Ok(models)) => {
                self.menu = Some(menus::models(models, &tab.status().model))
            }
            AppReply::Jobs(Ok(status)) if !status.jobs.is_empty() => {
                self.menu = Some(menus::jobs(status.jobs))
            }
            AppReply::Jobs(_) => tab.show_notice(FAINT, "… no job is running"),
            AppReply::StoredSessions(stored) => {
                self.menu = Some(menus::sessions(&self.tabs.listing(), &stored.unwrap_or_default()))
            }
            AppReply::PastPrompts(Ok(prompts)) if prompts.is_empty() => {
                tab.show_error("There is no prompt to go back to.")
            }
            AppReply::PastPrompts(Ok(prompts)) => self.menu = Some(menus::past_prompts(&prompts)),
            AppReply::Models(Err(fault)) | AppReply::PastPrompts(Err(fault)) => {
                tab.show_error(fault)
            }
        }
    }

    // Keys.

    fn handle_input(&mut self, event: Event) {
        match event {
            Event::Key(key) => self.handle_key(key.into()),
            Event::Paste(text) if self.call_viewer.is_none() => self.handle_paste(&text),
            _ => {}
        }
    }

    fn handle_paste(&mut self, text: &str) {
        let pasted = match self.focused_menu() {
            Some(menu) if menu.accepts_text() => menu.paste(text),
            _ => self.tabs.current_mut().editor_mut().paste(text),
        };
        if let Err(error) = pasted {
            self.tabs.current_mut().show_error(error);
        }
        self.input.close_completion();
    }

    /// The first of these that has a use for `key` takes it: the call viewer, a command's menu, a
    /// global shortcut, a dialog, the prompt.
    fn handle_key(&mut self, key: Key) {
        let was_confirming_quit = std::mem::take(&mut self.is_confirming_quit);

        if key == Ctrl(Char('z')) {
            self.loop_request = Some(LoopRequest::Suspend);
        } else if let Some(viewer) = self.call_viewer.take() {
            let call_count = self.tabs.current().conversation().calls().len();
            self.call_viewer = viewer.handle_key(key, call_count);
        } else if let Some(menu) = &mut self.menu {
            if let Some(action) = menu.handle_key(key) {
                self.menu = None;
                self.perform(action);
            } else if key.is_cancel() {
                self.menu = None;
            }
        } else if !self.handle_shortcut(key, was_confirming_quit) {
            if let Some(dialog) = self.focused_menu() {
                if let Some(action) = dialog.handle_key(key) {
                    self.perform(action);
                }
            } else if let Some(submission) = self.input.handle_key(key, self.tabs.current_mut()) {
                self.submit(submission);
                self.input.update_completion(self.tabs.current());
            }
        }
    }

    /// Returns whether `key` was a shortcut.
    fn handle_shortcut(&mut self, key: Key, was_confirming_quit: bool) -> bool {
        let is_any_busy = self.tabs.iter().any(Tab::is_busy);
        let tab = self.tabs.current_mut();
        match key {
            Plain(Esc) if self.input.is_completing() => self.input.close_completion(),
            Ctrl(Char('c')) if !tab.editor().is_empty() => self.input.clear(tab.editor_mut()),
            _ if key.is_cancel() && tab.is_busy() => tab.session().interrupt(),
            _ if key.is_cancel() && tab.has_dialog() => tab.close_dialog(),
            Ctrl(Char('c' | 'd')) if tab.editor().is_empty() => {
                let needs_confirmation = is_any_busy || key == Ctrl(Char('c'));
                if needs_confirmation && !was_confirming_quit {
                    self.is_confirming_quit = true;
                } else {
                    self.loop_request = Some(LoopRequest::Quit);
                }
            }
            Plain(BackTab) => tab.cycle_autonomy(self.project.autonomy_ceiling()),
            Ctrl(Char('o')) => {
                self.call_viewer = CallViewer::at_last(tab.conversation().calls().len())
            }
            Ctrl(Char('g')) => self.loop_request = Some(LoopRequest::EditExternally),
            Ctrl(Char('t')) => self.switch_to(self.tabs.next_index()),
            _ => return false,
        }
        true
    }

    /// The command's menu, or else the session's dialog if that has the focus.
    fn focused_menu(&mut self) -> Option<&mut Menu<Action>> {
        if self.menu.is_some() {
            return self.menu.as_mut();
        }
        if !self.input.has_typing_paused() {
            return None;
        }
        self.tabs.current_mut().dialog_menu_unless_drafting()
    }

    // Prompts, commands and choices.

    fn submit(&mut self, Submission { text, after_this_run }: Submission) {
        if let Some(action) = self.tabs.current().typed_dialog_answer(&text) {
            return self.perform(action);
        }
        if text.is_empty() {
            return self.tabs.current_mut().resume_unfinished_run();
        }
        if self.run_if_command(&text) {
            return;
        }

        let tab = self.tabs.current_mut();
        if after_this_run {
            tab.enqueue(text, &self.project);
        } else {
            tab.send(text);
        }
    }

    /// Returns whether `line` was meant as a command, even one that does not exist.
    fn run_if_command(&mut self, line: &str) -> bool {
        let tab = self.tabs.current_mut();
        match commands::parse(line, tab.skills()) {
            ParsedLine::Prompt => return false,
            ParsedLine::Command(command, argument) => self.run_command(command, argument),
            ParsedLine::UnknownCommand(message) => {
                tab.show_error(message);
                tab.return_to_editor([line.into()]);
            }
        }
        true
    }

    fn run_command(&mut self, command: Command, argument: &str) {
        let tab = self.tabs.current_mut();
        match command {
            Command::New => {
                let session = self.project.open_new(tab.autonomy(), tab.requested_model());
                self.open_tab(session, argument.into());
            }
            Command::Sessions if argument.is_empty() => {
                self.requests.track(self.project.list_sessions(), AppReply::StoredSessions)
            }
            Command::Sessions => self.open_stored_session(argument),
            Command::Model if argument.is_empty() => {
                self.requests.track(self.project.list_models(), AppReply::Models)
            }
            Command::Model => tab.set_model(argument.into()),
            Command::Compact => tab.compact(),
            Command::Rewind => {
                if tab.require_idle() {
                    self.requests.track(tab.session().prompts(), AppReply::PastPrompts);
                }
            }
            Command::Fork => {
                if tab.require_idle() {
                    let copy = tab.session().fork();
                    self.open_tab(copy, String::new());
                }
            }
            Command::Jobs => self.requests.track(tab.session().status(), AppReply::Jobs),
            Command::Agents => self.loop_request = Some(LoopRequest::ShowAgents),
            Command::Cost => tab.show_report(tab.session().status(), commands::cost_rows),
            Command::Context => tab.show_report(tab.session().status(), commands::context_rows),
            Command::Mcp => tab.show_report(self.project.check_mcp_servers(), commands::mcp_rows),
            Command::Help => tab.show_rows(commands::help_rows(tab.skills())),
            Command::Quit => self.loop_request = Some(LoopRequest::Quit),
        }
    }

    /// Carries out what the user chose in a menu or a dialog.
    fn perform(&mut self, action: Action) {
        let tab = self.tabs.current_mut();
        match action {
            Action::AnswerApproval { seq, decision } => tab.answer_approval(seq, decision),
            Action::AnswerQuestion { seq, answer } => tab.answer_question(seq, answer),
            Action::AnswerInWords { approval, text } => self.answer_in_words(approval, text),
            Action::ApprovePlan(autonomy) => tab.approve_plan(autonomy),
            Action::Dismiss => tab.close_plan_dialog(),
            Action::OpenSession(id) => self.open_stored_session(id.as_str()),
            Action::SetModel(name) => tab.set_model(name),
            Action::ChooseRewindPoint(number) => self.menu = Some(menus::rewind_files(number)),
            Action::Rewind { number, restore } => self.start_rewind(number, restore),
            Action::StopJob(job) => tab.stop_job(job),
        }
    }

    /// Handles text that was typed into a dialog. A prompt for the model also denies the approval.
    fn answer_in_words(&mut self, approval: Option<u64>, text: String) {
        let tab = self.tabs.current_mut();
        tab.clear_dialog_text();
        if let Some(action) = tab.typed_dialog_answer(&text) {
            return self.perform(action);
        }
        if self.run_if_command(&text) {
            return;
        }

        self.input.remember(&text);
        let tab = self.tabs.current_mut();
        tab.send(text);
        if let Some(seq) = approval {
            tab.answer_approval(seq, Decision::Deny);
        }
    }

    // Opening, switching and rewinding tabs.

    fn open_tab(
        &mut self,
        session: impl Future<Output = Result<Session, Fault>> + 'static,
        first_prompt: String,
    ) {
        self.requests.track(Tab::open(session), |tab| AppReply::Opened { tab, first_prompt });
    }

    fn open_stored_session(&mut self, id_prefix: &str) {
        if let Some(index) = self.tabs.find_by_prefix(id_prefix) {
            return self.switch_to(index);
        }
        let session = self.project.open_stored(id_prefix, self.tabs.current().autonomy());
        self.open_tab(session, String::new());
    }

    fn switch_to(&mut self, index: usize) {
        if index != self.tabs.current_index() {
            self.show_tab(index, ROWS_AT_SWITCHING);
        }
    }

    /// Makes a tab the current one, and prints about `rows` of its conversation again.
    fn show_tab(&mut self, index: usize, rows: usize) {
        self.tabs.select(index);
        self.menu = None;
        self.call_viewer = None;
        self.input.reset_completion();
        self.screen.announce_session(self.tabs.current(), rows);
    }

    fn start_rewind(&mut self, number: usize, restore: Restore) {
        let tab = self.tabs.current_mut();
        if !tab.require_idle() {
            return;
        }
        let id = tab.id().clone();
        self.requests.track(tab.rewind(number, restore), move |(result, tab)| AppReply::Rewound {
            id,
            number,
            result,
            tab,
        });
    }

    fn finish_rewind(
        &mut self,
        id: &SessionId,
        number: usize,
        result: RewindResult,
        reopened: Result<Tab, Fault>,
    ) {
        let Some(index) = self.tabs.find(id) else { return };
        match reopened {
            Ok(reopened) => self.tabs.get_mut(index).replace_with(reopened),
            Err(fault) => return self.tabs.get_mut(index).show_error(fault),
        }
        self.show_tab(index, ROWS_AT_SWITCHING);

        let tab = self.tabs.current_mut();
        match result {
            Ok(rewound) => tab.show_rewound(number, rewound),
            Err(Fault { data: FaultKind::Conflicts { paths }, .. }) => {
                self.menu = Some(menus::rewind_conflicts(number, &paths, &tab.status().cwd))
            }
            Err(fault) => tab.show_error(fault),
        }
    }

    // The terminal.

    fn draw(&mut self, terminal: &mut Terminal) -> io::Result<()> {
        self.screen.ring_bell_if_requested(terminal)?;
        if let Some(viewer) = &mut self.call_viewer {
            return viewer.draw(self.tabs.current(), terminal);
        }

        self.tabs.current_mut().update_dialog();
        let width = terminal.width();
        let height = terminal.height();
        let controls = match self.focused_menu() {
            Some(menu) => menu.render(width, height),
            None => self.tabs.current_mut().render_editor(width, height),
        };
        let footer = if self.input.is_completing() {
            self.input.render_completion(width)
        } else if self.is_confirming_quit {
            vec![row(WARN, footer::quit_warning(&self.tabs, self.project.is_daemon()))]
        } else {
            footer::status_rows(&self.tabs, width)
        };
        self.screen.draw(self.tabs.current_mut(), controls, footer, terminal)
    }

    /// Shows the agents page. The sessions' events are still handled, so that their queues move.
    async fn show_agents(&mut self, terminal: &mut Terminal) -> io::Result<()> {
        let source = AgentSource::for_host(self.project.client().clone());
        let mut page = std::pin::pin!(show_agents(terminal, &source));
        loop {
            let needs_user = self.tabs.iter().any(Tab::needs_user);
            source.set_remark(if needs_user { "one needs you" } else { "" });
            tokio::select! {
                biased;
                result = &mut page => return result,
                () = self.handle_next_event() => {}
            }
        }
    }

    fn edit_externally(&mut self, terminal: &mut Terminal) -> io::Result<()> {
        let tab = self.tabs.current_mut();
        let draft = tab.editor().text();
        match terminal.release_during(|| edit_in_external_editor(&draft))? {
            Ok(text) => tab.editor_mut().set_text(&text),
            Err(error) => tab.show_error(format_args!("The draft is unchanged: {error}")),
        }
        self.input.close_completion();
        Ok(())
    }
}
