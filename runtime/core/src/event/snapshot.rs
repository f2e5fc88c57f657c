//! The journal's record of a snapshot of the project's files.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The project's files at one moment, and what the session changed since the previous snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ProjectSnapshot {
    /// The folder that the snapshot covers.
    pub root: PathBuf,
    /// The name of the store that holds the snapshot.
    pub store: String,
    /// The snapshot's id in that store.
    pub tree: String,
    /// The files that the session changed, as paths from `root`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed: Vec<PathBuf>,
    /// The changed files that already existed but were ignored or outside `root`, so that no
    /// snapshot has their earlier content.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub formerly_ignored: Vec<PathBuf>,
    /// Whether the run was over, so that later changes are not the session's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_final: bool,
}
