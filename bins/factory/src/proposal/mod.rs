//! A proposed change: what it is, why, and what has become of it. Proposals are stored as TOML, which
//! people also write, so these types change only by addition.

mod change;
mod patch;
pub(crate) mod principles;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

pub(crate) use change::{Change, Edit, Instructions, Revision};
pub(crate) use patch::{Patch, diff};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_actors::{Digest, text};

use crate::Factory;
use crate::error::{Error, Result};
use crate::runs::{read_toml, replace};
use crate::verdict::{Metric, Verdict};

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
    /// From its change, so that the same one is never tested twice under two names.
    #[serde(default)]
    pub(crate) id: String,
    pub(crate) hypothesis: String,
    pub(crate) metric: Metric,
    /// The run and the finding that it comes from.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) origin: String,
    /// The tasks that went into it, which no experiment on it uses.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) seen: BTreeSet<String>,
    /// The folders that those came from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) sources: Vec<PathBuf>,
    /// How it goes against the principles.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) objections: Vec<String>,
    pub(crate) change: Change,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) tests: Vec<Tested>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tested {
    pub(crate) run: String,
    pub(crate) verdict: Verdict,
}

impl Proposal {
    pub(crate) fn new(Draft { hypothesis, metric, change }: Draft, origin: String) -> Self {
        let (seen, sources, objections, tests) = Default::default();
        Self {
            id: id_of(&change),
            hypothesis,
            metric,
            origin,
            seen,
            sources,
            objections,
            change,
            tests,
        }
    }
}

fn id_of(change: &Change) -> String {
    text::head(&Digest::of(serde_json::json!(change).to_string()).to_string(), 8).into()
}

/// Where proposals are kept.
pub(crate) struct Shelf(PathBuf);

impl Shelf {
    pub(crate) fn of(factory: &Factory) -> Self {
        Self(factory.root.join("proposals"))
    }

    pub(crate) fn path(&self, id: &str) -> PathBuf {
        self.0.join(format!("{id}.toml"))
    }

    /// The last written first, and what is wrong with any file that is none.
    pub(crate) fn all(&self) -> (Vec<Proposal>, Vec<Error>) {
        let paths = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|it| it.path());
        let mut paths = Vec::from_iter(paths.filter(|it| it.extension() == Some("toml".as_ref())));
        paths.sort_by_cached_key(|it| {
            std::cmp::Reverse(it.metadata().and_then(|it| it.modified()).ok())
        });
        let mut errors = Vec::new();
        let read = |path: &PathBuf| read_toml(path).map_err(|it| errors.push(it)).ok();
        (paths.iter().filter_map(read).collect(), errors)
    }

    /// The proposal with this id, or in this file.
    pub(crate) fn find(&self, given: &str) -> Result<Proposal> {
        let path = [self.path(given), given.into()].into_iter().find(|it| it.exists());
        let path = path.ok_or_else(|| {
            Error::Refused(format!("`{given}` is neither a proposal nor a file; `troupe factory list` shows the proposals"))
        })?;
        let proposal: Proposal = read_toml(&path)?;
        self.with_history(Proposal { id: id_of(&proposal.change), ..proposal })
    }

    /// Stores it, and gives it with all that is known of the same change.
    pub(crate) fn keep(&self, proposal: Proposal) -> Result<Proposal> {
        let (path, proposal) = (self.path(&proposal.id), self.with_history(proposal)?);
        let text =
            toml::to_string_pretty(&proposal).map_err(|error| Error::in_file(&path, error))?;
        replace(&path, text).map(|()| proposal)
    }

    fn with_history(&self, mut proposal: Proposal) -> Result<Proposal> {
        let path: &Path = &self.path(&proposal.id);
        if path.exists() {
            let Proposal { seen, mut tests, .. } = read_toml(path)?;
            proposal.seen.extend(seen);
            tests.retain(|it| !proposal.tests.contains(it));
            proposal.tests.splice(..0, tests);
        }
        Ok(proposal)
    }
}
