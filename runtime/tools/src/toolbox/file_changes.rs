//! The steps that all file-editing tools share: check permissions, journal the plan, then write.

use std::path::PathBuf;
use std::sync::Arc;

use troupe_core::{Event, FilePlan, PermissionDecision, text};
use troupe_permissions::PermissionRequest;
use troupe_process::resources::WorkKind;

use super::{Context, ToolOutput, permission};
use crate::editing::{self, AppliedChange, LooseMatches, Transaction};
use crate::error::ToolError;
use crate::journal_sync::{not_run, sync_journal};

/// Changes the files that the model calls `names`, whose real paths are `paths`, if that is
/// allowed.
///
/// `stage` stages the changes and returns the report for the model. If the user is asked for
/// approval, `stage` runs an extra time beforehand to produce the diff.
pub(crate) async fn change_files(
    context: Context,
    names: &[String],
    paths: Vec<PathBuf>,
    stage: impl Fn(&mut Transaction<'_>) -> Result<String, ToolError> + Send + Sync + 'static,
) -> Result<ToolOutput<String>, ToolError> {
    let workspace = context.workspace.clone();
    let mut checked_paths = Vec::from_iter(names.iter().map(|name| workspace.absolute(name)));
    checked_paths.extend(paths.iter().cloned());
    checked_paths.dedup();
    let writes = checked_paths.iter().cloned().map(PermissionRequest::Write).collect();
    let reads = Vec::from_iter(checked_paths.into_iter().map(PermissionRequest::Read));

    let stage = Arc::new(stage);
    let diff = context.clone().run_blocking(WorkKind::FileTool, {
        let stage = stage.clone();
        let paths = paths.clone();
        move |context| {
            let mut transaction = Transaction::begin(&context.workspace, &context.cancel, paths);
            match stage(&mut transaction) {
                Ok(_) => Ok(Some(transaction.diff())),
                // The error may quote the file, so it is returned only if reading is allowed.
                Err(error)
                    if permission::check(context, &reads).decision == PermissionDecision::Allow =>
                {
                    Err(error)
                }
                Err(_) => Ok(None),
            }
        }
    });
    permission::require_with_diff(&context, writes, diff).await?;

    let _snapshot_guard = workspace.changes.block_snapshots().await;
    let commit = move |context: &Context| {
        let mut transaction = Transaction::begin(&context.workspace, &context.cancel, paths);
        let report = stage(&mut transaction)?;
        transaction.commit(report, |plan| record_plan(context, plan))
    };
    let change = context.clone().run_blocking(WorkKind::FileTool, commit).await?;
    Ok(to_output(change, &context))
}

/// Finishes a journalled change that a crash interrupted.
pub(super) async fn finish_plan(
    context: Context,
    plan: Arc<FilePlan>,
) -> Result<ToolOutput<String>, ToolError> {
    // The crash may have come before the plan was synced.
    sync_journal(&context.workspace.files).await.map_err(not_run)?;
    let finish =
        move |context: &Context| editing::finish_plan(&plan, &context.workspace, &context.cancel);
    let change = context.clone().run_blocking(WorkKind::FileTool, finish).await?;
    Ok(to_output(change, &context))
}

/// Blocks until `plan` is in the journal and on the disk.
fn record_plan(context: &Context, plan: FilePlan) -> Result<(), ToolError> {
    context.check_cancelled()?;
    let event = Event::FilesPlanned { call: Some(context.call), plan: plan.into() };
    context.record(event).blocking_recv().or(Err(ToolError::Cancelled))?;
    context.workspace.files.sync().map_err(not_run)
}

fn to_output(
    AppliedChange { report, seen }: AppliedChange,
    context: &Context,
) -> ToolOutput<String> {
    let summary = text::first_line(&report.replace('\n', "; "), 200);
    // Scripts seldom print an edit's report.
    let note = if context.returns_to_script() {
        LooseMatches::lines_in_report(&report)
    } else {
        String::new()
    };
    ToolOutput { seen, note, ..ToolOutput::new(report, summary) }
}
