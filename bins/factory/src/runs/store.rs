//! Finding runs, and naming new runs.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};

use troupe_actors::text;

use super::run::{MANIFEST_FILE, Run};
use crate::error::{Error, Result};

/// The fleets of a run's steps are named after the run, and a fleet's name may have 64 characters.
const MAX_ID_LENGTH: usize = 30;

/// The folder that holds all runs.
pub(crate) struct RunStore {
    folder: PathBuf,
}

impl RunStore {
    pub(crate) fn new(factory_root: &Path) -> Self {
        Self { folder: factory_root.join("runs") }
    }

    fn locate(&self, id: &str) -> Run {
        Run { id: id.into(), folder: self.folder.join(id) }
    }

    /// Checks that `id` is valid and free, and returns the run. Nothing is written yet.
    pub(crate) fn new_run(&self, id: &str) -> Result<Run> {
        let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if !is_plain || id.len() > MAX_ID_LENGTH || !id.starts_with(char::is_alphanumeric) {
            return Err(Error::Refused(format!(
                "`{id}` cannot name a run; use up to {MAX_ID_LENGTH} letters, digits, `-` and `_`"
            )));
        }

        let run = self.locate(id);
        if run.path(MANIFEST_FILE).exists() {
            return Err(Error::Refused(format!(
                "there is already a run `{id}`; `troupe factory resume {id}` goes on with it, or \
                 choose another --id"
            )));
        }
        // The new run would mistake the steps of a deleted run of this name for its own.
        if let Some(step) = self.steps_of(id).first() {
            return Err(step.name_conflict(id));
        }
        Ok(run)
    }

    /// Returns the runs that are steps of the run `id`.
    pub(crate) fn steps_of(&self, id: &str) -> Vec<Run> {
        let mut runs = self.all();
        runs.retain(|run| run.id != id && run.manifest().is_ok_and(|manifest| manifest.top == id));
        runs
    }

    /// Returns all runs, the latest first.
    pub(crate) fn all(&self) -> Vec<Run> {
        let Ok(entries) = fs::read_dir(&self.folder) else { return Vec::new() };
        let mut dated = Vec::new();
        for entry in entries.flatten() {
            let Ok(id) = entry.file_name().into_string() else { continue };
            let run = self.locate(&id);
            if let Ok(metadata) = run.path(MANIFEST_FILE).metadata()
                && let Ok(modified) = metadata.modified()
            {
                dated.push((modified, run));
            }
        }
        dated.sort_by_key(|(modified, _)| Reverse(*modified));
        dated.into_iter().map(|(_, run)| run).collect()
    }

    /// Finds the run `id`, or fails with a suggestion.
    pub(crate) fn find(&self, id: &str) -> Result<Run> {
        let runs = self.all();
        if let Some(run) = runs.iter().find(|run| run.id == id) {
            return Ok(run.clone());
        }
        let hint = match text::nearest(id, runs.iter().map(|run| run.id.as_str())) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => "`troupe factory list` shows them".into(),
        };
        Err(Error::Refused(format!("there is no run `{id}`; {hint}")))
    }

    /// Finds a finished run of `kind`: the run `id`, or its step of that kind, or with no id the latest.
    pub(crate) fn find_finished(&self, kind: &str, id: Option<&str>) -> Result<Option<Run>> {
        let has_kind = |run: &Run| run.manifest().is_ok_and(|manifest| manifest.kind == kind);
        let Some(id) = id else {
            return Ok(self.all().into_iter().find(|run| has_kind(run) && run.is_finished()));
        };

        let run = self.find(id)?;
        let actual = run.manifest()?.kind;
        if actual != kind {
            let step = run.step(kind);
            if has_kind(&step) {
                return self.find_finished(kind, Some(&step.id));
            }
            return Err(Error::Refused(format!("`{id}` is a run of {actual}, not of {kind}")));
        }
        if !run.is_finished() {
            return Err(Error::Refused(format!(
                "`{id}` is not finished; `troupe factory resume {id}` goes on with it"
            )));
        }
        Ok(Some(run))
    }
}
