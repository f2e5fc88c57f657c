//! A session's sub-agents.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{CallId, SessionId, Spend};

/// All the sub-agents that a session has had.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SubAgents {
    /// Each sub-agent's type and total spending.
    known: BTreeMap<SessionId, (String, Spend)>,
    /// The sub-agent of each `Task` call. A later call may name the call's job instead of the
    /// agent.
    calls: BTreeMap<CallId, SessionId>,
}

impl SubAgents {
    /// Returns how many sub-agents there have been.
    pub fn count(&self) -> usize {
        self.known.len()
    }

    /// Returns the sub-agent that `call` gave work to, if the call got that far.
    pub fn for_call(&self, call: CallId) -> Option<&SessionId> {
        self.calls.get(&call)
    }

    /// Returns the id and the type of the sub-agent called `id`.
    pub fn find(&self, id: &str) -> Option<(&SessionId, &str)> {
        let found = self.known.get_key_value(&SessionId(id.into()));
        found.map(|(id, (kind, _))| (id, kind.as_str()))
    }

    /// Returns what the sub-agent `id` has reported spending.
    pub fn spent(&self, id: &SessionId) -> Spend {
        self.known.get(id).map(|(_, total)| *total).unwrap_or_default()
    }

    pub(super) fn start(&mut self, call: CallId, id: &SessionId, kind: &str) {
        self.known.entry(id.clone()).or_insert_with(|| (kind.into(), Spend::default()));
        self.calls.insert(call, id.clone());
    }

    /// Records a sub-agent's new total, and returns what that adds to the session's spending.
    pub(super) fn update_total(&mut self, id: &SessionId, total: Spend) -> Spend {
        let (_, known_total) = self.known.entry(id.clone()).or_default();
        let previous_total = std::mem::replace(known_total, total);
        total.since(previous_total).for_parent()
    }
}
