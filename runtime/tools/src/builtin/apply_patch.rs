use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::documents;
use crate::editing::{LooseMatches, Transaction};
use crate::error::ToolError;
use crate::patch::{self, FilePatch, Operation};
use crate::toolbox::{Access, Context, Tool, ToolOutput, change_files};
use crate::workspace::Workspace;

pub(super) struct ApplyPatch;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    input: String,
}

impl Tool for ApplyPatch {
    type Input = Input;
    type Value = String;
    const NAME: &'static str = "ApplyPatch";
    const DESCRIPTION: &'static str = include_str!("apply_patch.md");
    const ACCESS: Access = Access::WritesFiles;
    const CHECKS_OWN_PERMISSIONS: bool = true;

    async fn run(&self, input: Input, context: Context) -> Result<ToolOutput<String>, ToolError> {
        let mut names = Vec::new();
        let mut real_paths = Vec::new();
        for patch in parse(&input.input)? {
            names.push(patch.path.to_owned());
            real_paths.push(resolve_paths(&context.workspace, &patch)?);
        }

        let paths = real_paths.as_flattened().to_vec();
        change_files(context, &names, paths, move |transaction| {
            stage_all(&parse(&input.input)?, &real_paths, transaction)
        })
        .await
    }
}

fn parse(input: &str) -> Result<Vec<FilePatch<'_>>, ToolError> {
    patch::parse(input).map_err(|error| ToolError::Input(error.to_string()))
}

fn stage_all(
    patches: &[FilePatch<'_>],
    real_paths: &[[PathBuf; 2]],
    transaction: &mut Transaction<'_>,
) -> Result<String, ToolError> {
    let mut report = Vec::new();
    for (patch, paths) in patches.iter().zip(real_paths) {
        let line = stage(transaction, patch, paths)
            .map_err(|error| ToolError::Failed(format!("No file was changed. {error}")))?;
        report.push(line);
    }
    // Only the end result counts, since a file may be deleted and added again, or moved.
    for path in real_paths.as_flattened() {
        let checked = transaction.file(path)?.check_document(path);
        checked.map_err(|error| ToolError::Failed(format!("No file was changed. {error}")))?;
    }
    Ok(report.join("\n"))
}

/// The real paths that `patch` reads from and writes to.
fn resolve_paths(workspace: &Workspace, patch: &FilePatch<'_>) -> Result<[PathBuf; 2], ToolError> {
    let name = patch.path;
    let from = workspace.resolve(name)?;
    let (to, removes) = match patch.operation {
        Operation::Update { move_to: Some(to) } => (workspace.resolve(to)?, true),
        ref other => (from.clone(), *other == Operation::Delete),
    };

    // Following the link here would remove a file that the patch does not name.
    if removes && workspace.absolute(name).is_symlink() {
        let problem =
            format!("No file was changed. {name} is a link; move or remove it with Execute.");
        return Err(ToolError::Failed(problem));
    }
    Ok([from, to])
}

/// Stages the change to one file, and returns its line of the report.
fn stage(
    transaction: &mut Transaction<'_>,
    patch: &FilePatch<'_>,
    [from, to]: &[PathBuf; 2],
) -> Result<String, ToolError> {
    let exists = |name| Err(ToolError::Failed(format!("{name} already exists.")));
    let name = patch.path;
    let file = transaction.file(from)?;
    let old = match patch.operation {
        Operation::Add if file.after.content.is_some() => return exists(name),
        Operation::Add => &[],
        Operation::Delete | Operation::Update { .. } => file.existing_content()?,
    };
    let mut loose_matches = LooseMatches::default();
    let new = match patch.operation {
        Operation::Delete if file.changed_outside => {
            let problem =
                format!("{name} has changed since you last read it; read it again first.");
            return Err(ToolError::Failed(problem));
        }
        Operation::Delete => None,
        _ => {
            let patched = documents::patch(from, old, |text| patch.apply(text, &mut loose_matches));
            Some(patched.map_err(|mismatch| file.mismatch_error(&mismatch))?)
        }
    };

    let loose = loose_matches.report_suffix();
    let change = format!("({}){loose}{}", patch.line_counts(), file.outside_change_note());
    file.after.content = new;
    file.set_executable(patch.executable);

    match patch.operation {
        Operation::Add => Ok(format!("Added {name} {change}")),
        Operation::Delete => Ok(format!("Deleted {name}")),
        Operation::Update { move_to: Some(new_name) } if from != to => {
            let content = file.after.content.take();
            let mode = file.after.mode;
            let target = transaction.file(to)?;
            if target.after.content.is_some() {
                return exists(new_name);
            }
            target.after.content = content;
            target.after.mode = mode;
            Ok(format!("Moved {name} to {new_name} {change}"))
        }
        Operation::Update { .. } => Ok(format!("Updated {name} {change}")),
    }
}
