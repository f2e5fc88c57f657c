//! Putting changes on disk, keeping links, owners and modes.
//!
//! All that needs space is done first, and is undone if any of it fails. So a full disk leaves every
//! file as it was. Once a change has been made it is synced, so a power cut cannot take it back.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use troupe_core::{Autonomy, Digest};
use troupe_process::{Confinement, Reach};

use super::overwrite::Overwrite;
use super::sync::{sync_file, sync_folder};
use crate::{Rights, ToolError};

/// How making a draft with the file's owner is refused. An owner that a user namespace does not map is
/// an invalid argument.
const NO_RIGHT_TO_REPLACE: [ErrorKind; 2] = [ErrorKind::PermissionDenied, ErrorKind::InvalidInput];

pub(super) struct Change<'a> {
    pub(super) path: &'a Path,
    pub(super) name: &'a str,
    /// `None` removes the file.
    pub(super) content: Option<&'a [u8]>,
    pub(super) mode: Option<u32>,
}

/// The same as [`all`], held to the files' folders, so that a link which a command has put in the way
/// since they were judged cannot lead elsewhere.
pub(super) fn all_confined(changes: &[Change<'_>], rights: &Rights) -> Result<(), ToolError> {
    let Some(first) = changes.first() else { return Ok(()) };
    if rights.auto() == Autonomy::High || !rights.is_confined() || !Confinement::is_supported() {
        return all(changes);
    }
    let folders = changes.iter().filter_map(|change| nearest_folder(change.path));
    let writable = BTreeSet::from_iter(folders).into_iter().map(Path::to_owned).collect();
    let confinement = Confinement::new(writable, Reach::Others);
    confinement.run(|| all(changes)).map_err(ToolError::at(first.name))?
}

/// Makes the changes. Any error but [`ToolError::Partial`] means that nothing has changed.
pub(super) fn all(changes: &[Change<'_>]) -> Result<(), ToolError> {
    // This comes before the steps, so that their drafts are gone when it is dropped.
    let mut new_folders = NewFolders::default();
    let mut steps = Vec::new();
    for change in changes {
        steps.push((change, change.prepare(&mut new_folders).map_err(ToolError::at(change.name))?));
    }

    for (change, step) in &mut steps {
        if let Err(error) = step.begin(change) {
            let name = change.name;
            return Err(give_up(name, error, &[], &steps));
        }
    }

    // Removals go last, so that a move that fails has lost nothing.
    steps.sort_by_key(|(_, step)| step.order());
    for (index, (change, step)) in steps.iter().enumerate() {
        if let Err(error) = step.finish(change) {
            return Err(give_up(change.name, error, &steps[..index], &steps[index..]));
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

/// Takes back the `unfinished` steps, since writing `name` has failed.
fn give_up(
    name: &str,
    error: io::Error,
    finished: &[(&Change<'_>, WriteStep)],
    unfinished: &[(&Change<'_>, WriteStep)],
) -> ToolError {
    let mut changed = Vec::from_iter(finished.iter().map(|(change, _)| change.name));
    // Two of the files may be names of the same one, so the last write is undone first.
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
    /// A new name may need room in its folder, so it is given early and can be taken back.
    Add {
        draft: Draft,
        is_placed: bool,
    },
    /// A rename would part the file from its other names or its owner.
    Overwrite(Overwrite),
    Replace(Draft),
    Remove,
}

impl WriteStep {
    /// Does the part that needs space, and that can be undone.
    fn begin(&mut self, change: &Change<'_>) -> io::Result<()> {
        match self {
            Self::Add { draft, is_placed } => {
                fs::rename(&draft.0, change.path)?;
                *is_placed = true;
                Ok(())
            }
            Self::Overwrite(overwrite) => {
                overwrite.begin(change.path, change.content.unwrap_or_default())
            }
            Self::Replace(_) | Self::Remove => Ok(()),
        }
    }

    fn undo(&self, change: &Change<'_>) -> io::Result<()> {
        match self {
            Self::Add { is_placed: true, .. } => fs::remove_file(change.path),
            Self::Overwrite(overwrite) => overwrite.undo(change.path),
            _ => Ok(()),
        }
    }

    fn finish(&self, change: &Change<'_>) -> io::Result<()> {
        match self {
            Self::Add { .. } => Ok(()),
            Self::Overwrite(_) => change.complete(&File::options().write(true).open(change.path)?),
            Self::Replace(draft) => fs::rename(&draft.0, change.path),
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

/// New content that has not yet taken its place. Dropping it removes it.
struct Draft(PathBuf);

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// The folders that were made for new files, outermost first. Dropping it removes the empty ones.
#[derive(Default)]
struct NewFolders(Vec<PathBuf>);

impl NewFolders {
    fn make(&mut self, folder: &Path) -> io::Result<()> {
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

impl Change<'_> {
    /// Writes the new content beside the file, which is not touched yet.
    fn prepare(&self, new_folders: &mut NewFolders) -> io::Result<WriteStep> {
        let (Some(content), Some(folder)) = (self.content, self.path.parent()) else {
            return Ok(WriteStep::Remove);
        };
        let old = self.path.metadata().ok();
        match &old {
            // A rename would not notice that the file is read-only.
            Some(_) => drop(File::options().write(true).open(self.path)?),
            None => new_folders.make(folder)?,
        }
        if old.as_ref().is_some_and(|old| old.nlink() > 1) {
            return Ok(WriteStep::Overwrite(Overwrite::default()));
        }
        // The name depends on the file alone, so that the next write clears what a crash left.
        let tag = Digest::of(self.path.as_os_str().as_encoded_bytes()).to_string();
        let draft = Draft(folder.join(format!(".troupe-{}.tmp", &tag[..16])));
        let _ = fs::remove_file(&draft.0);
        let mode = self.mode.unwrap_or(0o666) & 0o777;
        let file = File::options().write(true).create_new(true).mode(mode).open(&draft.0);
        let file = file.and_then(|file| match &old {
            Some(old) => fchown(&file, Some(old.uid()), Some(old.gid())).map(|()| file),
            None => Ok(file),
        });
        let mut file = match file {
            Err(error) if old.is_some() && NO_RIGHT_TO_REPLACE.contains(&error.kind()) => {
                return Ok(WriteStep::Overwrite(Overwrite::default()));
            }
            file => file?,
        };
        file.write_all(content)?;
        self.complete(&file)?;
        Ok(match old {
            Some(_) => WriteStep::Replace(draft),
            None => WriteStep::Add { draft, is_placed: false },
        })
    }

    /// Gives `file`, which starts with the new content, its length and mode, and syncs it.
    fn complete(&self, file: &File) -> io::Result<()> {
        let length = self.content.unwrap_or_default().len() as u64;
        let now = file.metadata()?;
        if now.len() != length {
            file.set_len(length)?;
        }
        if let Some(mode) = self.mode.filter(|&mode| mode != now.mode() & 0o7777) {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        sync_file(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change<'a>(path: &'a Path, content: Option<&'a str>) -> Change<'a> {
        let name = path.file_name().unwrap().to_str().unwrap();
        Change { path, name, content: content.map(str::as_bytes), mode: None }
    }

    #[test]
    fn a_write_that_fails_partway_lists_what_changed_and_leaves_no_drafts() {
        let folder = tempfile::tempdir().unwrap();
        let [new, gone] = ["new", "gone"].map(|name| folder.path().join(name));
        let message = all(&[change(&gone, None), change(&new, Some("1"))]).unwrap_err().to_string();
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

        assert!(matches!(all(&changes), Err(ToolError::File { .. })));
        assert_eq!(existing.map(|path| fs::read_to_string(path).unwrap()), ["before"; 4]);
        assert_eq!(folder.path().read_dir().unwrap().count(), 6);

        all(&changes[..5]).unwrap();
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        assert_eq!(
            ["longer.link", "shorter.link", "plain", "a/b/new"].map(read),
            ["a longer text", "ab", "after", "new"]
        );
    }
}
