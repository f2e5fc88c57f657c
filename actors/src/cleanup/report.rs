//! The report of a clean-up.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a clean-up removed, or would remove, and what it left.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CleanupReport {
    /// What is gone.
    pub removed: Vec<RemovedItem>,
    /// What stays, though it is old enough or was named.
    pub kept: Vec<KeptItem>,
}

/// One thing that a clean-up removed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RemovedItem {
    /// What kind of thing was removed.
    pub kind: RemovedKind,
    /// The item's id, name or path.
    pub name: String,
    /// The disk space that was freed. A branch's space is freed by the repository's own `git gc`.
    pub bytes: u64,
}

/// The kinds of thing that Troupe stores.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RemovedKind {
    /// A fleet's journal and logs.
    Fleet,
    /// A session's journal, blobs and logs.
    Session,
    /// A worktree's folder.
    Checkout,
    /// A branch that a worktree or a merge made.
    Branch,
    /// Some or all of one project's snapshots.
    Snapshots,
    /// The copy of a repository that a fleet's task named.
    Repository,
}

/// Something that a clean-up left.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct KeptItem {
    /// The session or fleet that the item belongs to.
    pub owner: String,
    /// Why the item stays.
    pub reason: String,
}

impl CleanupReport {
    /// The disk space that was freed.
    pub fn bytes(&self) -> u64 {
        self.removed.iter().map(|item| item.bytes).sum()
    }
}
