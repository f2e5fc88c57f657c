//! What Troupe knows of one checkout. It is kept outside the checkout, where no agent can change it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use troupe_core::{Digest, SessionId, Worktree};
use troupe_permissions::CommitSigning;

use crate::error::{Result, cannot};
use crate::folders;

pub(super) const RECORD_FILE: &str = "record.json";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct CheckoutRecord {
    /// The user's checkout, whose worktrees alone may reuse it.
    pub(super) main_checkout: PathBuf,
    /// Unset while it holds no work: it is idle, or is being prepared by whoever holds its lock.
    pub(super) assignment: Option<CheckoutAssignment>,
    /// Set while all that its last setup made is as that left it.
    pub(super) setup: Option<FinishedSetup>,
    /// Its ignored files and folders as the agent found them.
    pub(super) ignored: BTreeMap<String, Digest>,
}

/// A checkout's use by one session.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct CheckoutAssignment {
    pub(super) session: SessionId,
    pub(super) since: SystemTime,
    pub(super) worktree: Worktree,
    pub(super) signing: Option<CommitSigning>,
    /// Where Troupe last saw or put the branch in the source repository.
    pub(super) branch_tip: String,
    /// The checkout's own commit whose work that has. It differs where the source's changes were taken out.
    pub(super) published_head: String,
    /// The tree of the commit that the agent began on.
    pub(super) head_tree: String,
    /// Fingerprints of the uncommitted changes that the agent found, outside and inside submodules.
    pub(super) initial_changes: Digest,
    pub(super) initial_submodule_changes: Digest,
    /// The untracked repositories and the nested git folders that the agent found.
    pub(super) initial_repositories: Vec<String>,
    /// The ignored files that its agent made and no build would, as its session last left them.
    pub(super) ignored_work: Vec<String>,
    /// Whether its session has stopped, and left it for a person to look at.
    pub(super) is_finished: bool,
}

/// What a setup was run on, and what it wrote that git does not ignore.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct FinishedSetup {
    pub(super) command: Option<String>,
    /// The names of the task's variables that it may have read.
    pub(super) variables: Vec<String>,
    pub(super) inputs: Digest,
    /// The tree of all files afterwards, if it differs from HEAD's.
    pub(super) tree: Option<String>,
}

impl CheckoutRecord {
    /// The record in `record_folder`, if there is one.
    pub(super) fn read(record_folder: &Path) -> Result<Option<Self>> {
        let record = std::fs::read(record_folder.join(RECORD_FILE))
            .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        match record {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            record => record.map(Some).map_err(cannot("read a worktree's record")),
        }
    }

    pub(super) fn write(&self, record_folder: &Path) -> std::io::Result<()> {
        folders::replace(&record_folder.join(RECORD_FILE), &serde_json::to_vec(self)?)
    }

    pub(super) fn session(&self) -> Option<&SessionId> {
        self.assignment.as_ref().map(|assignment| &assignment.session)
    }
}

impl CheckoutAssignment {
    /// That of a checkout which is clean, and at the commit `branch_tip`.
    pub(super) fn new(session: &SessionId, worktree: &Worktree, branch_tip: String) -> Self {
        let nothing = folders::fingerprint([], |_| false);
        Self {
            session: session.clone(),
            since: SystemTime::now(),
            worktree: worktree.clone(),
            signing: None,
            published_head: branch_tip.clone(),
            branch_tip,
            head_tree: String::new(),
            initial_changes: nothing,
            initial_submodule_changes: nothing,
            initial_repositories: Vec::new(),
            ignored_work: Vec::new(),
            is_finished: false,
        }
    }
}
