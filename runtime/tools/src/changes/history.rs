//! Each file's versions over a stretch of a journal, from the file tools' plans and from the snapshots.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use troupe_core::journal::SessionFiles;
use troupe_core::{Digest, Event, FilePlan, ProjectSnapshot, Record, Snapshot};
use troupe_git::Git;
use troupe_git::snapshot::{
    FileContent, PatchedFile, SnapshotStore, StoredFile, StoredKind, render_patch,
};

use crate::ToolError;

/// The mode of a file that was left to the umask.
const USUAL_MODE: u32 = 0o644;

/// What a session did to each file, in order.
#[derive(Default)]
pub struct FileHistory {
    pub(crate) files: BTreeMap<PathBuf, FileVersions>,
    /// The changed files of which a snapshot has no copy.
    pub(crate) uncopied: BTreeSet<PathBuf>,
    /// Those that look new, and that removing would lose.
    pub(crate) formerly_ignored: BTreeSet<PathBuf>,
}

/// The changes to one file.
#[derive(Default)]
pub(crate) struct FileVersions {
    /// What it held before and after each.
    pub(crate) steps: Vec<[Option<Snapshot>; 2]>,
    /// How many of them came before the latest snapshot.
    settled: usize,
    /// The contents that the session has no blob of.
    contents: Vec<(Digest, Vec<u8>)>,
}

impl FileVersions {
    pub(crate) fn content(
        &self,
        version: Snapshot,
        files: &SessionFiles,
    ) -> std::io::Result<Vec<u8>> {
        match self.contents.iter().find(|(digest, _)| *digest == version.blob) {
            Some((_, content)) => Ok(content.clone()),
            None => files.read_blob(version.blob),
        }
    }
}

impl FileHistory {
    /// That of `records`. `relocate` gives the present place of a file that was in a worktree.
    pub async fn of(
        git: &Git,
        records: &[Record],
        relocate: &(dyn Fn(&Path) -> PathBuf + Sync),
    ) -> Result<Self, ToolError> {
        let failed: HashSet<_> = (records.iter())
            .filter_map(|record| match &record.event {
                Event::ToolResult { call, output, .. } if !output.changed => Some(*call),
                _ => None,
            })
            .collect();
        let mut history = Self::default();
        let mut latest: Option<&Arc<ProjectSnapshot>> = None;
        for record in records {
            match &record.event {
                Event::FilesPlanned { call, plan }
                    if call.is_none_or(|call| !failed.contains(&call)) =>
                {
                    history.add_plan(plan, relocate);
                }
                Event::SnapshotTaken(snapshot) => {
                    if let Some(before) =
                        latest.replace(snapshot).filter(|_| !snapshot.changed.is_empty())
                    {
                        history
                            .add_snapshot(git, before, snapshot, relocate)
                            .await
                            .map_err(ToolError::failed)?;
                    }
                    history
                        .files
                        .values_mut()
                        .for_each(|versions| versions.settled = versions.steps.len());
                }
                _ => {}
            }
        }
        Ok(history)
    }

    /// Whether `record` matters to a history.
    pub fn needs(record: &Record) -> bool {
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

    /// What the snapshots show of a file takes the place of the plans between them.
    async fn add_snapshot(
        &mut self,
        git: &Git,
        before: &ProjectSnapshot,
        after: &ProjectSnapshot,
        relocate: &(dyn Fn(&Path) -> PathBuf + Sync),
    ) -> Result<(), troupe_git::GitError> {
        let store = SnapshotStore::named(git, &after.store)?;
        let own: HashSet<_> = after.changed.iter().map(|path| path.to_string_lossy()).collect();
        let mut changes = store.changes(&before.tree, &after.tree).await?;
        changes.retain(|path, _| own.contains(&path.to_string_lossy()));
        let all = changes.values().flat_map(|change| [&change.before, &change.after]).flatten();
        let contents = store.read(all.map(|file| &*file.id).collect()).await?;
        for (path, change) in &changes {
            let is_older = after.formerly_ignored.contains(path);
            let path = relocate(&after.root.join(path));
            if is_older {
                self.formerly_ignored.insert(path.clone());
            }
            let versions = self.files.entry(path.clone()).or_default();
            let step = [&change.before, &change.after].map(|file| {
                let StoredFile { kind, id } = file.as_ref()?;
                let content = contents.get(id)?;
                let blob = Digest::of(content);
                versions.contents.push((blob, content.clone()));
                match kind {
                    StoredKind::Copied(mode) => Some(Snapshot { blob, mode: Some(*mode) }),
                    StoredKind::Uncopied => {
                        self.uncopied.insert(path.clone());
                        None
                    }
                }
            });
            versions.steps.truncate(versions.settled);
            versions.steps.push(step);
        }
        Ok(())
    }

    /// The change from each file's first version to its last, as a patch with paths from `top`.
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
            let load = |version: &Option<Snapshot>| -> Result<Option<FileContent>, ToolError> {
                let Some(version) = *version else { return Ok(None) };
                let content = versions
                    .content(version, files)
                    .map_err(ToolError::at(&name.to_string_lossy()))?;
                Ok(Some((content, version.mode.unwrap_or(USUAL_MODE))))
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
