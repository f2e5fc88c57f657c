//! Restores files to their state before a session changed them.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use troupe_core::{FileBlob, FileChange, FilePlan};
use troupe_git::folders::has_no_symlink_ancestor;
use troupe_git::snapshot::LINK_MODE;
use troupe_journal::SessionFiles;

use super::MAX_FILE_BYTES;
use super::recovery::{blob, write_from_blobs};
use crate::changes::{FileHistory, FileVersions};
use crate::error::ToolError;

/// A plan for undoing a session's changes to files.
#[derive(Debug, Default)]
pub struct RewindPlan {
    /// The changes to write. The files' current contents are stored as blobs too, so a rewind can
    /// be undone.
    pub changes: Vec<FileChange>,
    /// The files that something else has changed since.
    pub conflicts: Vec<PathBuf>,
    /// The files that are left as they are, because no snapshot has their earlier content.
    pub skipped: Vec<PathBuf>,
}

impl RewindPlan {
    /// Works out how to undo `history`.
    pub fn plan(history: &FileHistory, files: &SessionFiles) -> Result<Self, ToolError> {
        let mut restoration = Self::default();
        for (path, versions) in &history.files {
            let is_too_large = path
                .symlink_metadata()
                .is_ok_and(|metadata| metadata.len() > MAX_FILE_BYTES as u64);
            if is_too_large
                || history.uncopied.contains(path)
                || history.formerly_ignored.contains(path)
            {
                restoration.skipped.push(path.clone());
            } else {
                restoration
                    .add(path, versions, files)
                    .map_err(ToolError::at(&path.to_string_lossy()))?;
            }
        }
        Ok(restoration)
    }

    fn add(
        &mut self,
        path: &Path,
        versions: &FileVersions,
        files: &SessionFiles,
    ) -> std::io::Result<()> {
        let Some(&[wanted, _]) = versions.steps.first() else { return Ok(()) };
        let current = store_current(path, files)?;
        if current == wanted {
            return Ok(());
        }

        // After each step the file is in the step's old or new state. Any other content came from
        // outside the session.
        let outcomes = versions.steps.iter().skip(1).map(|[before, _]| *before).chain([current]);
        let is_explained = versions
            .steps
            .iter()
            .zip(outcomes)
            .all(|(step, outcome)| step.map(blob).contains(&blob(outcome)));
        if !is_explained {
            self.conflicts.push(path.to_owned());
        }

        if let Some(wanted) = wanted {
            files.put_version(&versions.content(wanted, files)?, blob(current))?;
        }
        self.changes.push(FileChange { path: path.to_owned(), before: current, after: wanted });
        Ok(())
    }

    /// The plan to journal. Leaves out paths that are not UTF-8, which the journal cannot hold.
    pub fn to_plan(&self) -> FilePlan {
        let changes = self.changes.iter().filter(|change| change.path.to_str().is_some());
        FilePlan { changes: changes.cloned().collect(), report: "Restored by a rewind".into() }
    }

    /// Writes the files, and removes the folders below `project` that become empty.
    pub fn apply(&self, files: &SessionFiles, project: &Path) -> Result<(), ToolError> {
        let failed = |path: &Path, error| ToolError::at(&path.to_string_lossy())(error);

        // A file that cannot simply be overwritten is removed first. Its content is already in a
        // blob.
        let (mut remaining, plain): (Vec<_>, Vec<_>) =
            self.changes.iter().partition(|change| self.must_remove_first(change));
        for change in remaining.iter().filter(|change| change.before.is_some()) {
            fs::remove_file(&change.path).map_err(|error| failed(&change.path, error))?;
            remove_empty_folders(&change.path, project);
        }
        remaining.retain(|change| change.after.is_some());
        remaining.extend(plain);

        let (links, regular): (Vec<_>, Vec<_>) =
            remaining.into_iter().partition(|change| is_link(change.after));
        for change in links.iter().chain(&regular).filter(|change| change.after.is_some()) {
            if !has_no_symlink_ancestor(&change.path) {
                let path = change.path.display();
                return Err(ToolError::Failed(format!("a folder above {path} has become a link")));
            }
            // An empty folder may be in the file's place.
            let _ = fs::remove_dir(&change.path);
        }

        write_from_blobs(regular.iter().copied(), files)?;
        for change in links {
            create_link(change, files).map_err(|error| failed(&change.path, error))?;
        }
        for change in regular.iter().filter(|change| change.after.is_none()) {
            remove_empty_folders(&change.path, project);
        }
        Ok(())
    }

    /// Whether the file is or becomes a link, is read-only, or swaps places with a folder.
    fn must_remove_first(&self, change: &FileChange) -> bool {
        let position =
            |path: &Path| self.changes.binary_search_by(|other| other.path.as_path().cmp(path));
        let is_in_a_file = change.path.ancestors().skip(1).any(|folder| position(folder).is_ok());
        let next = position(&change.path).ok().and_then(|index| self.changes.get(index + 1));
        let is_read_only =
            change.before.and_then(|before| before.mode).is_some_and(|mode| mode & 0o200 == 0);
        is_link(change.before)
            || is_link(change.after)
            || is_read_only
            || is_in_a_file
            || next.is_some_and(|next| next.path.starts_with(&change.path))
    }
}

fn create_link(change: &FileChange, files: &SessionFiles) -> std::io::Result<()> {
    let target = blob(change.after).map(|digest| files.read_blob(digest)).transpose()?;
    if let Some(folder) = change.path.parent() {
        fs::create_dir_all(folder)?;
    }
    symlink(OsStr::from_bytes(&target.unwrap_or_default()), &change.path)
}

fn is_link(version: Option<FileBlob>) -> bool {
    version.is_some_and(|version| version.mode == Some(LINK_MODE))
}

/// Stores the file or link at `path` as a blob. A folder, or a file behind a linked folder, counts
/// as absent.
fn store_current(path: &Path, files: &SessionFiles) -> std::io::Result<Option<FileBlob>> {
    let (content, mode) = match path.symlink_metadata() {
        Ok(_) if !has_no_symlink_ancestor(path) => return Ok(None),
        Ok(metadata) if metadata.is_symlink() => {
            (path.read_link()?.into_os_string().into_encoded_bytes(), LINK_MODE)
        }
        Ok(metadata) if metadata.is_file() => (fs::read(path)?, metadata.mode() & 0o7777),
        _ => return Ok(None),
    };
    Ok(Some(FileBlob { blob: files.put_blob(&content)?, mode: Some(mode) }))
}

fn remove_empty_folders(removed: &Path, project: &Path) {
    let folders = removed.ancestors().skip(1);
    for folder in folders.take_while(|folder| folder.starts_with(project) && *folder != project) {
        if fs::remove_dir(folder).is_err() {
            return;
        }
    }
}
