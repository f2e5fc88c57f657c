//! Rebuilds each file's versions over part of a journal, from file tools' plans and from snapshots.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use troupe_core::{Digest, Event, FileBlob, FilePlan, ProjectSnapshot, Record};
use troupe_git::Git;
use troupe_git::snapshot::{
    FileContent, PatchedFile, SnapshotStore, StoredFile, StoredKind, render_patch,
};
use troupe_journal::SessionFiles;

use crate::error::ToolError;

/// The mode assumed for a file whose mode was left to the umask.
const DEFAULT_MODE: u32 = 0o644;

/// What a session did to each file, in order.
#[derive(Default)]
pub struct FileHistory {
    pub(crate) files: BTreeMap<PathBuf, FileVersions>,
    /// The changed files whose content a snapshot did not copy.
    pub(crate) uncopied: BTreeSet<PathBuf>,
    /// The files that look new but used to be ignored. Removing them would lose data.
    pub(crate) formerly_ignored: BTreeSet<PathBuf>,
}

/// The changes to one file.
#[derive(Default)]
pub(crate) struct FileVersions {
    /// The file's version before and after each change.
    pub(crate) steps: Vec<[Option<FileBlob>; 2]>,
    /// How many steps came before the latest snapshot.
    steps_before_snapshot: usize,
    /// The contents that came from snapshots, for which the session has no blob.
    contents: Vec<(Digest, Vec<u8>)>,
}

impl FileVersions {
    pub(crate) fn content(
        &self,
        version: FileBlob,
        files: &SessionFiles,
    ) -> std::io::Result<Vec<u8>> {
        match self.contents.iter().find(|(digest, _)| *digest == version.blob) {
            Some((_, content)) => Ok(content.clone()),
            None => files.read_blob(version.blob),
        }
    }
}

impl FileHistory {
    /// Builds the history of `records`. `relocate` gives the current path of a file that was in a
    /// worktree.
    pub async fn from_records(
        git: &Git,
        records: &[Record],
        relocate: &(dyn Fn(&Path) -> PathBuf + Sync),
    ) -> Result<Self, ToolError> {
        let mut calls_without_effect = HashSet::new();
        for record in records {
            if let Event::ToolResult { call, output, .. } = &record.event
                && !output.changed
            {
                calls_without_effect.insert(*call);
            }
        }

        let mut history = Self::default();
        let mut latest: Option<&Arc<ProjectSnapshot>> = None;
        for record in records {
            match &record.event {
                Event::FilesPlanned { call: Some(call), .. }
                    if calls_without_effect.contains(call) => {}
                Event::FilesPlanned { plan, .. } => history.add_plan(plan, relocate),
                Event::SnapshotTaken(snapshot) => {
                    if let Some(before) = latest
                        && !snapshot.changed.is_empty()
                    {
                        history
                            .add_snapshot(git, before, snapshot, relocate)
                            .await
                            .map_err(ToolError::failed)?;
                    }
                    latest = Some(snapshot);
                    for versions in history.files.values_mut() {
                        versions.steps_before_snapshot = versions.steps.len();
                    }
                }
                _ => {}
            }
        }
        Ok(history)
    }

    /// Whether `record` is needed to build a history.
    pub fn needs_record(record: &Record) -> bool {
        match &record.event {
            Event::ToolResult { output, .. } => output.is_error && !output.changed,
            event => matches!(event, Event::FilesPlanned { .. } | Event::SnapshotTaken(_)),
        }
    }

    fn add_plan(&mut self, plan: &FilePlan, relocate: &dyn Fn(&Path) -> PathBuf) {
        for change in &plan.changes {
            self.files
                .entry(relocate(&change.path))
                .or_default()
                .steps
                .push([change.before, change.after]);
        }
    }

    /// Adds the changes between two snapshots. For each changed file, they replace the plans in
    /// between.
    async fn add_snapshot(
        &mut self,
        git: &Git,
        before: &ProjectSnapshot,
        after: &ProjectSnapshot,
        relocate: &(dyn Fn(&Path) -> PathBuf + Sync),
    ) -> Result<(), troupe_git::GitError> {
        let store = SnapshotStore::open(git, &after.store)?;
        let own_paths: HashSet<_> =
            after.changed.iter().map(|path| path.to_string_lossy()).collect();
        let mut changes = store.changes(&before.tree, &after.tree).await?;
        changes.retain(|path, _| own_paths.contains(&path.to_string_lossy()));
        let stored_files =
            changes.values().flat_map(|change| [&change.before, &change.after]).flatten();
        let contents = store.read_blobs(stored_files.map(|file| &*file.id).collect()).await?;

        for (path, change) in &changes {
            let was_ignored = after.formerly_ignored.contains(path);
            let path = relocate(&after.root.join(path));
            if was_ignored {
                self.formerly_ignored.insert(path.clone());
            }

            let versions = self.files.entry(path.clone()).or_default();
            let step = [&change.before, &change.after].map(|file| {
                let StoredFile { kind, id } = file.as_ref()?;
                let content = contents.get(id)?;
                let blob = Digest::of(content);
                versions.contents.push((blob, content.clone()));
                match kind {
                    StoredKind::Copied(mode) => Some(FileBlob { blob, mode: Some(*mode) }),
                    StoredKind::Uncopied => {
                        self.uncopied.insert(path.clone());
                        None
                    }
                }
            });
            versions.steps.truncate(versions.steps_before_snapshot);
            versions.steps.push(step);
        }
        Ok(())
    }

    /// Renders the change from each file's first version to its last as a patch, with paths
    /// relative to `top`.
    pub async fn patch(
        &self,
        git: &Git,
        files: &SessionFiles,
        top: &Path,
    ) -> Result<Vec<u8>, ToolError> {
        let mut patched = Vec::new();
        let mut heading = String::new();
        for (path, versions) in &self.files {
            let name = path.strip_prefix(top).or(path.strip_prefix("/")).unwrap_or(path);
            if self.uncopied.contains(path) {
                heading +=
                    &format!("# {name:?} has changed too, and no snapshot has a copy of it.\n");
                continue;
            }
            let (Some([before, _]), Some([_, after])) =
                (versions.steps.first(), versions.steps.last())
            else {
                continue;
            };

            let load = |version: &Option<FileBlob>| -> Result<Option<FileContent>, ToolError> {
                let Some(version) = *version else { return Ok(None) };
                let content = versions
                    .content(version, files)
                    .map_err(ToolError::at(&name.to_string_lossy()))?;
                Ok(Some((content, version.mode.unwrap_or(DEFAULT_MODE))))
            };
            patched.push(PatchedFile {
                name: name.into(),
                before: load(before)?,
                after: load(after)?,
            });
        }

        let patch = render_patch(git, &patched).await.map_err(ToolError::failed)?;
        Ok([heading.into_bytes(), patch].concat())
    }
}
