//! One agent of the tree, followed as it works.

use troupe_actors::journal::Store;
use troupe_actors::{Cursor, Error, Node, SessionMsg, Updates};

use super::Reader;
use super::agents::ask;
use crate::tui::conversation::{Conversation, RECORDS_READ};
use crate::tui::ready_updates;
use crate::tui::text::{Row, wrap};

pub(super) struct Watched {
    pub(super) node: Node,
    pub(super) reader: Reader,
    /// `None` once it has ended.
    updates: Option<Updates>,
    conversation: Conversation,
    settled: Vec<Row>,
    width: usize,
}

impl Watched {
    pub(super) async fn open(node: Node, store: &Store) -> Result<Self, Error> {
        let subscribe = |reply| SessionMsg::Subscribe(Cursor::Last(RECORDS_READ), reply);
        let updates = Some(ask(&node, subscribe).await??);
        let cwd = ask(&node, SessionMsg::Status).await?.cwd;
        let conversation = Conversation::new(store.find(node.session_id.as_str())?, cwd);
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
                .chain(ready_updates(updates))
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
