//! The folder of one run, and the JSON files in it.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::FactoryRequest;
use super::files::{make_folder, write_atomically};
use crate::error::{Error, Result};

const FORMAT_VERSION: u32 = 1;
pub(super) const MANIFEST_FILE: &str = "run.json";
/// Holds the trials that a run planned when it began, so that a resume runs the same trials.
pub(crate) const DESIGN_FILE: &str = "design.json";
/// Holds the result of a run, and so marks the run as finished.
pub(crate) const RESULT_FILE: &str = "result.json";

/// Says what a run is and what was requested.
#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    version: u32,
    pub(crate) kind: String,
    /// The id of the run that the user started: this run, or the run that it is a step of.
    pub(crate) top: String,
    pub(crate) order: FactoryRequest,
}

#[derive(Clone)]
pub(crate) struct Run {
    pub(crate) id: String,
    pub(crate) folder: PathBuf,
}

impl Run {
    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.join(name)
    }

    /// Returns the run for this run's step `name`. The two folders are siblings.
    pub(crate) fn step(&self, name: &str) -> Self {
        let id = format!("{}-{name}", self.id);
        Self { folder: self.folder.with_file_name(&id), id }
    }

    pub(crate) fn write_manifest(
        &self,
        kind: &str,
        top: &Self,
        order: FactoryRequest,
    ) -> Result<()> {
        let manifest =
            Manifest { version: FORMAT_VERSION, kind: kind.into(), top: top.id.clone(), order };
        self.write(MANIFEST_FILE, &manifest)
    }

    pub(crate) fn manifest(&self) -> Result<Manifest> {
        if let Some(json) = self.read::<serde_json::Value>(MANIFEST_FILE)?
            && let Some(version) = json["version"].as_u64()
            && version > FORMAT_VERSION.into()
        {
            let problem = format!("it has format version {version}, which needs a newer Troupe");
            return Err(Error::in_file(&self.path(MANIFEST_FILE), problem));
        }
        self.read_required(MANIFEST_FILE)
    }

    /// Returns the error for a run `id` that needs this run's name for one of its steps.
    pub(crate) fn name_conflict(&self, id: &str) -> Error {
        let folder = self.folder.display();
        Error::Refused(format!(
            "`{id}` needs the name of {folder}; delete that, or choose another --id"
        ))
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.path(RESULT_FILE).exists()
    }

    /// Locks the run against other processes until the returned file is dropped.
    pub(crate) fn lock(&self) -> Result<File> {
        let path = self.path("lock");
        make_folder(&self.folder)?;
        let file = File::create(&path).map_err(Error::io_at(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => {
                Err(Error::Failed(format!("`{}` is running in another process", self.id)))
            }
            Err(TryLockError::Error(error)) => Err(Error::io_at(&path)(error)),
        }
    }

    /// Reads a JSON file, or returns `None` if the file does not exist.
    pub(crate) fn read<T: DeserializeOwned>(&self, name: impl AsRef<Path>) -> Result<Option<T>> {
        let path = self.path(name);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::io_at(&path)(error)),
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(Error::io_at(&path)),
        }
    }

    /// Reads a JSON file that must exist.
    pub(crate) fn read_required<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.read(name)?.ok_or_else(|| Error::io_at(&self.path(name))(ErrorKind::NotFound))
    }

    pub(crate) fn write(&self, name: impl AsRef<Path>, value: &impl Serialize) -> Result<()> {
        let path = self.path(name);
        write_atomically(&path, serde_json::to_vec_pretty(value).map_err(Error::io_at(&path))?)
    }

    /// Returns the value stored as `name`, or else computes and stores it. This makes a step resumable.
    pub(crate) async fn load_or_compute<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        compute: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if let Some(stored) = self.read(name)? {
            return Ok(stored);
        }
        let value = Box::pin(compute).await?;
        self.write(name, &value)?;
        Ok(value)
    }
}
