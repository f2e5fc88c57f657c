//! Runs on disk: a folder for each, with its order and what its steps have found.

use std::cmp::Reverse;
use std::fs::{
    File, Permissions, TryLockError, {self},
};
use std::io::{
    ErrorKind, Write, {self},
};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use troupe_actors::text;
use troupe_journal::disk;

use crate::Order;
use crate::error::{Error, Result};

const VERSION: u32 = 1;
const LABEL: &str = "run.json";
pub(crate) const RESULT: &str = "result.json";
/// Its steps' fleets are named after it, and a fleet's name may have 64.
const MAX_NAME: usize = 30;

/// What a run is.
#[derive(Serialize, Deserialize)]
pub(crate) struct Label {
    version: u32,
    pub(crate) kind: String,
    /// The run that was ordered: this one, or the one that it is a step of.
    pub(crate) top: String,
    pub(crate) order: Order,
}

#[derive(Clone)]
pub(crate) struct Run {
    pub(crate) id: String,
    pub(crate) folder: PathBuf,
}

/// All runs. `root` is the factory's folder.
pub(crate) struct Runs<'a>(pub(crate) &'a Path);

impl Runs<'_> {
    fn at(&self, id: &str) -> Run {
        Run { id: id.into(), folder: self.0.join("runs").join(id) }
    }

    /// The place for a run that is not there yet.
    pub(crate) fn fresh(&self, id: &str) -> Result<Run> {
        let is_plain = id.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
        if !is_plain || id.len() > MAX_NAME || !id.starts_with(char::is_alphanumeric) {
            return Err(Error::Refused(format!(
                "`{id}` cannot name a run; use up to {MAX_NAME} letters, digits, `-` and `_`"
            )));
        }
        let run = self.at(id);
        if run.path(LABEL).exists() {
            return Err(Error::Refused(format!(
                "there is already a run `{id}`; `troupe factory resume {id}` goes on with it, or \
                 choose another --id"
            )));
        }
        // Those of an earlier run of this name would be taken for its own.
        self.steps_of(id).next().map_or(Ok(run), |step| Err(step.is_in_the_way_of(id)))
    }

    pub(crate) fn steps_of(&self, id: &str) -> impl Iterator<Item = Run> {
        let is_step = move |it: &Run| it.id != id && it.label().is_ok_and(|label| label.top == id);
        self.all().into_iter().filter(is_step)
    }

    /// The latest first.
    pub(crate) fn all(&self) -> Vec<Run> {
        let entries = fs::read_dir(self.0.join("runs")).into_iter().flatten().flatten();
        let runs = entries.filter_map(|it| Some(self.at(it.file_name().to_str()?)));
        let dated =
            runs.filter_map(|it| Some((it.path(LABEL).metadata().ok()?.modified().ok()?, it)));
        let mut dated = Vec::from_iter(dated);
        dated.sort_by_key(|(time, _)| Reverse(*time));
        dated.into_iter().map(|(_, run)| run).collect()
    }

    pub(crate) fn named(&self, id: &str) -> Result<Run> {
        let all = self.all();
        all.iter().find(|it| it.id == id).cloned().ok_or_else(|| {
            let hint = text::nearest(id, all.iter().map(|it| &*it.id))
                .map_or("`troupe factory list` shows them".into(), |it| {
                    format!("did you mean `{it}`?")
                });
            Error::Refused(format!("there is no run `{id}`; {hint}"))
        })
    }

    /// The run of that `kind` which is called `id`, or else the latest that is finished.
    pub(crate) fn of_kind(&self, kind: &str, id: Option<&str>) -> Result<Option<Run>> {
        let fits = |run: &Run| run.label().is_ok_and(|it| it.kind == kind);
        let Some(id) = id else {
            return Ok(self.all().into_iter().find(|it| fits(it) && it.is_finished()));
        };
        let run = self.named(id)?;
        match run.label()?.kind {
            _ if fits(&run) && run.is_finished() => Ok(Some(run)),
            _ if fits(&run) => Err(Error::Refused(format!(
                "`{id}` is not finished; `troupe factory resume {id}` goes on with it"
            ))),
            _ if let step = self.at(&format!("{id}-{kind}"))
                && fits(&step) =>
            {
                self.of_kind(kind, Some(&step.id))
            }
            other => Err(Error::Refused(format!("`{id}` is a run of {other}, not of {kind}"))),
        }
    }
}

