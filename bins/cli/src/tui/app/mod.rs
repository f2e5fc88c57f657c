//! The UI's state, and its loop.

mod closing;
mod commands;
mod dialog;
mod footer;
mod keys;
mod prompts;
mod reports;
mod sessions;
mod tab;
mod view;

use std::cell::Cell;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::{LocalBoxFuture, select_all};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
pub(super) use tab::Tab;
use tokio::time::{Instant, sleep_until};
use troupe_actors::{Autonomy, Error, Schema, SessionId, SessionOptions};
use troupe_daemon::Client;
use troupe_daemon::protocol::{Fault, Tree};

use self::dialog::Action;
use super::input::{Completion, History, Menu};
use super::pages::{Agents, Reader, show_agents};
use super::terminal::Terminal;
use super::text::Row;
use crate::backend::Backend;

/// Keys are shown at once, and updates no more often than this.
const FRAME: Duration = Duration::from_millis(25);
/// For the spinner, the clocks, and a dialog that waits for typing to pause.
const TICK: Duration = Duration::from_millis(125);

const CLOSED: &str = "The daemon has closed this session. Its journal is whole.";

/// What to do once something that was waited for has come.
type Step<'a> = Box<dyn FnOnce(&mut App<'a>) + 'a>;

pub(super) struct App<'a> {
    backend: &'a Backend,
    /// What the command line asks of every session.
    terms: SessionOptions,
    project: PathBuf,
    tabs: Vec<Tab>,
    current: usize,
    awaited: FuturesUnordered<LocalBoxFuture<'a, Step<'a>>>,
    /// For the first prompt.
    schema: Option<Schema>,
    /// The highest level that the policy has been seen to allow.
    ceiling: Autonomy,

    history: History,
    completion: Completion,
    /// The project's files, and when they were last asked for.
    files: (Vec<String>, Option<Instant>),
    /// A command's. It has the keys while it is open.
    menu: Option<Menu<Action>>,
    /// The call that is open, and the place in it.
    opened: Option<(usize, Reader)>,
    typed_at: Option<Instant>,
    /// Whether the last key asked to quit, and the next may confirm it.
    is_quitting: bool,

    /// Rows for the scrollback, before the conversation's, and how many of those to print anew.
    heading: Option<(Row, usize)>,
    wants_bell: bool,
    /// What only the loop can do, since it takes the terminal.
    errand: Option<Errand>,
}

enum Errand {
    Agents,
    Edit,
    Suspend,
    Quit,
}

impl<'a> App<'a> {
    pub(super) fn new(backend: &'a Backend, mut terms: SessionOptions, tab: Tab) -> Self {
        // A session's own folder may be a worktree, which is gone when the session is.
        let is_elsewhere = tab.status.cwd.starts_with(&backend.home);
        let asked = terms.cwd.as_deref().unwrap_or(".".as_ref()).canonicalize();
        let project = asked.ok().filter(|_| is_elsewhere).unwrap_or(tab.status.cwd.clone());
        (terms.resume, terms.cwd) = (None, Some(project.clone()));
        terms.lift_restrictions = false;
        let mut app = Self {
            backend,
            terms,
            history: History::new(&backend.home, project.clone()),
            project,
            tabs: vec![tab],
            current: 0,
            awaited: FuturesUnordered::new(),
            schema: None,
            ceiling: Autonomy::High,
            completion: Completion::default(),
            files: Default::default(),
            menu: None,
            opened: None,
            typed_at: None,
            is_quitting: false,
            heading: None,
            wants_bell: false,
            errand: None,
        };
        app.greet();
        app.follow_runs();
        app
    }

    /// Until the user quits, or a signal comes.
    pub(super) async fn run(&mut self, terminal: &mut Terminal) -> io::Result<()> {
        let (mut drawn, mut due) = (Instant::now(), Some(Instant::now()));
        loop {
            if due.is_some_and(|due| due <= Instant::now()) && !terminal.has_input() {
                self.draw(terminal)?;
                drawn = Instant::now();
                let tab = &self.tabs[self.current];
                due = (tab.is_busy() || tab.dialog.is_some()).then_some(drawn + TICK);
            }
            tokio::select! {
                biased;
                event = terminal.input() => {
                    let Some(event) = event else { return Ok(()) };
                    self.input(event);
                    due = Some(drawn);
                }
                () = sleep_until(due.unwrap_or(drawn)), if due.is_some() => {}
                () = self.advance() => {
                    due = Some(if self.tab().is_settling() { Instant::now() } else { drawn } + FRAME);
                }
            }
            match self.errand.take() {
                None => {}
                Some(Errand::Quit) => return Ok(()),
                Some(Errand::Agents) => self.visit_agents(terminal).await?,
                Some(Errand::Edit) => self.edit_outside(terminal)?,
                Some(Errand::Suspend) => terminal.suspend()?,
            }
        }
    }

