//! A change to one or more files, staged in memory before any file is touched.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;
use troupe_core::{Digest, FileBlob, FileChange, FilePlan, FileVersion};
use troupe_process::resources::retry_blocking;

use super::diff::diff_of_file;
use super::{MAX_FILE_BYTES, Mismatch, read_if_exists, too_large, write};
use crate::documents::overwrite_problem;
use crate::error::ToolError;
use crate::host_env::PathLockGuard;
use crate::workspace::Workspace;

/// Staged changes to a set of locked files. The methods block.
pub(crate) struct Transaction<'a> {
    workspace: &'a Workspace,
    cancel: &'a CancellationToken,
    files: BTreeMap<PathBuf, StagedFile>,
    _locks: PathLockGuard<'a>,
}

/// One file of a transaction.
pub(crate) struct StagedFile {
    /// What the file will be after the commit.
    pub(crate) after: FileState,
    /// Whether something else has changed the file since the agent last read or wrote it.
    pub(crate) changed_outside: bool,
    name: String,
    before: FileState,
}

/// A file's content and mode.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct FileState {
    /// `None` if the file does not exist.
    pub(crate) content: Option<Vec<u8>>,
    /// `None` leaves a new file's mode to the umask.
    pub(crate) mode: Option<u32>,
}

/// The result of a change that has been written.
pub(crate) struct AppliedChange {
    /// The report for the model.
    pub(crate) report: String,
    /// The written versions whose whole content the agent knows.
    pub(crate) seen: Vec<FileVersion>,
}

impl<'a> Transaction<'a> {
    /// Locks `paths`, which must be real paths.
    pub(crate) fn begin(
        workspace: &'a Workspace,
        cancel: &'a CancellationToken,
        paths: Vec<PathBuf>,
    ) -> Self {
        let locks = workspace.host_env.locks.lock_all(paths);
        Self { workspace, cancel, files: BTreeMap::new(), _locks: locks }
    }

