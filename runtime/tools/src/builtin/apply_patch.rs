use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::editing::Transaction;
use crate::patch::{self, FilePatch, Operation};
use crate::{Access, Context, Done, Tool, ToolError, Workspace};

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
    const ASKS_LEAVE: bool = true;

    async fn run(&self, input: Input, context: Context) -> Result<Done<String>, ToolError> {
        let (places, names) = {
            let patches = parse(&input.input)?;
            let places = patches.iter().map(|patch| places(&context.workspace, patch));
            (
                places.collect::<Result<Vec<_>, _>>()?,
                Vec::from_iter(patches.iter().map(|it| it.path.to_owned())),
            )
        };
        let paths = places.as_flattened().to_vec();
        context
            .change_files(&names, paths, move |it| apply(&parse(&input.input)?, &places, it))
            .await
    }
}

fn parse(input: &str) -> Result<Vec<FilePatch<'_>>, ToolError> {
    patch::parse(input).map_err(|error| ToolError::Input(error.to_string()))
}

fn apply(
    patches: &[FilePatch<'_>],
    places: &[[PathBuf; 2]],
    transaction: &mut Transaction<'_>,
) -> Result<String, ToolError> {
    let mut report = Vec::new();
    for (patch, places) in patches.iter().zip(places) {
        let line = stage(transaction, patch, places);
        report.push(
            line.map_err(|error| ToolError::Failed(format!("No file was changed. {error}")))?,
        );
    }
    Ok(report.join("\n"))
}

/// The real paths that `patch` reads from and writes to.
fn places(workspace: &Workspace, patch: &FilePatch<'_>) -> Result<[PathBuf; 2], ToolError> {
    let (name, from) = (patch.path, workspace.resolve(patch.path)?);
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

fn stage(
    transaction: &mut Transaction<'_>,
    patch: &FilePatch<'_>,
    [from, to]: &[PathBuf; 2],
) -> Result<String, ToolError> {
    let exists = |name| Err(ToolError::Failed(format!("{name} already exists.")));
    let (name, file) = (patch.path, transaction.file(from)?);
    let old = match patch.operation {
        Operation::Add if file.content.is_some() => return exists(name),
        Operation::Add => &[],
        Operation::Delete | Operation::Update { .. } => file.existing()?,
    };
    let new = match patch.operation {
        Operation::Delete if file.changed_outside => {
            let problem =
                format!("{name} has changed since you last read it; read it again first.");
            return Err(ToolError::Failed(problem));
        }
        Operation::Delete => None,
        _ => Some(patch.apply(old).map_err(|mismatch| file.explain(&mismatch))?),
    };
    let change = format!("({}){}", patch.size(), file.caveat());
    file.content = new;
    file.set_executable(patch.executable);
    match patch.operation {
        Operation::Add => Ok(format!("Added {name} {change}")),
        Operation::Delete => Ok(format!("Deleted {name}")),
        Operation::Update { move_to: Some(new_name) } if from != to => {
            let moved = (file.content.take(), file.mode);
            let target = transaction.file(to)?;
            if target.content.is_some() {
                return exists(new_name);
            }
            (target.content, target.mode) = moved;
            Ok(format!("Moved {name} to {new_name} {change}"))
        }
        Operation::Update { .. } => Ok(format!("Updated {name} {change}")),
    }
}
