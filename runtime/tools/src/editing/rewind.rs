//! Putting files back as they were before a session changed them.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use troupe_core::journal::SessionFiles;
use troupe_core::{FileChange, FilePlan, Snapshot};
use troupe_git::folders::has_real_folder;
use troupe_git::snapshot::LINK_MODE;

use super::MAX_FILE_BYTES;
use super::restore::{blob, write_all};
use crate::ToolError;
use crate::changes::{FileHistory, FileVersions};

/// The way back to before some changes.
#[derive(Debug, Default)]
pub struct Restoration {
    /// What is to be written. What the files hold now is kept as blobs too, so this can be undone in turn.
    pub changes: Vec<FileChange>,
    /// The files that something else has changed since.
    pub conflicts: Vec<PathBuf>,
    /// Those that stay as they are, since no snapshot has them as they were.
    pub skipped: Vec<PathBuf>,
}

impl Restoration {
    /// Works out how to undo `history`.
    pub fn plan(history: &FileHistory, files: &SessionFiles) -> Result<Self, ToolError> {
        let mut restoration = Self::default();
        for (path, versions) in &history.files {
            let is_too_large =
                path.symlink_metadata().is_ok_and(|found| found.len() > MAX_FILE_BYTES as u64);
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
        let now = keep_current(path, files)?;
        if now == wanted {
            return Ok(());
        }
        // Each change either happened or failed; any other content came from elsewhere.
        let found = versions.steps.iter().skip(1).map(|[before, _]| *before).chain([now]);
        if !versions
            .steps
            .iter()
            .zip(found)
            .all(|(step, found)| step.map(blob).contains(&blob(found)))
        {
            self.conflicts.push(path.to_owned());
        }
        if let Some(wanted) = wanted {
            files.put_version(&versions.content(wanted, files)?, blob(now))?;
        }
        self.changes.push(FileChange { path: path.to_owned(), before: now, after: wanted });
        Ok(())
    }

    /// What the journal keeps of it. That has no way to write a name which is not UTF-8.
    pub fn to_plan(&self) -> FilePlan {
        let changes = self.changes.iter().filter(|change| change.path.to_str().is_some());
        FilePlan { changes: changes.cloned().collect(), report: "Restored by a rewind".into() }
    }

    /// Writes the files. Folders below `project` that it leaves empty are removed.
    pub fn carry_out(&self, files: &SessionFiles, project: &Path) -> Result<(), ToolError> {
        let failed = |path: &Path, error| ToolError::at(&path.to_string_lossy())(error);
        // A file that cannot simply be written over goes first. Its content is in a blob by now.
        let (obstacles, plain): (Vec<_>, Vec<_>) =
            self.changes.iter().partition(|change| self.is_obstacle(change));
        for change in obstacles.iter().filter(|change| change.before.is_some()) {
            fs::remove_file(&change.path).map_err(|error| failed(&change.path, error))?;
            remove_empty_folders(&change.path, project);
        }
        let (links, regular): (Vec<_>, Vec<_>) =
            (obstacles.into_iter().filter(|change| change.after.is_some()))
                .chain(plain)
                .partition(|change| is_link(change.after));
        for change in links.iter().chain(&regular).filter(|change| change.after.is_some()) {
            if !has_real_folder(&change.path) {
                return Err(ToolError::Failed(format!(
                    "a folder above {} has become a link",
                    change.path.display()
                )));
            }
            let _ = fs::remove_dir(&change.path);
        }
        write_all(regular.iter().copied(), files)?;
        for FileChange { path, after, .. } in links {
            let make = || {
                let target = blob(*after).map(|digest| files.read_blob(digest)).transpose()?;
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                symlink(OsStr::from_bytes(&target.unwrap_or_default()), path)
            };
            make().map_err(|error| failed(path, error))?;
        }
        for change in regular.iter().filter(|change| change.after.is_none()) {
            remove_empty_folders(&change.path, project);
        }
        Ok(())
    }

    /// Whether it is or becomes a link, is read-only, or has the place of a folder or lies in that of a file.
    fn is_obstacle(&self, change: &FileChange) -> bool {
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

fn is_link(version: Option<Snapshot>) -> bool {
    version.is_some_and(|version| version.mode == Some(LINK_MODE))
}

/// Keeps what is at `path` as a blob. A folder, or a file behind a link, is not that file.
fn keep_current(path: &Path, files: &SessionFiles) -> std::io::Result<Option<Snapshot>> {
    let (content, mode) = match path.symlink_metadata() {
        Ok(_) if !has_real_folder(path) => return Ok(None),
        Ok(found) if found.is_symlink() => {
            (path.read_link()?.into_os_string().into_encoded_bytes(), LINK_MODE)
        }
        Ok(found) if found.is_file() => (fs::read(path)?, found.mode() & 0o7777),
        _ => return Ok(None),
    };
    Ok(Some(Snapshot { blob: files.put_blob(&content)?, mode: Some(mode) }))
}

fn remove_empty_folders(removed: &Path, project: &Path) {
    let folders = removed.ancestors().skip(1);
    for folder in folders.take_while(|folder| folder.starts_with(project) && *folder != project) {
        if fs::remove_dir(folder).is_err() {
            return;
        }
    }
}
