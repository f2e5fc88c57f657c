//! The agents page: the supervision tree, in which any agent can be opened, steered or stopped.

use std::cell::RefCell;
use std::io;
use std::time::Duration;

use crossterm::event::Event;
use crossterm::event::KeyCode::{
    Char, Down, End, Enter, Esc, Home, Left, PageDown, PageUp, Right, Up,
};
use futures_util::StreamExt;
use futures_util::future::OptionFuture;
use futures_util::stream::{FuturesUnordered, unfold};
use troupe_actors::{Activity, AgentNode};
use troupe_daemon::Client;
use troupe_daemon::client::Fleet;
use troupe_daemon::protocol::{DaemonInspect, DaemonTree, Fault, FaultKind, FleetCancel};

use super::agent_tree::{AgentTree, agent_name};
use super::agent_viewer::AgentViewer;
use super::{body_height, draw_page, key_hint};
use crate::tui::input::Editor;
use crate::tui::input::Key::{self, Ctrl, Plain};
use crate::tui::terminal::{LiveArea, Terminal};
use crate::tui::text::theme::{ACCENT, FAINT, STRONG, WARN};
use crate::tui::text::{Row, row, styled_span};

const REFRESH_INTERVAL: Duration = Duration::from_millis(250);

/// Which agents the page shows, and a remark for its title.
pub(crate) struct AgentSource {
    client: Client,
    /// If set, only this fleet's agents are shown.
    fleet: Option<Fleet>,
    /// The owner changes this while the page borrows the source.
    remark: RefCell<String>,
}

impl AgentSource {
    /// All the sessions and fleets of the host that `client` is connected to.
    pub(crate) fn for_host(client: Client) -> Self {
        Self { client, fleet: None, remark: RefCell::default() }
    }

    pub(crate) fn for_fleet(fleet: Fleet) -> Self {
        Self { client: fleet.client().clone(), fleet: Some(fleet), remark: RefCell::default() }
    }

    pub(crate) fn set_remark(&self, remark: &str) {
        self.remark.replace(remark.into());
    }

    async fn snapshot(&self) -> Result<DaemonTree, Fault> {
        match &self.fleet {
            Some(fleet) => Ok(DaemonTree { sessions: fleet.inspect().await?, fleets: Vec::new() }),
            None => self.client.call(DaemonInspect {}).await,
        }
    }
}

/// Shows the page until the user leaves it.
pub(crate) async fn show_agents(terminal: &mut Terminal, source: &AgentSource) -> io::Result<()> {
    let client = &source.client;
    let mut snapshots = std::pin::pin!(unfold(Duration::ZERO, async |delay| {
        tokio::time::sleep(delay).await;
        Some((source.snapshot().await, REFRESH_INTERVAL))
    }));
    let mut steers = FuturesUnordered::new();
    let mut page = AgentsPage::default();
    loop {
        let height = body_height(terminal.height());
        let action = tokio::select! {
            biased;
            event = terminal.next_event() => match event {
                Some(event) => page.handle_input(event, height),
                None => Some(PageAction::Leave),
            },
            Some(snapshot) = snapshots.next() => {
                match snapshot {
                    Ok(snapshot) => page.tree.update(snapshot),
                    Err(fault) => page.show_message(fault.message),
                }
                None
            }
            Some(message) = steers.next() => {
                page.show_message(message);
                None
            }
            Some(()) = OptionFuture::from(page.viewer.as_mut().map(AgentViewer::receive_updates)) => None,
        };

        match action {
            Some(PageAction::Leave) => return Ok(()),
            Some(PageAction::Open(agent)) => match AgentViewer::open(agent, client).await {
                Ok(viewer) => page.viewer = Some(viewer),
                Err(_) => page.show_message("It has ended, or has not begun."),
            },
            Some(PageAction::Steer(agent, text)) => steers.push(steer(client, agent, text)),
            Some(PageAction::Stop(agent)) => client.agent(agent.session_id).interrupt(),
            // `call` sends the request at once, and the tree will show the result.
            Some(PageAction::CancelFleet(fleet_id)) => drop(client.call(FleetCancel { fleet_id })),
            None => {}
        }
        if !terminal.has_input() {
            page.draw(terminal, &source.remark.borrow())?;
        }
    }
}

/// Steers an agent, and returns a message that says whether that worked.
async fn steer(client: &Client, agent: AgentNode, text: String) -> String {
    match client.agent(agent.session_id.clone()).steer(text.into()).await {
        Ok(()) => format!("Told {}; it reads that at its next step.", agent_name(&agent)),
        Err(Fault {
            data: FaultKind::Gone | FaultKind::NotRunning | FaultKind::NotOpen, ..
        }) => "It has ended, and was not told.".into(),
        Err(error) => format!("It was not told: {error}"),
    }
}

#[derive(Default)]
struct AgentsPage {
    tree: AgentTree,
    /// While an agent is open, it is shown instead of the tree.
    viewer: Option<AgentViewer>,
    footer: Footer,
}

#[derive(Default)]
enum Footer {
    #[default]
    KeyHint,
    Message(String),
    TypingSteer(AgentNode, Editor),
    ConfirmingStop(AgentNode),
    ConfirmingCancel {
        fleet_id: String,
    },
}

/// What a key asks for beyond the page itself.
enum PageAction {
    Leave,
    Open(AgentNode),
    Steer(AgentNode, String),
    Stop(AgentNode),
    CancelFleet(String),
}

