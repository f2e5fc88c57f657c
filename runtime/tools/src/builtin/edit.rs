use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use troupe_core::text;

use crate::documents::replace;
use crate::editing::Transaction;
use crate::error::ToolError;
use crate::toolbox::{Access, Context, Tool, ToolOutput, change_files};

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
    const CHECKS_OWN_PERMISSIONS: bool = true;

    async fn run(&self, input: Input, context: Context) -> Result<ToolOutput<String>, ToolError> {
        let path = context.workspace.resolve(&input.file_path)?;
        let names = [input.file_path.clone()];
        let paths = vec![path.clone()];
        change_files(context, &names, paths, move |transaction| edit(&input, &path, transaction))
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
    }
    if old_str == new_str {
        return Err(ToolError::Input("`old_str` and `new_str` are the same".into()));
    }

    let file = transaction.file(path)?;
    let replaced = replace(path, file.existing_content()?, old_str, new_str, *change_all)
        .map_err(|mismatch| file.mismatch_error(&mismatch))?;
    if file.existing_content()? == replaced.content {
        let why = "Edit keeps the file's own line endings, indentation and quotes";
        return Err(ToolError::Failed(format!("{name} would not change: {why}.")));
    }
    file.after.content = Some(replaced.content);
    let place = match replaced.count {
        1 => format!("at line {}", replaced.first_line),
        count => format!("in {}", text::count(count, "place")),
    };
    let loose = replaced.loose_matches.report_suffix();
    Ok(format!("Edited {name} {place}{loose}{}", file.outside_change_note()))
}
