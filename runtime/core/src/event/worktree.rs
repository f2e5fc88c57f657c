//! The journal's records of a session's git worktree.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Digest;

/// A session's own checkout and branch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Worktree {
    /// The root of the checkout that the worktree was made from.
    pub repository: PathBuf,
    /// The worktree's root. Once the work is on the branch, another worktree may reuse this folder.
    pub folder: PathBuf,
    /// The project's path, relative to `repository` and to `folder`.
    pub project: PathBuf,
    /// The worktree's branch.
    pub branch: String,
    /// The commit that the branch starts at.
    pub base: String,
    /// The branches that are merged in at the start.
    pub sources: Vec<String>,
    /// The command that prepares the worktree.
    pub setup: Option<String>,
    /// The user's own checkout, if `repository` is the worktree of a parent agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub main_checkout: Option<PathBuf>,
    /// Whether the worktree starts with the uncommitted changes of `repository`, as a sub-agent's
    /// does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherits_changes: bool,
}

impl Worktree {
    /// Returns the root of the user's own checkout.
    pub fn main_checkout(&self) -> &Path {
        self.main_checkout.as_ref().unwrap_or(&self.repository)
    }

    /// Whether `other` is the same line of work, possibly in another folder.
    pub(crate) fn continues(&self, other: &Self) -> bool {
        self.branch == other.branch && self.base == other.base && self.sources == other.sources
    }
}

/// A worktree as it was before the agent began.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WorktreeBaseline {
    /// The commit that holds none of the agent's work.
    pub commit: String,
    /// The git tree of all files that are not ignored, including what the setup command wrote.
    pub tree: String,
    /// A hash of the ignored files. Only release 0.1.0 wrote this field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ignored: Option<Digest>,
    /// A hash of the files in submodules.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub submodules: Option<Digest>,
    /// The ignored folders that the original checkout has and the worktree lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing_folders: Vec<String>,
}

/// Where to find the work that an agent did in a worktree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct WorktreeResult {
    /// The branch that holds the work.
    pub branch: String,
    /// The worktree or, if that was freed, a folder with the ignored files that the agent made.
    /// Empty if the branch has everything.
    pub folder: PathBuf,
    /// Why some of the work could not be committed. That part is only in `folder`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uncommitted: Option<String>,
    /// What else the user should know, such as a stash that the agent left.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// For a sub-agent, the command that its parent runs to take the changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub take: Option<String>,
}

impl WorktreeResult {
    /// Creates the result for work that is entirely on `branch`.
    #[doc(hidden)]
    pub fn on_branch(branch: String) -> Self {
        Self { branch, folder: PathBuf::new(), uncommitted: None, notes: Vec::new(), take: None }
    }

    /// Returns the folder, or `None` if the branch has everything.
    pub fn folder(&self) -> Option<&Path> {
        Some(self.folder.as_path()).filter(|folder| !folder.as_os_str().is_empty())
    }
}
