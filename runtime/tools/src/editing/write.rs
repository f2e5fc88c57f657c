//! Writes changes to the disk, keeping hard links, owners and modes.
//!
//! Everything that needs disk space is done first, and is undone if any of it fails. So a full disk
//! leaves every file as it was. A finished change is synced, so a power cut cannot undo it.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use troupe_core::{Autonomy, Digest};
use troupe_process::{ExtraAccess, WriteConfinement};

use super::overwrite::Overwrite;
use super::sync::{sync_file, sync_folder};
use crate::error::ToolError;
use crate::permissions::SessionPermissions;

/// The errors that mean a temporary file cannot be created with the old file's owner. An owner that
/// a user namespace does not map is reported as invalid input.
const CANNOT_REPLACE: [ErrorKind; 2] = [ErrorKind::PermissionDenied, ErrorKind::InvalidInput];

/// The new state of one file.
pub(super) struct FileWrite<'a> {
    pub(super) path: &'a Path,
    pub(super) name: &'a str,
    /// `None` removes the file.
    pub(super) content: Option<&'a [u8]>,
    pub(super) mode: Option<u32>,
}

/// Like [`apply`], but confined to the files' folders. A command may have put a link in the way
/// since the permission check, and that link must not lead elsewhere.
pub(super) fn apply_confined(
    changes: &[FileWrite<'_>],
    permissions: &SessionPermissions,
) -> Result<(), ToolError> {
    let Some(first) = changes.first() else { return Ok(()) };
    if permissions.autonomy() == Autonomy::High
        || !permissions.is_confined()
        || !WriteConfinement::is_supported()
    {
        return apply(changes);
    }

    let folders = changes.iter().filter_map(|change| nearest_folder(change.path));
    let writable = BTreeSet::from_iter(folders).into_iter().map(Path::to_owned).collect();
    let confinement = WriteConfinement::new(writable, ExtraAccess::NetworkAndSignals);
    confinement.run(|| apply(changes)).map_err(ToolError::at(first.name))?
}

/// Makes the changes. Any error except [`ToolError::Partial`] means that nothing has changed.
pub(super) fn apply(changes: &[FileWrite<'_>]) -> Result<(), ToolError> {
    // Declared before `steps`, so that the temporary files are gone when the folders are removed.
    let mut new_folders = NewFolders::default();
    let mut steps = Vec::new();
    for change in changes {
        let step = change.prepare(&mut new_folders).map_err(ToolError::at(change.name))?;
        steps.push((change, step));
    }

    for (change, step) in &mut steps {
        if let Err(error) = step.begin(change) {
            let name = change.name;
            return Err(roll_back(name, error, &[], &steps));
        }
    }

    // Removals go last, so that a move that fails has lost nothing.
    steps.sort_by_key(|(_, step)| step.order());
    for (index, (change, step)) in steps.iter().enumerate() {
        if let Err(error) = step.finish(change) {
            return Err(roll_back(change.name, error, &steps[..index], &steps[index..]));
        }
    }

    let made_folders = std::mem::take(&mut new_folders.0);
    let renamed = steps.iter().filter(|(_, step)| !matches!(step, WriteStep::Overwrite(_)));
    let names = renamed.map(|(change, _)| change.path);
    let names = names.chain(made_folders.iter().map(PathBuf::as_path));
    for folder in BTreeSet::from_iter(names.filter_map(Path::parent)) {
        sync_folder(folder).map_err(|error| not_synced(folder, &error))?;
    }
    Ok(())
}

pub(super) fn not_synced(path: &Path, error: &io::Error) -> ToolError {
    ToolError::Partial(format!(
        "The change was made, but a power cut may undo it, since {} could not be synced: {error}.",
        path.display()
    ))
}

fn nearest_folder(path: &Path) -> Option<&Path> {
    path.ancestors().skip(1).find(|folder| folder.exists())
}

/// Undoes the `unfinished` steps after writing `name` has failed, and returns the error to report.
fn roll_back(
    name: &str,
    error: io::Error,
    finished: &[(&FileWrite<'_>, WriteStep)],
    unfinished: &[(&FileWrite<'_>, WriteStep)],
) -> ToolError {
    let mut changed = Vec::from_iter(finished.iter().map(|(change, _)| change.name));
    // Two of the paths may be hard links to one file, so the last write is undone first.
    for (change, step) in unfinished.iter().rev() {
        if step.undo(change).is_err() {
            changed.push(change.name);
        }
    }

    if changed.is_empty() {
        return ToolError::at(name)(error);
    }
    let changed = changed.join(", ");
    ToolError::Partial(format!("Writing {name} failed: {error}. Files already changed: {changed}."))
}

/// How one change is made.
enum WriteStep {
    /// A new entry may need space in its folder, so the file is placed early and can be removed
    /// again.
    Add {
        temp_file: TempFile,
        is_placed: bool,
    },
    /// Used where a rename would separate the file from its hard links or its owner.
    Overwrite(Overwrite),
    Replace(TempFile),
    Remove,
}

impl WriteStep {
    /// Does the part that needs space, and that can be undone.
    fn begin(&mut self, change: &FileWrite<'_>) -> io::Result<()> {
        match self {
            Self::Add { temp_file, is_placed } => {
                fs::rename(&temp_file.0, change.path)?;
                *is_placed = true;
                Ok(())
            }
            Self::Overwrite(overwrite) => {
                overwrite.begin(change.path, change.content.unwrap_or_default())
            }
            Self::Replace(_) | Self::Remove => Ok(()),
        }
    }

    fn undo(&self, change: &FileWrite<'_>) -> io::Result<()> {
        match self {
            Self::Add { is_placed: true, .. } => fs::remove_file(change.path),
            Self::Overwrite(overwrite) => overwrite.undo(change.path),
            _ => Ok(()),
        }
    }

    fn finish(&self, change: &FileWrite<'_>) -> io::Result<()> {
        match self {
            Self::Add { .. } => Ok(()),
            Self::Overwrite(_) => change.complete(&File::options().write(true).open(change.path)?),
            Self::Replace(temp_file) => fs::rename(&temp_file.0, change.path),
            Self::Remove => fs::remove_file(change.path),
        }
    }

    fn order(&self) -> u8 {
        match self {
            Self::Add { .. } | Self::Overwrite(_) => 0,
            Self::Replace(_) => 1,
            Self::Remove => 2,
        }
    }
}

/// A temporary file with new content. Dropping this removes the file, unless it has been renamed.
struct TempFile(PathBuf);

impl Drop for TempFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// The folders created for new files, outermost first. Dropping this removes the empty ones.
#[derive(Default)]
struct NewFolders(Vec<PathBuf>);

impl NewFolders {
    fn create(&mut self, folder: &Path) -> io::Result<()> {
        let missing = Vec::from_iter(folder.ancestors().take_while(|folder| !folder.exists()));
        self.0.extend(missing.into_iter().rev().map(Path::to_owned));
        fs::create_dir_all(folder)
    }
}

impl Drop for NewFolders {
    fn drop(&mut self) {
        for folder in self.0.iter().rev() {
            let _ = fs::remove_dir(folder);
        }
    }
}

impl FileWrite<'_> {
    /// Writes the new content to a temporary file beside the target, which is not touched yet.
    fn prepare(&self, new_folders: &mut NewFolders) -> io::Result<WriteStep> {
        let (Some(content), Some(folder)) = (self.content, self.path.parent()) else {
            return Ok(WriteStep::Remove);
        };
        let old = self.path.metadata().ok();
        match &old {
            // A rename would not notice that the file is read-only.
            Some(_) => drop(File::options().write(true).open(self.path)?),
            None => new_folders.create(folder)?,
        }
        if old.as_ref().is_some_and(|old| old.nlink() > 1) {
            return Ok(WriteStep::Overwrite(Overwrite::default()));
        }

        // The name depends only on the target, so the next write removes what a crash left.
        let tag = Digest::of(self.path.as_os_str().as_encoded_bytes()).to_string();
        let temp_file = TempFile(folder.join(format!(".troupe-{}.tmp", &tag[..16])));
        let mut file = match self.create_temp_file(&temp_file.0, old.as_ref()) {
            Err(error) if old.is_some() && CANNOT_REPLACE.contains(&error.kind()) => {
                return Ok(WriteStep::Overwrite(Overwrite::default()));
            }
            file => file?,
        };

        file.write_all(content)?;
        self.complete(&file)?;
        Ok(match old {
            Some(_) => WriteStep::Replace(temp_file),
            None => WriteStep::Add { temp_file, is_placed: false },
        })
    }

    /// Creates an empty file at `path`, with the new mode and the owner of the `old` file.
    fn create_temp_file(&self, path: &Path, old: Option<&fs::Metadata>) -> io::Result<File> {
        let _ = fs::remove_file(path);
        let mode = self.mode.unwrap_or(0o666) & 0o777;
        let file = File::options().write(true).create_new(true).mode(mode).open(path)?;
        if let Some(old) = old {
            fchown(&file, Some(old.uid()), Some(old.gid()))?;
        }
        Ok(file)
    }

    /// Sets the length and mode of `file`, which already starts with the new content, and syncs it.
    fn complete(&self, file: &File) -> io::Result<()> {
        let length = self.content.unwrap_or_default().len() as u64;
        let metadata = file.metadata()?;
        if metadata.len() != length {
            file.set_len(length)?;
        }
        if let Some(mode) = self.mode.filter(|&mode| mode != metadata.mode() & 0o7777) {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        sync_file(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change<'a>(path: &'a Path, content: Option<&'a str>) -> FileWrite<'a> {
        let name = path.file_name().unwrap().to_str().unwrap();
        FileWrite { path, name, content: content.map(str::as_bytes), mode: None }
    }

    #[test]
    fn a_write_that_fails_partway_lists_what_changed_and_leaves_no_temp_files() {
        let folder = tempfile::tempdir().unwrap();
        let [new, gone] = ["new", "gone"].map(|name| folder.path().join(name));
        let message =
            apply(&[change(&gone, None), change(&new, Some("1"))]).unwrap_err().to_string();
        assert!(message.starts_with("Writing gone failed") && message.ends_with("changed: new."));
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn a_name_that_cannot_be_given_undoes_all_that_came_before_it() {
        let folder = tempfile::tempdir().unwrap();
        let too_long = "x".repeat(300);
        let [longer, shorter, plain, gone, new, refused] =
            ["longer", "shorter", "plain", "gone", "a/b/new", &too_long]
                .map(|name| folder.path().join(name));
        let existing = [&longer, &shorter, &plain, &gone];
        for path in existing {
            fs::write(path, "before").unwrap();
        }
        for path in [&longer, &shorter] {
            fs::hard_link(path, path.with_extension("link")).unwrap();
        }
        let changes = [
            change(&longer, Some("a longer text")),
            change(&shorter, Some("ab")),
            change(&plain, Some("after")),
            change(&gone, None),
            change(&new, Some("new")),
            change(&refused, Some("new")),
        ];

        assert!(matches!(apply(&changes), Err(ToolError::File { .. })));
        assert_eq!(existing.map(|path| fs::read_to_string(path).unwrap()), ["before"; 4]);
        assert_eq!(folder.path().read_dir().unwrap().count(), 6);

        apply(&changes[..5]).unwrap();
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        assert_eq!(
            ["longer.link", "shorter.link", "plain", "a/b/new"].map(read),
            ["a longer text", "ab", "after", "new"]
        );
    }
}
