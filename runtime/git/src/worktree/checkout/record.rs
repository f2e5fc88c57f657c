//! A checkout's stored record. It is kept outside the checkout, where no agent can change it.
//!
//! The field names are a stored format, and must not change.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use troupe_core::{Digest, SessionId, Worktree};
use troupe_permissions::CommitSigning;

use crate::error::{Result, failed_to};
use crate::folders;

pub(crate) const RECORD_FILE: &str = "record.json";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct CheckoutRecord {
    /// The user's checkout. Only its worktrees may reuse this checkout.
    pub(crate) main_checkout: PathBuf,
    /// `None` while the checkout is idle, or is being prepared by the holder of its lock.
    pub(crate) assignment: Option<CheckoutAssignment>,
    /// The last setup, as long as its output is unchanged.
    pub(crate) setup: Option<FinishedSetup>,
    /// Fingerprints of the ignored files and folders as the agent found them.
    pub(crate) ignored: BTreeMap<String, Digest>,
}

/// A checkout's use by one session.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CheckoutAssignment {
    pub(crate) session: SessionId,
    pub(crate) since: SystemTime,
    pub(crate) worktree: Worktree,
    pub(crate) signing: Option<CommitSigning>,
    /// Where Troupe last saw or put the branch in the source repository.
    pub(crate) branch_tip: String,
    /// The checkout's commit that matches `branch_tip`. They differ if inherited changes were removed.
    pub(crate) published_head: String,
    /// The tree of the commit that the agent began on.
    pub(crate) head_tree: String,
    /// Fingerprints of the uncommitted changes that the agent found, outside and inside submodules.
    pub(crate) initial_changes: Digest,
    pub(crate) initial_submodule_changes: Digest,
    /// The untracked repositories and the nested git folders that the agent found.
    pub(crate) initial_repositories: Vec<String>,
    /// The ignored files that the agent made and no build would recreate, as of the session's last stop.
    pub(crate) ignored_work: Vec<String>,
    /// Whether the session has stopped, and the checkout is kept only for review.
    pub(crate) is_finished: bool,
}

/// The inputs of a completed setup, and the files that it wrote which git does not ignore.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FinishedSetup {
    pub(crate) command: Option<String>,
    /// The names of the task's variables that the setup may have read.
    pub(crate) variables: Vec<String>,
    pub(crate) inputs: Digest,
    /// The tree of all files afterwards, if it differs from HEAD's.
    pub(crate) tree: Option<String>,
}

impl CheckoutRecord {
    /// The record in `record_folder`, if there is one.
    pub(crate) fn read(record_folder: &Path) -> Result<Option<Self>> {
        let record = std::fs::read(record_folder.join(RECORD_FILE))
            .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        match record {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            record => record.map(Some).map_err(failed_to("read a worktree's record")),
        }
    }

    pub(crate) fn write(&self, record_folder: &Path) -> std::io::Result<()> {
        folders::replace(&record_folder.join(RECORD_FILE), &serde_json::to_vec(self)?)
    }

    pub(crate) fn session(&self) -> Option<&SessionId> {
        self.assignment.as_ref().map(|assignment| &assignment.session)
    }
}

impl CheckoutAssignment {
    /// Returns the assignment of a clean checkout at the commit `branch_tip`.
    pub(crate) fn new(session: &SessionId, worktree: &Worktree, branch_tip: String) -> Self {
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
