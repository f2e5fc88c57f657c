//! A change to one or more files, worked out whole in memory before any is touched.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use troupe_core::{Digest, FileVersion};

use super::locks::Held;
use super::{MAX_FILE_BYTES, Mismatch, read_whole, too_large, write};
use crate::{Context, Done, ToolError, permission};

pub(crate) struct Transaction<'a> {
    context: &'a Context,
    files: BTreeMap<PathBuf, Staged>,
    _held: Held<'a>,
}

/// A file as it is to become.
pub(crate) struct Staged {
    /// `None` if it is not to exist.
    pub(crate) content: Option<Vec<u8>>,
    /// `None` leaves a new file's to the umask.
    pub(crate) mode: Option<u32>,
    /// Whether something else changed it since the agent last read or wrote it.
    pub(crate) changed_outside: bool,
    name: String,
    before: (Option<Vec<u8>>, Option<u32>),
}

impl<'a> Transaction<'a> {
    /// Checks the right to write each of `paths`, which must be real, and locks them.
    pub(crate) fn begin(
        context: &'a Context,
        paths: impl IntoIterator<Item = PathBuf>,
    ) -> Result<Self, ToolError> {
        let paths = Vec::from_iter(paths);
        paths.iter().try_for_each(|path| permission::check_write(&context.workspace, path))?;
        let _held = context.workspace.machine.locks.hold(paths);
        Ok(Self { context, files: BTreeMap::new(), _held })
    }

    /// One of the paths given at the start, with any changes staged so far.
    pub(crate) fn file(&mut self, path: &Path) -> Result<&mut Staged, ToolError> {
        let vacant = match self.files.entry(path.to_owned()) {
            Entry::Occupied(staged) => return Ok(staged.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        let workspace = &self.context.workspace;
        let name = workspace.relative(path);
        let content = match read_whole(path, &name) {
            Err(ToolError::File { source, .. }) if source.kind() == ErrorKind::NotFound => None,
            content => Some(content?),
        };
        let mode = path.metadata().ok().map(|metadata| metadata.permissions().mode() & 0o7777);
        let changed_outside =
            content.as_ref().is_some_and(|it| workspace.changed_since_seen(path, it));
        let before = (content.clone(), mode);
        Ok(vacant.insert(Staged { content, mode, changed_outside, name, before }))
    }

    /// Writes the changes, and answers with `report`.
    pub(crate) fn commit(self, report: String) -> Result<Done<String>, ToolError> {
        let mut changes = Vec::new();
        for (path, file) in &self.files {
            let (name, content, mode) = (file.name.as_str(), file.content.as_deref(), file.mode);
            if content.is_some_and(|content| content.len() > MAX_FILE_BYTES) {
                return Err(too_large(name));
            } else if (content, mode) != (file.before.0.as_deref(), file.before.1) {
                changes.push(write::Change { path, name, content, mode });
            }
        }
        self.context.check_cancelled()?;
        write::all(&changes)?;
        // After an outside change the agent still does not know all that the file holds.
        let known = self.files.into_iter().filter(|(_, file)| !file.changed_outside);
        let version = |(path, file): (PathBuf, Staged)| {
            Some(FileVersion { path, digest: Digest::of(file.content?) })
        };
        let summary = troupe_core::text::first_line(&report.replace('\n', "; "), 200);
        Ok(Done { seen: known.filter_map(version).collect(), ..Done::new(report, summary) })
    }
}

impl Staged {
    pub(crate) fn existing(&self) -> Result<&[u8], ToolError> {
        let missing = || ToolError::Failed(format!("{} does not exist.", self.name));
        self.content.as_deref().ok_or_else(missing)
    }

    pub(crate) fn set_executable(&mut self, executable: Option<bool>) {
        let mode = self.mode.unwrap_or(0o644);
        match executable {
            Some(true) => self.mode = Some(mode | (mode & 0o444) >> 2),
            Some(false) => self.mode = self.mode.map(|mode| mode & !0o111),
            None => {}
        }
    }

    /// What to add to the report of an edit.
    pub(crate) fn caveat(&self) -> &'static str {
        match self.changed_outside {
            true => "; it had changed since you last read it, and those changes were kept",
            false => "",
        }
    }

    pub(crate) fn explain(&self, mismatch: &Mismatch) -> ToolError {
        let changed = if self.changed_outside { " has changed since you last read it" } else { "" };
        ToolError::Failed(format!("{}{changed}: {mismatch}", self.name))
    }
}
