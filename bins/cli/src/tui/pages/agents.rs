//! The page of the supervision tree, where any agent can be opened, steered or stopped.

use std::io;
use std::time::Duration;

use crossterm::event::Event;
use crossterm::event::KeyCode::{
    Char, Down, End, Enter, Esc, Home, Left, PageDown, PageUp, Right, Up,
};
use futures_util::StreamExt;
use futures_util::future::OptionFuture;
use futures_util::stream::{FuturesUnordered, unfold};
use troupe_actors::{Activity, Node};
use troupe_daemon::Client;
use troupe_daemon::protocol::{self, Cause, Fault, FleetCancel};

use super::tree::{Tree, name};
use super::watched::Watched;
use super::{body_height, hint, paint};
use crate::tui::input::Editor;
use crate::tui::input::Key::{self, Ctrl, Plain};
use crate::tui::terminal::{Live, Terminal};
use crate::tui::text::theme::{ACCENT, FAINT, STRONG, WARN};
use crate::tui::text::{Row, piece, row};

const REFRESH: Duration = Duration::from_millis(250);

/// Where the page gets its agents.
pub(crate) trait Agents {
    async fn inspect(&self) -> Result<protocol::Tree, Fault>;

    /// Something more for the title.
    fn remark(&self) -> String;
}

#[derive(Default)]
struct Page {
    tree: Tree,
    watched: Option<Watched>,
    foot: Foot,
}

#[derive(Default)]
enum Foot {
    #[default]
    Keys,
    Message(String),
    Steering(Node, Editor),
    Stopping(Node),
    /// A fleet.
    Cancelling(String),
}

/// What a key leads to, beyond the page itself.
enum Deed {
    Leave,
    Open(Node),
    Steer(Node, String),
    Stop(Node),
    Cancel(String),
}

/// Shows the page until the user leaves it.
pub(crate) async fn show_agents(
    terminal: &mut Terminal,
    agents: &impl Agents,
    client: &Client,
) -> io::Result<()> {
    let pictures = unfold(Duration::ZERO, async |pause| {
        tokio::time::sleep(pause).await;
        Some((agents.inspect().await, REFRESH))
    });
    let (mut pictures, mut page) = (std::pin::pin!(pictures), Page::default());
    let mut steers = FuturesUnordered::new();
    loop {
        let height = body_height(terminal.size().1);
        let deed = tokio::select! {
            biased;
            event = terminal.input() => event.map_or(Some(Deed::Leave), |it| page.input(it, height)),
            Some(picture) = pictures.next() => {
                match picture {
                    Ok(picture) => page.tree.replace(picture),
                    Err(fault) => page.foot = Foot::Message(fault.message),
                }
                None
            }
            Some(foot) = steers.next() => {
                page.foot = foot;
                None
            }
            Some(()) = OptionFuture::from(page.watched.as_mut().map(Watched::follow)) => None,
        };
        match deed {
            Some(Deed::Leave) => return Ok(()),
            Some(Deed::Open(node)) => match Watched::open(node, client).await {
                Ok(watched) => page.watched = Some(watched),
                Err(_) => page.foot = Foot::Message("It has ended, or has not begun.".into()),
            },
            Some(Deed::Steer(node, text)) => steers.push(steer(client, node, text)),
            Some(Deed::Stop(node)) => client.agent(node.session_id).interrupt(),
            Some(Deed::Cancel(fleet_id)) => drop(client.call(FleetCancel { fleet_id })),
            None => {}
        }
        if !terminal.has_input() {
            page.draw(terminal, &agents.remark())?;
        }
    }
}

impl Page {
    fn input(&mut self, event: Event, height: usize) -> Option<Deed> {
        let key = match (event, &mut self.foot) {
            (Event::Key(key), _) => Key::from(key),
            (Event::Paste(text), Foot::Steering(_, editor)) => {
                return editor.paste(&text).ok().and(None);
            }
            _ => return None,
        };
        match (std::mem::take(&mut self.foot), key) {
            (Foot::Steering(..), Plain(Esc) | Ctrl(Char('c'))) => {}
            (Foot::Steering(node, editor), Plain(Enter)) => {
                return Some(Deed::Steer(node, editor.text()));
            }
            (Foot::Steering(node, mut editor), key) => {
                editor.key(key);
                self.foot = Foot::Steering(node, editor);
            }
            (Foot::Stopping(node), Plain(Char('y') | Enter)) => {
                self.foot = Foot::Message(format!("Stopping {}.", name(&node)));
                return Some(Deed::Stop(node));
            }
            (Foot::Cancelling(id), Plain(Char('y') | Enter)) => {
                self.foot = Foot::Message(format!("Stopping. To go on: troupe fleet resume {id}"));
                return Some(Deed::Cancel(id));
            }
            (Foot::Stopping(_) | Foot::Cancelling(_), _) => {}
            (_, key) => return self.key(key, height as isize),
        }
        None
    }

