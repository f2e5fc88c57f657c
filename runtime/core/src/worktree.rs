//! What the journal holds of a session's git worktree.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Digest;

/// A checkout and a branch of a session's own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Worktree {
    /// The top of the checkout that it was made from.
    pub repository: PathBuf,
    /// Its own top.
    pub folder: PathBuf,
    /// The project's place in either.
    pub project: PathBuf,
    /// Its branch.
    pub branch: String,
    /// The commit that the branch starts at.
    pub base: String,
    /// The branches that are then merged in.
    pub sources: Vec<String>,
    /// The command that prepares it.
    pub setup: Option<String>,
}

/// A worktree as it was before the agent began.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Baseline {
    /// The commit that holds none of the agent's work.
    pub commit: String,
    /// The tree of all its files that are not ignored, with what its setup wrote.
    pub tree: String,
    /// A fingerprint of its ignored files.
    pub ignored: Digest,
    /// A fingerprint of the files in its submodules.
    pub submodules: Digest,
}

/// Work that was done in a worktree, and so is kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct KeptWork {
    /// The branch that has it.
    pub branch: String,
    /// The worktree, which also has any ignored files.
    pub folder: PathBuf,
    /// Why it could not be committed, if so. It is then in the folder alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uncommitted: Option<String>,
}

impl KeptWork {
    /// What is left in `folder`.
    #[doc(hidden)]
    pub fn new(branch: String, folder: PathBuf, uncommitted: Option<String>) -> Self {
        Self { branch, folder, uncommitted }
    }
}
