//! Keeps the set of masked values up to date with the environment and the project's `.env` files.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use troupe_context::folders::{folders_down_to, repository_root};
use troupe_core::{MaskedValue, Secrets};
use troupe_git::Git;
use troupe_process::resources::{Resources, WorkKind};

use super::SecretVariables;
use super::committed::committed_values;
use super::scan::{DotenvFile, DotenvScan};
use super::values::{dotenv_values, environment_values};
use crate::lock;

/// Routine scans are this far apart, plus [`SCAN_PAUSE_FACTOR`] times the last scan's duration.
const SCAN_PAUSE: Duration = Duration::from_millis(10);
const SCAN_PAUSE_FACTOR: u32 = 20;
/// Each masked value slows the masking of all output.
const MAX_VALUES: usize = 2000;

/// The state of the search for secrets, which all sessions of one runtime share.
#[derive(Default)]
pub(crate) struct SecretFinder {
    /// The scans of the projects that have an active run.
    scans: Mutex<HashMap<PathBuf, Weak<ProjectScan>>>,
    /// The values that are already masked, or known to be committed.
    checked_values: Mutex<HashSet<MaskedValue>>,
}

/// The latest scan of one project, which the project's sessions share.
pub(crate) struct ProjectScan {
    project: PathBuf,
    last: tokio::sync::Mutex<Option<FinishedScan>>,
}

struct FinishedScan {
    files: DotenvScan,
    began: Instant,
    next_due: Instant,
}

/// Whether a recent scan is good enough.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rescan {
    /// Scan only if the pause since the last scan is over.
    IfDue,
    /// Files may have just changed, so no earlier scan will do.
    Always,
}

/// The parts of the machine that an update of the masks uses.
pub(crate) struct MaskUpdater<'a> {
    pub(crate) finder: &'a SecretFinder,
    pub(crate) secrets: &'a Secrets,
    pub(crate) env: &'a HashMap<OsString, OsString>,
    pub(crate) variables: &'a SecretVariables,
    pub(crate) git: &'a Git,
    pub(crate) resources: &'a Resources,
}

impl SecretFinder {
    /// The shared scan of `project`, which lasts as long as any caller holds it.
    pub(crate) fn scan_of(&self, project: &Path) -> Arc<ProjectScan> {
        let mut scans = lock(&self.scans);
        if let Some(scan) = scans.get(project).and_then(Weak::upgrade) {
            return scan;
        }

        scans.retain(|_, scan| scan.strong_count() > 0);
        let scan = Arc::new(ProjectScan { project: project.into(), last: Default::default() });
        scans.insert(project.into(), Arc::downgrade(&scan));
        scan
    }
}

impl MaskUpdater<'_> {
    /// Masks the secrets that have appeared since the last scan.
    ///
    /// `named` are `.env` files that are about to be shown. `main_checkout` is scanned too: a
    /// worktree has no ignored files, but its agent can read those of the main checkout.
    pub(crate) async fn update(
        self,
        scan: &ProjectScan,
        main_checkout: &Path,
        named: Vec<PathBuf>,
        rescan: Rescan,
    ) {
        let requested = Instant::now();
        let mut last = scan.last.lock().await;
        let is_fresh = |last: &FinishedScan| {
            last.began > requested || (rescan == Rescan::IfDue && requested < last.next_due)
        };
        if named.is_empty() && last.as_ref().is_some_and(is_fresh) {
            return;
        }

        let mut candidates = BTreeMap::<Option<PathBuf>, Vec<MaskedValue>>::new();
        let mut add_candidates = |path: &Path, values: Vec<MaskedValue>| {
            let repository = repository_root(path).map(Path::to_owned);
            candidates.entry(repository).or_default().extend(values);
        };
        // Taking the state means that a cancelled update leaves none, so the next one misses no
        // file.
        let files = match last.take() {
            Some(last) => last.files,
            None => {
                let project = scan.project.as_path();
                add_candidates(
                    project,
                    environment_values(self.env, self.variables.names(self.env)),
                );
                DotenvScan::new(project, &[project, main_checkout].map(folders_down_to).concat())
            }
        };

        let Some((finished, changed)) = self.find_changed_files(files, named).await else { return };
        for DotenvFile { path, source, templates } in changed {
            let mut values = dotenv_values(&source);
            // Even without git, a template shows which values are only defaults.
            values.retain(|value| !templates.contains(&value.secret));
            add_candidates(&path, values);
        }

        for (repository, values) in candidates {
            self.mask_uncommitted(repository.as_deref(), values).await;
        }
        *last = Some(finished);
    }

    async fn find_changed_files(
        &self,
        mut files: DotenvScan,
        named: Vec<PathBuf>,
    ) -> Option<(FinishedScan, Vec<DotenvFile>)> {
        let permit = self.resources.acquire(WorkKind::FileTool).await;
        let task = tokio::task::spawn_blocking(move || {
            let began = Instant::now();
            let changed = files.changed_files(named);
            let next_due = Instant::now() + SCAN_PAUSE + began.elapsed() * SCAN_PAUSE_FACTOR;
            drop(permit);
            (FinishedScan { files, began, next_due }, changed)
        });
        task.await.ok()
    }

    async fn mask_uncommitted(&self, repository: Option<&Path>, mut values: Vec<MaskedValue>) {
        let checked = &self.finder.checked_values;
        values.retain(|value| !lock(checked).contains(value));
        values.truncate(MAX_VALUES.saturating_sub(lock(checked).len()));

        let secrets = values.iter().map(|value| value.secret.as_str()).collect();
        let committed = match repository {
            Some(repository) => committed_values(self.git, repository, secrets).await,
            None => Vec::new(),
        };
        let uncommitted = values.iter().filter(|value| !committed.contains(&value.secret.as_str()));
        self.secrets.add_values(uncommitted);
        lock(checked).extend(values);
    }
}
