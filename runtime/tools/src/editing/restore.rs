//! Putting files into a state that the journal recorded, as after a crash.

use troupe_core::journal::SessionFiles;
use troupe_core::{Digest, FileChange, FilePlan, FileVersion, Snapshot};

use super::sync::sync_earlier_change;
use super::{read_if_there, reported, write};
use crate::resources::{is_shortage, retry_blocking};
use crate::{Context, Done, ToolError};

/// Writes the files of `plan` that still hold what they did before it, and skips those that hold
/// what it gives them. If any holds neither, none is touched.
pub(crate) fn finish_plan(plan: &FilePlan, context: &Context) -> Result<Done<String>, ToolError> {
    let workspace = &context.workspace;
    let paths = plan.changes.iter().map(|change| change.path.clone());
    let _held = workspace.machine.locks.hold(paths.collect());
    let mut unwritten = Vec::new();
    for change in &plan.changes {
        let name = workspace.relative(&change.path);
        // It is this very file that was permitted.
        if workspace.resolve(&name)? != change.path {
            return Err(ToolError::Unknown(format!(
                "the runtime died during this change, and {name} has since become a link."
            )));
        }
        let found = retry_blocking(&context.cancel, || read_if_there(&change.path, &name))?;
        let now = found.map(|(content, _)| Digest::of(content));
        // A change of mode alone holds both, and is harmless to make again.
        if now == blob(change.before) {
            unwritten.push(change);
        } else if now != blob(change.after) {
            return Err(ToolError::Unknown(format!(
                "the runtime died during this change, and {name} has since become neither what \
                 it was nor what it was to be. Read it before you go on."
            )));
        } else {
            retry_blocking(&context.cancel, || sync_earlier_change(&change.path, &workspace.root))
                .map_err(|error| write::not_synced(&change.path, &error))?;
        }
    }
    retry_blocking(&context.cancel, || write_all(unwritten.iter().copied(), &workspace.files))?;
    let version =
        |it: &FileChange| Some(FileVersion { path: it.path.clone(), digest: blob(it.after)? });
    Ok(Done {
        seen: plan.changes.iter().filter_map(version).collect(),
        ..reported(plan.report.clone())
    })
}

pub(super) fn write_all<'a>(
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
    let changes = loaded.iter().map(|(path, name, content, mode)| write::Change {
        path,
        name,
        content: content.as_deref(),
        mode: *mode,
    });
    write::all(&Vec::from_iter(changes))
}

pub(super) fn blob(snapshot: Option<Snapshot>) -> Option<Digest> {
    snapshot.map(|snapshot| snapshot.blob)
}