    /// The file at one of the locked paths, with any changes staged so far.
    pub(crate) fn file(&mut self, path: &Path) -> Result<&mut StagedFile, ToolError> {
        let vacant = match self.files.entry(path.to_owned()) {
            Entry::Occupied(staged) => return Ok(staged.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        let name = self.workspace.relative(path);
        let (content, mode) = retry_blocking(self.cancel, || read_if_exists(path, &name))?.unzip();

        let mut changed_outside = false;
        if let Some(content) = &content {
            // The journal would store a copy of the key, and the model would write back its mask.
            if self.workspace.host_env.secrets.has_key_in(content) {
                return Err(ToolError::Failed(format!(
                    "{name} holds a provider's key, so the file tools leave it alone; tell the user."
                )));
            }
            changed_outside = self.workspace.changed_since_seen(path, content);
        }

        let before = FileState { content, mode };
        Ok(vacant.insert(StagedFile { after: before.clone(), changed_outside, name, before }))
    }

    /// The staged changes as a diff for the user.
    pub(crate) fn diff(&self) -> String {
        self.files
            .values()
            .map(|file| diff_of_file(&file.name, &file.before, &file.after))
            .collect()
    }

    /// Writes the staged changes, once `record_plan` has journalled them. With the plan in the
    /// journal, an interrupted write can be finished and a rewind can undo it.
    pub(crate) fn commit(
        self,
        report: String,
        record_plan: impl FnOnce(FilePlan) -> Result<(), ToolError>,
    ) -> Result<AppliedChange, ToolError> {
        let mut writes = Vec::new();
        let mut changes = Vec::new();
        for (path, file) in &self.files {
            let name = file.name.as_str();
            let content = file.after.content.as_deref();
            if content.is_some_and(|content| content.len() > MAX_FILE_BYTES) {
                return Err(too_large(name));
            }
            if file.after == file.before {
                continue;
            }
            if self.is_inside_a_file(path) {
                return Err(ToolError::Failed(format!(
                    "No file was changed. {name} would be inside a file."
                )));
            }
            writes.push(write::FileWrite { path, name, content, mode: file.after.mode });
            changes.push(self.plan_change(path, file)?);
        }
        record_plan(FilePlan { changes, report: report.clone() })?;

        let Workspace { host_env, permissions, .. } = self.workspace;
        retry_blocking(self.cancel, || write::apply_confined(&writes, permissions))?;
        let paths = writes.iter().map(|write| write.path);
        host_env.recent_writes.add(paths, permissions.paths.session_folders());

        let mut seen = Vec::new();
        for (path, file) in self.files {
            // After an outside change, the agent still does not know the file's whole content.
            if !file.changed_outside
                && let Some(content) = file.after.content
            {
                seen.push(FileVersion { path, digest: Digest::of(content) });
            }
        }
        Ok(AppliedChange { report, seen })
    }

    fn is_inside_a_file(&self, path: &Path) -> bool {
        let is_file =
            |ancestor| self.files.get(ancestor).is_some_and(|file| file.after.content.is_some());
        path.ancestors().skip(1).any(is_file)
    }

    /// Stores both versions of a file as blobs, and returns the journal's entry for the change.
    fn plan_change(&self, path: &Path, file: &StagedFile) -> Result<FileChange, ToolError> {
        if path.to_str().is_none() {
            return Err(ToolError::Failed(format!("{}: its real path is not UTF-8.", file.name)));
        }
        // A formatter may have touched the file since the agent's last edit, so `before` may be
        // new.
        let before = self.store_version(&file.before, self.workspace.last_seen(path))?;
        let after = self.store_version(&file.after, before.map(|before| before.blob))?;
        Ok(FileChange { path: path.to_owned(), before, after })
    }

    /// `base` is an earlier version, which lets the store keep only the difference.
    fn store_version(
        &self,
        state: &FileState,
        base: Option<Digest>,
    ) -> Result<Option<FileBlob>, ToolError> {
        let Some(content) = &state.content else { return Ok(None) };
        match retry_blocking(self.cancel, || self.workspace.files.put_version(content, base)) {
            Ok(blob) => Ok(Some(FileBlob { blob, mode: state.mode })),
            Err(error) => Err(ToolError::Failed(format!(
                "Nothing was changed: the journal cannot keep a copy: {error}"
            ))),
        }
    }
}

impl StagedFile {
    /// The staged content, or an error if the file does not exist.
    pub(crate) fn existing_content(&self) -> Result<&[u8], ToolError> {
        let missing = || ToolError::Failed(format!("{} does not exist.", self.name));
        self.after.content.as_deref().ok_or_else(missing)
    }

    /// Fails if the staged content would destroy a document at `path`, which is this file's.
    pub(crate) fn check_document(&self, path: &Path) -> Result<(), ToolError> {
        let Some(new) = &self.after.content else { return Ok(()) };
        let old = self.before.content.as_deref().unwrap_or_default();
        match overwrite_problem(path, old, new) {
            Some(problem) => {
                Err(ToolError::Failed(format!("{} was not written: {problem}", self.name)))
            }
            None => Ok(()),
        }
    }

    /// Sets the execute bits wherever the read bits are set, or clears them. `None` does neither.
    pub(crate) fn set_executable(&mut self, executable: Option<bool>) {
        let mode = self.after.mode.unwrap_or(0o644);
        match executable {
            Some(true) => self.after.mode = Some(mode | (mode & 0o444) >> 2),
            Some(false) => self.after.mode = self.after.mode.map(|mode| mode & !0o111),
            None => {}
        }
    }

    /// The text to append to an edit's report if the file had outside changes.
    pub(crate) fn outside_change_note(&self) -> &'static str {
        if self.changed_outside {
            "; it had changed since you last read it, and those changes were kept"
        } else {
            ""
        }
    }

    pub(crate) fn mismatch_error(&self, mismatch: &Mismatch) -> ToolError {
        let changed = if self.changed_outside { " has changed since you last read it" } else { "" };
        ToolError::Failed(format!("{}{changed}: {mismatch}", self.name))
    }
}
