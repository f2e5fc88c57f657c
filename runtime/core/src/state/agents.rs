//! A session's sub-agents.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{CallId, SessionId, Tally};

/// Who has worked for a session, and who does now.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Agents {
    /// Each one's type, and what it has spent.
    known: BTreeMap<SessionId, (String, Tally)>,
    /// Whom each call gave its work to, since a later call may name its job instead.
    calls: BTreeMap<CallId, SessionId>,
}

impl Agents {
    /// How many there have been.
    pub fn count(&self) -> usize {
        self.known.len()
    }

    /// The one that `call` gave work to, if it got so far.
    pub fn of_call(&self, call: CallId) -> Option<&SessionId> {
        self.calls.get(&call)
    }

    /// The one called `id`, and its type.
    pub fn find(&self, id: &str) -> Option<(&SessionId, &str)> {
        let found = self.known.get_key_value(&SessionId(id.into()));
        found.map(|(id, (kind, _))| (id, kind.as_str()))
    }

    /// What the one called `id` is known to have spent.
    pub fn spent(&self, id: &SessionId) -> Tally {
        self.known.get(id).map(|(_, total)| *total).unwrap_or_default()
    }

    pub(super) fn start(&mut self, call: CallId, id: &SessionId, kind: &str) {
        self.known.entry(id.clone()).or_insert_with(|| (kind.into(), Tally::default()));
        self.calls.insert(call, id.clone());
    }

    /// Takes a new total, and gives what it adds to the session's.
    pub(super) fn spend(&mut self, id: &SessionId, total: Tally) -> Tally {
        let (_, known) = self.known.entry(id.clone()).or_default();
        total.since(std::mem::replace(known, total)).delegated()
    }
}
