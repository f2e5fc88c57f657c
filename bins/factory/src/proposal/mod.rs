//! A proposed change: what it is, why, and what has become of it. Proposals are stored as TOML, which
//! people also write, so these types change only by addition.

mod change;
mod patch;
pub(crate) mod principles;
pub(crate) mod report;
mod store;

use std::collections::BTreeSet;
use std::path::PathBuf;

pub(crate) use change::{Change, Edit, Instructions, ModelChange};
pub(crate) use patch::{Patch, unified_diff};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub(crate) use store::ProposalStore;
use troupe_actors::{Digest, text};

use crate::verdict::{Metric, Verdict};

// The doc comments of a type that derives `JsonSchema` are sent to agents.

/// What an agent drafts.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Draft {
    /// What goes wrong, and why the change should mend it
    pub(crate) hypothesis: String,
    /// What it should move
    pub(crate) metric: Metric,
    pub(crate) change: Change,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Proposal {
    /// A hash of the change, so that the same change is never tested twice under two names.
    #[serde(default)]
    pub(crate) id: String,
    pub(crate) hypothesis: String,
    pub(crate) metric: Metric,
    /// The run and the finding that the proposal comes from.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) origin: String,
    /// The tasks that the proposal was derived from, which its experiments must not use.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) seen: BTreeSet<String>,
    /// The folders that the `seen` tasks came from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) sources: Vec<PathBuf>,
    /// How the change violates the principles. A proposal with objections is not tested.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) objections: Vec<String>,
    pub(crate) change: Change,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) tests: Vec<TestRecord>,
}

/// The verdict of one experiment on a proposal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TestRecord {
    pub(crate) run: String,
    pub(crate) verdict: Verdict,
}

impl Proposal {
    pub(crate) fn new(Draft { hypothesis, metric, change }: Draft, origin: String) -> Self {
        Self {
            id: change_id(&change),
            hypothesis,
            metric,
            origin,
            seen: BTreeSet::new(),
            sources: Vec::new(),
            objections: Vec::new(),
            change,
            tests: Vec::new(),
        }
    }
}

fn change_id(change: &Change) -> String {
    let digest = Digest::of(serde_json::json!(change).to_string());
    text::head(&digest.to_string(), 8).into()
}
