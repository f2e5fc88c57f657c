//! The pass rates that evaluations have found, which stand between a profile's own and the guesses.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Share, TaskKind};
use crate::ModelName;
use crate::config::Profile;

/// The share of each kind of task that each model has solved. It is stored as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Measured(BTreeMap<String, BTreeMap<TaskKind, Share>>);

impl Measured {
    /// Its file under Troupe's `home`.
    pub fn path(home: &Path) -> PathBuf {
        home.join("success.json")
    }

    /// Reads that file, which need not exist.
    pub fn read(home: &Path) -> io::Result<Self> {
        let path = Self::path(home);
        match std::fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            read => read.map_err(|it| io::Error::other(format!("{}: {it}", path.display()))),
        }
    }

    /// Takes the place of what was known of `model` on tasks of that `kind`.
    pub fn set(&mut self, model: &ModelName, kind: TaskKind, share: f64) {
        let shares = self.0.entry(model.to_string()).or_default();
        shares.extend(Share::try_from(share).map(|share| (kind, share)));
    }

    /// `profile`, with what its `success` leaves out.
    #[doc(hidden)]
    pub fn fill(&self, model: &ModelName, mut profile: Arc<Profile>) -> Arc<Profile> {
        for (&kind, &share) in self.0.get(&model.to_string()).into_iter().flatten() {
            Arc::make_mut(&mut profile).success.entry(kind).or_insert(share);
        }
        profile
    }
}
