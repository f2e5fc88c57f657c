//! What the journal holds of a session's git worktree.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Digest;

/// A checkout and a branch of a session's own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Worktree {
    /// The top of the checkout that it was made from.
    pub repository: PathBuf,
    /// Its own top. Once its work is on its branch, another worktree may take this folder.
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
    /// The user's own checkout, if `repository` is the worktree of a parent agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub main_checkout: Option<PathBuf>,
    /// Whether it also starts with the uncommitted changes of `repository`, as a sub-agent's does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherits_changes: bool,
}

impl Worktree {
    /// The top of the user's own checkout.
    pub fn main_checkout(&self) -> &Path {
        self.main_checkout.as_ref().unwrap_or(&self.repository)
    }

    /// Whether `other` is the same line of work, in whichever folder.
    pub(crate) fn continues(&self, other: &Self) -> bool {
        self.branch == other.branch && self.base == other.base && self.sources == other.sources
    }
}

/// A worktree as it was before the agent began.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Baseline {
    /// The commit that holds none of the agent's work.
    pub commit: String,
    /// The tree of all its files that are not ignored, with what its setup wrote.
    pub tree: String,
    /// A fingerprint of its ignored files. Only release 0.1.0 wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ignored: Option<Digest>,
    /// The same of the files in its submodules.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub submodules: Option<Digest>,
    /// The ignored folders that the checkout it was made from has, and it lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing_folders: Vec<String>,
}

/// Work that was done in a worktree, and so is kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct KeptWork {
    /// The branch that has it.
    pub branch: String,
    /// The worktree, or if that has been freed, a folder with the ignored files that the agent made.
    /// It is empty if the branch has everything.
    pub folder: PathBuf,
    /// Why some of it is not on the branch, if so. That is then in the folder alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uncommitted: Option<String>,
    /// What else the user should know, such as a stash that the agent left.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// For a sub-agent, the command with which its parent takes its changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub take: Option<String>,
}

impl KeptWork {
    /// Work that is all on `branch`.
    #[doc(hidden)]
    pub fn on_branch(branch: String) -> Self {
        Self { branch, folder: PathBuf::new(), uncommitted: None, notes: Vec::new(), take: None }
    }

    /// The folder, if there is one.
    pub fn folder(&self) -> Option<&Path> {
        Some(self.folder.as_path()).filter(|folder| !folder.as_os_str().is_empty())
    }
}
