//! The parent session or the fleet that started a session.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SessionId;

/// How many sessions share a cache key. A provider that routes by key shares its cache only among
/// requests with the same key, and splits a key over several caches above about 15 requests a
/// minute.
const SESSIONS_PER_KEY: usize = 4;

/// The parent session or the fleet that started a session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Origin {
    /// The parent session, for a sub-agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<SessionId>,
    /// The fleet, for a task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fleet: Option<String>,
    /// The sub-agent's type, or the task's id.
    pub name: String,
    /// The prompt cache key, which the session shares with its nearest siblings.
    pub cache_key: String,
}

impl Origin {
    /// Creates the origin of the sub-agent of `parent` with the given `index`, counted from 0.
    pub fn for_sub_agent(parent: SessionId, kind: String, index: usize) -> Self {
        let cache_key = format!("{parent}-{}", index / SESSIONS_PER_KEY);
        Self { parent: Some(parent), fleet: None, name: kind, cache_key }
    }

    /// Creates the origin of the task of `fleet` with the given `index`, counted from 0.
    pub fn for_task(fleet: String, task: String, index: usize) -> Self {
        // A key is limited to 64 characters, and a fleet's name alone can be that long.
        let cache_key = format!("{}-{}", crate::text::head(&fleet, 50), index / SESSIONS_PER_KEY);
        Self { parent: None, fleet: Some(fleet), name: task, cache_key }
    }
}
