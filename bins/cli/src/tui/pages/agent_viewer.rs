//! The conversation of one agent of the tree, followed live.

use troupe_actors::{AgentNode, Cursor};
use troupe_daemon::client::{Client, Subscription};
use troupe_daemon::protocol::{Fault, Update};

use super::ScrollPosition;
use crate::tui::conversation::{Conversation, RECORDS_READ};
use crate::tui::input::Key;
use crate::tui::text::{Row, wrap};

pub(super) struct AgentViewer {
    agent: AgentNode,
    scroll: ScrollPosition,
    /// `None` once the agent has ended.
    updates: Option<Subscription<Update>>,
    conversation: Conversation,
    /// The rows that can no longer change, wrapped to `width`.
    finished_rows: Vec<Row>,
    width: usize,
}

impl AgentViewer {
    pub(super) async fn open(agent: AgentNode, client: &Client) -> Result<Self, Fault> {
        let id = agent.session_id.clone();
        let updates = client.agent(id.clone()).subscribe(Cursor::Last(RECORDS_READ), true).await?;
        Ok(Self {
            agent,
            scroll: ScrollPosition::default(),
            updates: Some(updates),
            conversation: Conversation::new(id),
            finished_rows: Vec::new(),
            width: 0,
        })
    }

    pub(super) fn agent(&self) -> &AgentNode {
        &self.agent
    }

    pub(super) fn has_ended(&self) -> bool {
        self.updates.is_none()
    }

    pub(super) fn handle_key(&mut self, key: Key) {
        self.scroll.handle_key(key);
    }

    /// Returns when there is something new to show. This is cancel-safe.
    pub(super) async fn receive_updates(&mut self) {
        let Some(updates) = &mut self.updates else { return std::future::pending().await };
        if let Ok(Some(first)) = updates.try_next().await {
            for update in std::iter::once(first).chain(updates.drain_buffered()) {
                self.conversation.apply(&update);
            }
        } else {
            self.updates = None;
            self.conversation.cut_short();
        }
    }

    pub(super) fn render(&mut self, width: usize, height: usize) -> Vec<Row> {
        if width != self.width {
            self.width = width;
            self.finished_rows.clear();
            self.conversation.reprint(usize::MAX, width);
        }
        let [finished, unfinished] = self.conversation.print(width);
        self.finished_rows.extend(finished.iter().flat_map(|line| wrap(line, width)));

        let rows: Vec<_> = self.finished_rows.iter().chain(&unfinished).collect();
        self.scroll.visible_rows(rows.into_iter(), height)
    }
}