    fn key(&mut self, key: Key, height: isize) -> Option<Deed> {
        let node = self.watched.as_ref().map(|it| &it.node).or(self.tree.chosen()).cloned();
        let is_running = node.as_ref().is_some_and(|it| it.activity != Activity::Idle);
        match (key, &mut self.watched) {
            (Ctrl(Char('c')), _) | (Plain(Esc | Char('q')), None) => return Some(Deed::Leave),
            (Plain(Esc | Left | Char('q')), Some(_)) => self.watched = None,
            (Plain(Char('x')), None) if let Some(id) = self.tree.chosen_fleet() => {
                self.foot = Foot::Cancelling(id.into())
            }
            (Plain(Char('s' | 'x')), _) if node.is_some() && !is_running => {
                self.foot = Foot::Message("It is not running.".into())
            }
            (Plain(Char('s')), _) => self.foot = Foot::Steering(node?, Editor::default()),
            (Plain(Char('x')), _) => self.foot = Foot::Stopping(node?),
            (key, Some(watched)) => watched.reader.key(key),
            (Plain(Enter | Right), None) => return node.map(Deed::Open),
            (Plain(Up | Char('k')), None) => self.tree.step(-1),
            (Plain(Down | Char('j')), None) => self.tree.step(1),
            (Plain(PageUp), None) => self.tree.step(-height),
            (Plain(PageDown), None) => self.tree.step(height),
            (Plain(Home | Char('g')), None) => self.tree.step(isize::MIN),
            (Plain(End | Char('G')), None) => self.tree.step(isize::MAX),
            _ => {}
        }
        None
    }

    fn draw(&mut self, terminal: &mut Terminal, remark: &str) -> io::Result<()> {
        let (width, height) = (terminal.width(), body_height(terminal.size().1));
        let (mut title, body, keys) = match &mut self.watched {
            None => (self.tree.title(), self.tree.view(width, height), "enter opens"),
            Some(watched) => {
                let state = piece(FAINT, if watched.is_live() { "" } else { " · ended" });
                let title = Row::from_iter([piece(STRONG, name(&watched.node)), state]);
                (title, watched.view(width, height), "↑↓ scroll")
            }
        };
        title.extend((!remark.is_empty()).then(|| piece(WARN, format!(" · {remark}"))));
        let warning = |words: String| Live { rows: vec![row(WARN, words)], caret: None };
        let foot = match &mut self.foot {
            Foot::Keys if let Some(id) = self.tree.asker().filter(|_| remark.is_empty()) => {
                warning(format!("To answer it: troupe --daemon -s {id}"))
            }
            Foot::Keys => hint(&format!("{keys} · s steers · x stops · esc goes back")),
            Foot::Message(words) => warning(words.clone()),
            Foot::Stopping(node) => warning(format!("Stop {}? y/n", name(node))),
            Foot::Cancelling(id) => warning(format!("Stop all of fleet {id}? y/n")),
            Foot::Steering(node, editor) => {
                editor.view(piece(ACCENT, "› "), &format!("Tell {}", name(node)), width, 1)
            }
        };
        terminal.draw_page(|page| paint(page, title, &body, foot))
    }
}

async fn steer(client: &Client, node: Node, text: String) -> Foot {
    Foot::Message(match client.agent(node.session_id.clone()).steer(text.into()).await {
        Ok(()) => format!("Told {}; it reads that at its next step.", name(&node)),
        Err(Fault { data: Cause::Gone | Cause::NotRunning | Cause::NotOpen, .. }) => {
            "It has ended, and was not told.".into()
        }
        Err(error) => format!("It was not told: {error}"),
    })
}
