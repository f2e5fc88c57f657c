//! Putting changes on disk, keeping links, owners and modes.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use troupe_core::{Autonomy, Digest};
use troupe_permissions::{Confinement, Reach};

use crate::{Rights, ToolError};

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
    if rights.auto() == Autonomy::High || !rights.is_confined() {
        return all(changes);
    }
    let folders =
        changes.iter().filter_map(|it| it.path.ancestors().skip(1).find(|it| it.exists()));
    let writable = BTreeSet::from_iter(folders).into_iter().map(Path::to_owned).collect();
    Confinement::new(writable, Reach::Others).run(|| all(changes)).map_err(ToolError::failed)?
}

/// Writes every new content beside its file first, so that a full disk or a missing right fails
/// before anything has changed. Then each takes its file's place in one step.
pub(super) fn all(changes: &[Change<'_>]) -> Result<(), ToolError> {
    let mut prepared = Vec::new();
    for change in changes {
        prepared.push((change, change.prepare().map_err(ToolError::at(change.name))?));
    }
    // Removals go last, so that a move that fails has lost nothing.
    prepared.sort_by_key(|(change, _)| change.content.is_none());
    let mut done = Vec::new();
    for (change, draft) in prepared {
        if let Err(error) = change.finish(draft) {
            let done = if done.is_empty() { "none".into() } else { done.join(", ") };
            return Err(ToolError::Partial(format!(
                "Writing {} failed: {error}. Files already changed: {done}.",
                change.name
            )));
        }
        done.push(change.name);
    }
    Ok(())
}

/// New content that has not yet taken its place. Dropping it removes it.
struct Draft(PathBuf);

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Change<'_> {
    /// Gives no draft where a rename would part the file from its other names or its owner.
    fn prepare(&self) -> io::Result<Option<Draft>> {
        let (Some(content), Some(folder)) = (self.content, self.path.parent()) else {
            return Ok(None);
        };
        let old = self.path.metadata().ok();
        match &old {
            // A rename would not notice that the file is read-only.
            Some(_) => drop(File::options().write(true).open(self.path)?),
            None => fs::create_dir_all(folder)?,
        }
        if old.as_ref().is_some_and(|old| old.nlink() > 1) {
            return Ok(None);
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
        match file {
            Err(error) if error.kind() == ErrorKind::PermissionDenied && old.is_some() => Ok(None),
            file => self.fill(file?, content).map(|()| Some(draft)),
        }
    }

    fn finish(&self, draft: Option<Draft>) -> io::Result<()> {
        match (self.content, draft) {
            (None, _) => fs::remove_file(self.path),
            (Some(_), Some(draft)) => fs::rename(&draft.0, self.path),
            (Some(content), None) => {
                self.fill(File::options().write(true).open(self.path)?, content)
            }
        }
    }

    fn fill(&self, mut file: File, content: &[u8]) -> io::Result<()> {
        file.write_all(content)?;
        let now = file.metadata()?;
        if now.len() != content.len() as u64 {
            file.set_len(content.len() as u64)?;
        }
        match self.mode.filter(|&mode| mode != now.mode() & 0o7777) {
            Some(mode) => file.set_permissions(Permissions::from_mode(mode)),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_fails_partway_lists_what_changed_and_leaves_no_drafts() {
        let folder = tempfile::tempdir().unwrap();
        let [new, gone] = ["new", "gone"].map(|name| folder.path().join(name));
        let error = all(&[
            Change { path: &gone, name: "gone", content: None, mode: None },
            Change { path: &new, name: "new", content: Some(b"1"), mode: None },
        ]);
        let message = error.unwrap_err().to_string();
        assert!(message.starts_with("Writing gone failed") && message.ends_with("changed: new."));
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