impl AgentsPage {
    fn show_message(&mut self, message: impl Into<String>) {
        self.footer = Footer::Message(message.into());
    }

    fn handle_input(&mut self, event: Event, height: usize) -> Option<PageAction> {
        let key = match (event, &mut self.footer) {
            (Event::Key(key), _) => Key::from(key),
            (Event::Paste(text), Footer::TypingSteer(_, editor)) => {
                // The footer has no room for an error beside the editor.
                let _ = editor.paste(&text);
                return None;
            }
            _ => return None,
        };

        let is_yes = matches!(key, Plain(Char('y') | Enter));
        match std::mem::take(&mut self.footer) {
            Footer::TypingSteer(..) if key.is_cancel() => None,
            Footer::TypingSteer(agent, editor) if key == Plain(Enter) => {
                Some(PageAction::Steer(agent, editor.text()))
            }
            Footer::TypingSteer(agent, mut editor) => {
                editor.handle_key(key);
                self.footer = Footer::TypingSteer(agent, editor);
                None
            }
            Footer::ConfirmingStop(agent) if is_yes => {
                self.show_message(format!("Stopping {}.", agent_name(&agent)));
                Some(PageAction::Stop(agent))
            }
            Footer::ConfirmingCancel { fleet_id } if is_yes => {
                self.show_message(format!("Stopping. To go on: troupe fleet resume {fleet_id}"));
                Some(PageAction::CancelFleet(fleet_id))
            }
            Footer::ConfirmingStop(_) | Footer::ConfirmingCancel { .. } => None,
            Footer::KeyHint | Footer::Message(_) => self.handle_key(key, height as isize),
        }
    }

    fn handle_key(&mut self, key: Key, height: isize) -> Option<PageAction> {
        let agent = match &self.viewer {
            Some(viewer) => Some(viewer.agent().clone()),
            None => self.tree.selected_agent().cloned(),
        };
        let is_idle = agent.as_ref().is_some_and(|agent| agent.activity == Activity::Idle);

        match (key, &mut self.viewer) {
            (Ctrl(Char('c')), _) | (Plain(Esc | Char('q')), None) => {
                return Some(PageAction::Leave);
            }
            (Plain(Esc | Left | Char('q')), Some(_)) => self.viewer = None,
            (Plain(Char('x')), None) if let Some(id) = self.tree.selected_fleet_id() => {
                self.footer = Footer::ConfirmingCancel { fleet_id: id.into() }
            }
            (Plain(Char('s' | 'x')), _) if is_idle => self.show_message("It is not running."),
            (Plain(Char('s')), _) => self.footer = Footer::TypingSteer(agent?, Editor::default()),
            (Plain(Char('x')), _) => self.footer = Footer::ConfirmingStop(agent?),
            (key, Some(viewer)) => viewer.handle_key(key),
            (Plain(Enter | Right), None) => return agent.map(PageAction::Open),
            (Plain(Up | Char('k')), None) => self.tree.move_selection(-1),
            (Plain(Down | Char('j')), None) => self.tree.move_selection(1),
            (Plain(PageUp), None) => self.tree.move_selection(-height),
            (Plain(PageDown), None) => self.tree.move_selection(height),
            (Plain(Home | Char('g')), None) => self.tree.move_selection(isize::MIN),
            (Plain(End | Char('G')), None) => self.tree.move_selection(isize::MAX),
            _ => {}
        }
        None
    }

    fn draw(&mut self, terminal: &mut Terminal, remark: &str) -> io::Result<()> {
        let width = terminal.width();
        let height = body_height(terminal.height());
        let (mut title, body) = match &mut self.viewer {
            None => (self.tree.title(), self.tree.render(width, height)),
            Some(viewer) => {
                let name = styled_span(STRONG, agent_name(viewer.agent()));
                let state = styled_span(FAINT, if viewer.has_ended() { " · ended" } else { "" });
                (Row::from_iter([name, state]), viewer.render(width, height))
            }
        };
        if !remark.is_empty() {
            title.push_span(styled_span(WARN, format!(" · {remark}")));
        }
        draw_page(terminal, title, &body, self.render_footer(remark, width))
    }

    fn render_footer(&mut self, remark: &str, width: usize) -> LiveArea {
        let warning = |text: String| LiveArea::new(vec![row(WARN, text)]);
        match &mut self.footer {
            Footer::KeyHint => match self.tree.selected_agent() {
                // The UI and `fleet --watch` set a remark. Without one, this is `troupe top`.
                Some(agent) if agent.asking > 0 && remark.is_empty() => {
                    warning(format!("To answer it: troupe --daemon -s {}", agent.session_id))
                }
                _ => {
                    let first = if self.viewer.is_some() { "↑↓ scroll" } else { "enter opens" };
                    key_hint(&format!("{first} · s steers · x stops · esc goes back"))
                }
            },
            Footer::Message(message) => warning(message.clone()),
            Footer::ConfirmingStop(agent) => warning(format!("Stop {}? y/n", agent_name(agent))),
            Footer::ConfirmingCancel { fleet_id } => {
                warning(format!("Stop all of fleet {fleet_id}? y/n"))
            }
            Footer::TypingSteer(agent, editor) => {
                let placeholder = format!("Tell {}", agent_name(agent));
                editor.render(styled_span(ACCENT, "› "), &placeholder, width, 1)
            }
        }
    }
}
