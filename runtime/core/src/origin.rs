//! Whom a session works for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SessionId;

/// How many sessions share a cache key. A provider that routes by key shares a cache only within
/// one, and spreads a key over several caches past some 15 requests a minute.
const SESSIONS_PER_KEY: usize = 4;

/// Who started a session, if the user did not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Origin {
    /// The session whose sub-agent it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<SessionId>,
    /// The fleet whose task it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fleet: Option<String>,
    /// Its type, or its task's id.
    pub name: String,
    /// What a provider's cache knows it and its nearest siblings by.
    pub cache_key: String,
}

impl Origin {
    /// The sub-agent of `parent` that has `elders` before it.
    pub fn agent(parent: SessionId, kind: String, elders: usize) -> Self {
        let cache_key = format!("{parent}-{}", elders / SESSIONS_PER_KEY);
        Self { parent: Some(parent), fleet: None, name: kind, cache_key }
    }

    /// The task of `fleet` that has `elders` before it.
    pub fn task(fleet: String, task: String, elders: usize) -> Self {
        // A key may have 64 characters, and so may a fleet's name.
        let cache_key = format!("{}-{}", crate::text::head(&fleet, 50), elders / SESSIONS_PER_KEY);
        Self { parent: None, fleet: Some(fleet), name: task, cache_key }
    }
}