impl Run {
    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.join(name)
    }

    /// The run beside it that is one of its steps.
    pub(crate) fn step(&self, name: &str) -> Self {
        let id = format!("{}-{name}", self.id);
        Self { folder: self.folder.with_file_name(&id), id }
    }

    pub(crate) fn set_label(&self, kind: &str, top: &Self, order: Order) -> Result<()> {
        self.write(
            LABEL,
            &Label { version: VERSION, kind: kind.into(), top: top.id.clone(), order },
        )
    }

    pub(crate) fn label(&self) -> Result<Label> {
        let version = self.read::<serde_json::Value>(LABEL)?.and_then(|it| it["version"].as_u64());
        match version {
            Some(version) if version > VERSION.into() => Err(Error::in_file(
                &self.path(LABEL),
                format!("it has format version {version}, which needs a newer Troupe"),
            )),
            _ => self.require(LABEL),
        }
    }

    pub(crate) fn is_in_the_way_of(&self, id: &str) -> Error {
        let folder = self.folder.display();
        Error::Refused(format!(
            "`{id}` needs the name of {folder}; delete that, or choose another --id"
        ))
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.path(RESULT).exists()
    }

    /// Keeps other processes from it while the file is open.
    pub(crate) fn lock(&self) -> Result<File> {
        let path = self.path("lock");
        make_folder(&self.folder)?;
        let file = File::create(&path).map_err(Error::at(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => {
                Err(Error::Failed(format!("`{}` is running in another process", self.id)))
            }
            Err(TryLockError::Error(error)) => Err(Error::at(&path)(error)),
        }
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, name: impl AsRef<Path>) -> Result<Option<T>> {
        let path = self.path(name);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::at(&path)(error)),
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(Error::at(&path)),
        }
    }

    pub(crate) fn require<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.read(name)?.ok_or_else(|| Error::at(&self.path(name))(ErrorKind::NotFound))
    }

    pub(crate) fn write(&self, name: impl AsRef<Path>, value: &impl Serialize) -> Result<()> {
        let path = self.path(name);
        replace(&path, serde_json::to_vec_pretty(value).map_err(Error::at(&path))?)
    }

    /// What `make` gave when the run first came this far.
    pub(crate) async fn once<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        make: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if let Some(kept) = self.read(name)? {
            return Ok(kept);
        }
        let made = Box::pin(make).await?;
        self.write(name, &made).map(|()| made)
    }
}

/// One that only the user can read.
pub(crate) fn make_folder(path: &Path) -> Result<()> {
    disk::make_private_folder(path).map_err(Error::at(path))
}

pub(crate) fn remove_folder(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        // Builds leave folders that cannot be written to, as Go does with its modules.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            unlock(path).and_then(|()| fs::remove_dir_all(path)).map_err(Error::at(path))
        }
        removed => removed.map_err(Error::at(path)),
    }
}

fn unlock(path: &Path) -> io::Result<()> {
    if !path.symlink_metadata()?.is_dir() {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(0o700))?;
    fs::read_dir(path)?.try_for_each(|entry| unlock(&entry?.path()))
}

/// Writes a file whole or not at all.
pub(crate) fn replace(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    make_folder(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder).map_err(Error::at(path))?;
    file.write_all(content.as_ref()).map_err(Error::at(path))?;
    file.persist(path).map(drop).map_err(Error::at(path))
}

/// A file that a person wrote, with plain line ends.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    const MAX_BYTES: u64 = 1 << 20;
    let unreadable = |error| Error::in_file(path, error);
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() || metadata.len() > MAX_BYTES {
        return Err(Error::in_file(path, "it must be a file of at most 1 MiB"));
    }
    Ok(text::decode(&fs::read(path).map_err(unreadable)?).replace("\r\n", "\n"))
}

pub(crate) fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    troupe_config::parse_toml(&read_text(path)?).map_err(|error| Error::in_file(path, error))
}
