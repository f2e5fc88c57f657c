//! Writes the file versions that the journal recorded, after a crash or for a rewind.

use tokio_util::sync::CancellationToken;
use troupe_core::{Digest, FileBlob, FileChange, FilePlan, FileVersion};
use troupe_journal::SessionFiles;
use troupe_process::resources::{is_shortage, retry_blocking};

use super::sync::sync_earlier_change;
use super::{AppliedChange, read_if_exists, write};
use crate::error::ToolError;
use crate::workspace::Workspace;

/// Finishes a `plan` that a crash interrupted. Files in their old state are written, and files in
/// their new state are skipped. If any file is in neither state, nothing is written.
pub(crate) fn finish_plan(
    plan: &FilePlan,
    workspace: &Workspace,
    cancel: &CancellationToken,
) -> Result<AppliedChange, ToolError> {
    let paths = plan.changes.iter().map(|change| change.path.clone());
    let _locks = workspace.host_env.locks.lock_all(paths.collect());

    let mut unwritten = Vec::new();
    for change in &plan.changes {
        let name = workspace.relative(&change.path);
        // The permission was for this exact file, and not for the target of a link.
        if workspace.resolve(&name)? != change.path {
            return Err(ToolError::Unknown(format!(
                "the runtime died during this change, and {name} has since become a link."
            )));
        }

        let found = retry_blocking(cancel, || read_if_exists(&change.path, &name))?;
        let current = found.map(|(content, _)| Digest::of(content));
        // A change of mode alone matches both states, and is harmless to repeat.
        if current == blob(change.before) {
            unwritten.push(change);
        } else if current == blob(change.after) {
            retry_blocking(cancel, || sync_earlier_change(&change.path, &workspace.root))
                .map_err(|error| write::not_synced(&change.path, &error))?;
        } else {
            return Err(ToolError::Unknown(format!(
                "the runtime died during this change, and {name} has since become neither what \
                 it was nor what it was to be. Read it before you go on."
            )));
        }
    }
    retry_blocking(cancel, || write_from_blobs(unwritten.iter().copied(), &workspace.files))?;

    let mut seen = Vec::new();
    for change in &plan.changes {
        if let Some(digest) = blob(change.after) {
            seen.push(FileVersion { path: change.path.clone(), digest });
        }
    }
    Ok(AppliedChange { report: plan.report.clone(), seen })
}

/// Writes the `after` version of each change, reading its content from the session's blobs.
pub(super) fn write_from_blobs<'a>(
    changes: impl IntoIterator<Item = &'a FileChange>,
    files: &SessionFiles,
) -> Result<(), ToolError> {
    let mut loaded = Vec::new();
    for FileChange { path, after, .. } in changes {
        let name = path.to_string_lossy();
        let load = |digest| match files.read_blob(digest) {
            Ok(content) => Ok(content),
            Err(error) if is_shortage(&error) => Err(ToolError::at(&name)(error)),
            Err(_) => Err(ToolError::Failed(format!("the journal's copy of {name} is lost"))),
        };
        let content = blob(*after).map(load).transpose()?;
        loaded.push((path, name, content, after.and_then(|after| after.mode)));
    }

    let changes = loaded.iter().map(|(path, name, content, mode)| write::FileWrite {
        path,
        name,
        content: content.as_deref(),
        mode: *mode,
    });
    write::apply(&Vec::from_iter(changes))
}

pub(super) fn blob(snapshot: Option<FileBlob>) -> Option<Digest> {
    snapshot.map(|snapshot| snapshot.blob)
}
