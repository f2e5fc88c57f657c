//! One agent of the tree, followed as it works.

use troupe_actors::{Cursor, Node};
use troupe_daemon::client::{Client, Feed};
use troupe_daemon::protocol::{Fault, Update};

use super::Reader;
use crate::tui::conversation::{Conversation, RECORDS_READ};
use crate::tui::text::{Row, wrap};

pub(super) struct Watched {
    pub(super) node: Node,
    pub(super) reader: Reader,
    /// `None` once it has ended.
    updates: Option<Feed<Update>>,
    conversation: Conversation,
    settled: Vec<Row>,
    width: usize,
}

impl Watched {
    pub(super) async fn open(node: Node, client: &Client) -> Result<Self, Fault> {
        let agent = client.agent(node.session_id.clone());
        let updates = Some(agent.subscribe(Cursor::Last(RECORDS_READ), true).await?);
        let conversation = Conversation::new(agent.id().clone());
        let (reader, settled, width) = Default::default();
        Ok(Self { node, reader, updates, conversation, settled, width })
    }

    pub(super) fn is_live(&self) -> bool {
        self.updates.is_some()
    }

    /// Returns when there is something new to show. Cancelling this loses nothing.
    pub(super) async fn follow(&mut self) {
        let Some(updates) = &mut self.updates else { return std::future::pending().await };
        match updates.next().await {
            Ok(Some(first)) => [first]
                .into_iter()
                .chain(updates.ready())
                .for_each(|it| self.conversation.apply(&it)),
            Ok(None) | Err(_) => {
                self.updates = None;
                self.conversation.rest();
            }
        }
    }

    pub(super) fn view(&mut self, width: usize, height: usize) -> Vec<Row> {
        if std::mem::replace(&mut self.width, width) != width {
            self.settled.clear();
            self.conversation.reprint(usize::MAX, width);
        }
        let [settled, live] = self.conversation.print(width);
        self.settled.extend(settled.iter().flat_map(|line| wrap(line, width)));
        let rows = Vec::from_iter(self.settled.iter().chain(&live));
        self.reader.view(rows.into_iter(), height)
    }
}