    /// Takes in the next update or answer. Cancelling this loses nothing.
    async fn advance(&mut self) {
        let updates = select_all(self.tabs.iter_mut().map(|tab| Box::pin(tab.next())));
        let step: Step<'a> = tokio::select! {
            Some(step) = self.awaited.next() => step,
            (update, index) = updates.map(|(update, index, _)| (update, index)) => Box::new(move |app| {
                let tab = &mut app.tabs[index];
                let needed_user = tab.needs_user();
                match update {
                    Ok(Some(update)) => tab.catch_up(Some(update), &app.history),
                    ended => {
                        tab.updates = None;
                        tab.conversation.rest();
                        match ended {
                            Err(fault) => tab.conversation.fail(fault),
                            _ if app.backend.is_daemon() => tab.conversation.fail(CLOSED),
                            _ => tab.conversation.fail(Error::Gone),
                        }
                    }
                }
                app.wants_bell |= tab.needs_user() && !needed_user;
            }),
        };
        step(self);
        self.follow_runs();
        self.refresh_statuses();
    }

    /// Has `step` taken once `work` is done. Meanwhile the UI goes on.
    fn then<T: 'a>(
        &mut self,
        work: impl Future<Output = T> + 'a,
        step: impl FnOnce(&mut Self, T) + 'a,
    ) {
        let ready = work.map(|done| Box::new(|app: &mut Self| step(app, done)) as Step<'a>);
        self.awaited.push(ready.boxed_local());
    }

    /// The same for something that the current session is asked, and that may be refused.
    fn request<T: 'a>(
        &mut self,
        work: impl Future<Output = Result<T, Fault>> + 'a,
        step: impl FnOnce(&mut Tab, T) + 'a,
    ) {
        let id = self.tab().session.id().clone();
        self.then(work, move |app, answer| {
            let Some(tab) = app.tab_of(&id) else { return };
            tab.is_status_stale = true;
            match answer {
                Ok(answer) => step(tab, answer),
                Err(error) => tab.conversation.fail(error),
            }
        });
    }

    fn tab(&mut self) -> &mut Tab {
        &mut self.tabs[self.current]
    }

    fn tab_of(&mut self, id: &SessionId) -> Option<&mut Tab> {
        self.place_of(id).map(|index| &mut self.tabs[index])
    }

    fn place_of(&self, id: &SessionId) -> Option<usize> {
        self.tabs.iter().position(|tab| tab.session.id() == id)
    }

    fn refresh_statuses(&mut self) {
        while let Some(tab) =
            self.tabs.iter_mut().find(|it| it.is_status_stale && !it.is_status_asked)
        {
            (tab.is_status_stale, tab.is_status_asked) = (false, true);
            let (id, status) = (tab.session.id().clone(), tab.session.status());
            self.then(status, move |app, status| {
                let Some(tab) = app.tab_of(&id) else { return };
                tab.is_status_asked = false;
                status.into_iter().for_each(|status| tab.status = status);
            });
        }
    }

    /// The sessions are looked after meanwhile, so that their queues move on.
    async fn visit_agents(&mut self, terminal: &mut Terminal) -> io::Result<()> {
        let client = &self.backend.client;
        let agents = Everyone(client, Cell::new(false));
        let mut page = std::pin::pin!(show_agents(terminal, &agents, client));
        loop {
            agents.1.set(self.tabs.iter().any(Tab::needs_user));
            tokio::select! {
                biased;
                left = &mut page => return left,
                () = self.advance() => {}
            }
        }
    }
}

/// The host's agents, and whether any of them waits for the user.
struct Everyone<'a>(&'a Client, Cell<bool>);

impl Agents for Everyone<'_> {
    async fn inspect(&self) -> Result<Tree, Fault> {
        self.0.inspect().await
    }

    fn remark(&self) -> String {
        if self.1.get() { "one needs you".into() } else { String::new() }
    }
}
