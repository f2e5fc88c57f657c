//! A change to one or more files, worked out whole in memory before any is touched.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};

use troupe_core::{Digest, Event, FileChange, FilePlan, FileVersion, Snapshot};

use super::locks::Held;
use super::{MAX_FILE_BYTES, Mismatch, read_if_there, too_large, write};
use crate::resources::retry_blocking;
use crate::{Context, Done, ToolError};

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
    /// Locks `paths`, which must be real, and which the call has been permitted to write.
    pub(crate) fn begin(context: &'a Context, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let _held = context.workspace.machine.locks.hold(paths.into_iter().collect());
        Self { context, files: BTreeMap::new(), _held }
    }

    /// One of the paths given at the start, with any changes staged so far.
    pub(crate) fn file(&mut self, path: &Path) -> Result<&mut Staged, ToolError> {
        let vacant = match self.files.entry(path.to_owned()) {
            Entry::Occupied(staged) => return Ok(staged.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        let workspace = &self.context.workspace;
        let name = workspace.relative(path);
        let (content, mode) =
            retry_blocking(&self.context.cancel, || read_if_there(path, &name))?.unzip();
        // The journal would keep a copy, and the model, which sees only a mask, would write that back.
        if content.as_ref().is_some_and(|it| workspace.machine.secrets.are_in(it)) {
            return Err(ToolError::Failed(format!(
                "{name} holds a provider's key, so the file tools leave it alone; tell the user."
            )));
        }
        let changed_outside =
            content.as_ref().is_some_and(|it| workspace.changed_since_seen(path, it));
        let before = (content.clone(), mode);
        Ok(vacant.insert(Staged { content, mode, changed_outside, name, before }))
    }

    /// The changes so far, for the user to see.
    pub(crate) fn diff(&self) -> String {
        let diff = |file: &Staged| {
            let before = file.before.0.as_deref().map(|content| (content, file.before.1));
            let after = file.content.as_deref().map(|content| (content, file.mode));
            super::diff::of_file(&file.name, before, after)
        };
        self.files.values().map(diff).collect()
    }

    /// Writes the changes, and answers with `report`.
    pub(crate) fn commit(self, report: String) -> Result<Done<String>, ToolError> {
        let (mut changes, mut planned) = (Vec::new(), Vec::new());
        for (path, file) in &self.files {
            let (name, content, mode) = (file.name.as_str(), file.content.as_deref(), file.mode);
            if content.is_some_and(|content| content.len() > MAX_FILE_BYTES) {
                return Err(too_large(name));
            } else if (content, mode) != (file.before.0.as_deref(), file.before.1) {
                let is_file =
                    |folder| self.files.get(folder).is_some_and(|it| it.content.is_some());
                if path.ancestors().skip(1).any(is_file) {
                    return Err(ToolError::Failed(format!(
                        "No file was changed. {name} would be inside a file."
                    )));
                }
                changes.push(write::Change { path, name, content, mode });
                planned.push(file.plan(path, self.context)?);
            }
        }
        self.context.check_cancelled()?;
        // With this in the journal, a crash partway can be finished, and a rewind can undo it.
        let plan = FilePlan { changes: planned, report: report.clone() }.into();
        let recorded =
            self.context.record(Event::FilesPlanned { call: Some(self.context.call), plan });
        recorded.blocking_recv().or(Err(ToolError::Cancelled))?;
        self.context.workspace.files.sync().map_err(crate::journal_sync::not_run)?;
        let rights = &self.context.workspace.rights;
        retry_blocking(&self.context.cancel, || write::all_confined(&changes, rights))?;
        let paths = changes.iter().map(|change| change.path);
        self.context.workspace.machine.recent_writes.add(paths, rights);
        // After an outside change the agent still does not know all that the file holds.
        let known = self.files.into_iter().filter(|(_, file)| !file.changed_outside);
        let version = |(path, file): (PathBuf, Staged)| {
            Some(FileVersion { path, digest: Digest::of(file.content?) })
        };
        Ok(Done { seen: known.filter_map(version).collect(), ..super::reported(report) })
    }
}

impl Staged {
    fn plan(&self, path: &Path, context: &Context) -> Result<FileChange, ToolError> {
        if path.to_str().is_none() {
            return Err(ToolError::Failed(format!("{}: its real path is not UTF-8.", self.name)));
        }
        let keep = |content: &Option<Vec<u8>>, mode, earlier| {
            let Some(content) = content else { return Ok(None) };
            let files = &context.workspace.files;
            match retry_blocking(&context.cancel, || files.put_version(content, earlier)) {
                Ok(blob) => Ok(Some(Snapshot { blob, mode })),
                Err(error) => Err(ToolError::Failed(format!(
                    "Nothing was changed: the journal cannot keep a copy: {error}"
                ))),
            }
        };
        // A formatter may have touched the file since the agent's last edit.
        let before = keep(&self.before.0, self.before.1, context.workspace.last_seen(path))?;
        let after = keep(&self.content, self.mode, before.map(|before| before.blob))?;
        Ok(FileChange { path: path.to_owned(), before, after })
    }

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
