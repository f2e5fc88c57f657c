//! The pass rates that evaluations have measured. The router prefers a profile's own `success`,
//! then these rates, then its guesses.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use troupe_core::ModelName;
use troupe_core::model::{Fraction, Profile, TaskKind};

/// The share of each kind of task that each model has solved. It is stored as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PassRates(BTreeMap<String, BTreeMap<TaskKind, Fraction>>);

impl PassRates {
    /// Returns the path of the file under Troupe's `home`.
    pub fn path(home: &Path) -> PathBuf {
        home.join("success.json")
    }

    /// Reads the file under `home`. A missing file gives no rates.
    pub fn read(home: &Path) -> io::Result<Self> {
        let path = Self::path(home);
        match std::fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)) {
            Ok(rates) => Ok(rates),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(io::Error::other(format!("{}: {error}", path.display()))),
        }
    }

    /// Sets the pass rate of `model` on tasks of `kind`. A `share` outside 0 to 1 is ignored.
    pub fn set(&mut self, model: &ModelName, kind: TaskKind, share: f64) {
        let shares = self.0.entry(model.to_string()).or_default();
        if let Ok(share) = Fraction::try_from(share) {
            shares.insert(kind, share);
        }
    }

    /// Returns `profile` with the measured rates that its `success` lacks.
    #[doc(hidden)]
    pub fn add_to_profile(&self, model: &ModelName, mut profile: Arc<Profile>) -> Arc<Profile> {
        for (&kind, &share) in self.0.get(&model.to_string()).into_iter().flatten() {
            Arc::make_mut(&mut profile).success.entry(kind).or_insert(share);
        }
        profile
    }
}
