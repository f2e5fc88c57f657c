//! Stores proposals, each as a TOML file that is named after its id.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use super::{Proposal, change_id};
use crate::error::{Error, Result};
use crate::runs::files::{list_files, read_toml, write_atomically};

pub(crate) struct ProposalStore {
    folder: PathBuf,
}

impl ProposalStore {
    pub(crate) fn new(factory_root: &Path) -> Self {
        Self { folder: factory_root.join("proposals") }
    }

    fn path(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{id}.toml"))
    }

    /// Returns all proposals, the last written first, and an error for each file that is invalid.
    pub(crate) fn all(&self) -> (Vec<Proposal>, Vec<Error>) {
        let mut paths = list_files(&self.folder, "toml");
        paths.sort_by_cached_key(|path| {
            Reverse(path.metadata().and_then(|metadata| metadata.modified()).ok())
        });

        let mut proposals = Vec::new();
        let mut errors = Vec::new();
        for path in paths {
            match read_toml(&path) {
                Ok(proposal) => proposals.push(proposal),
                Err(error) => errors.push(error),
            }
        }
        (proposals, errors)
    }

    /// Loads a proposal by its id, or from a file that the user wrote.
    pub(crate) fn find(&self, id_or_path: &str) -> Result<Proposal> {
        let candidates = [self.path(id_or_path), id_or_path.into()];
        let Some(path) = candidates.iter().find(|path| path.exists()) else {
            return Err(Error::Refused(format!(
                "`{id_or_path}` is neither a proposal nor a file; `troupe factory list` shows the proposals"
            )));
        };
        let proposal: Proposal = read_toml(path)?;
        self.merge_history(Proposal { id: change_id(&proposal.change), ..proposal })
    }

    /// Stores `proposal`, and returns it merged with what was already stored for the same change.
    pub(crate) fn save(&self, proposal: Proposal) -> Result<Proposal> {
        let proposal = self.merge_history(proposal)?;
        let path = self.path(&proposal.id);
        let text =
            toml::to_string_pretty(&proposal).map_err(|error| Error::in_file(&path, error))?;
        write_atomically(&path, text)?;
        Ok(proposal)
    }

    fn merge_history(&self, mut proposal: Proposal) -> Result<Proposal> {
        let path = self.path(&proposal.id);
        if path.exists() {
            let mut stored: Proposal = read_toml(&path)?;
            proposal.seen.extend(stored.seen);
            stored.tests.retain(|test| !proposal.tests.contains(test));
            proposal.tests.splice(..0, stored.tests);
        }
        Ok(proposal)
    }
}
