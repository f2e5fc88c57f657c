use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use troupe_core::text;

use crate::editing::{Transaction, replace};
use crate::{Access, Context, Done, Tool, ToolError};

pub(super) struct Edit;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    file_path: String,
    old_str: String,
    new_str: String,
    #[serde(default)]
    change_all: bool,
}

impl Tool for Edit {
    type Input = Input;
    type Value = String;
    const NAME: &'static str = "Edit";
    const DESCRIPTION: &'static str = include_str!("edit.md");
    const ACCESS: Access = Access::WritesFiles;
    const ASKS_LEAVE: bool = true;

    async fn run(&self, input: Input, context: Context) -> Result<Done<String>, ToolError> {
        let path = context.workspace.resolve(&input.file_path)?;
        let (names, paths) = ([input.file_path.clone()], vec![path.clone()]);
        context
            .change_files(&names, paths, move |transaction| edit(&input, &path, transaction))
            .await
    }
}

fn edit(
    input: &Input,
    path: &Path,
    transaction: &mut Transaction<'_>,
) -> Result<String, ToolError> {
    let Input { file_path: name, old_str, new_str, change_all } = input;
    if old_str.is_empty() {
        return Err(ToolError::Input(
            "`old_str` is empty; use Create to write a whole file".into(),
        ));
    } else if old_str == new_str {
        return Err(ToolError::Input("`old_str` and `new_str` are the same".into()));
    }
    let file = transaction.file(path)?;
    let replaced = replace(file.existing()?, old_str, new_str, *change_all)
        .map_err(|mismatch| file.explain(&mismatch))?;
    if file.content.replace(replaced.content) == file.content {
        let why = "Edit keeps the file's own line endings, indentation and quotes";
        return Err(ToolError::Failed(format!("{name} would not change: {why}.")));
    }
    let place = match replaced.count {
        1 => format!("at line {}", replaced.first_line),
        count => format!("in {}", text::count(count, "place")),
    };
    Ok(format!("Edited {name} {place}{}", file.caveat()))
}
