use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use troupe_core::text;

use crate::documents::overwrite_problem;
use crate::editing::{BOM, Transaction, is_utf16};
use crate::error::ToolError;
use crate::toolbox::{Access, Context, Tool, ToolOutput, change_files};

pub(super) struct Create;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    file_path: String,
    content: String,
}

impl Tool for Create {
    type Input = Input;
    type Value = String;
    const NAME: &'static str = "Create";
    const DESCRIPTION: &'static str = include_str!("create.md");
    const ACCESS: Access = Access::WritesFiles;
    const CHECKS_OWN_PERMISSIONS: bool = true;

    async fn run(&self, input: Input, context: Context) -> Result<ToolOutput<String>, ToolError> {
        let name = &input.file_path;
        if name.ends_with('/') {
            return Err(ToolError::Input(format!("{name} names a folder; give a file in it")));
        }

        let path = context.workspace.resolve(name)?;
        let names = [name.clone()];
        let paths = vec![path.clone()];
        change_files(context, &names, paths, move |transaction| create(&input, &path, transaction))
            .await
    }
}

fn create(
    input: &Input,
    path: &Path,
    transaction: &mut Transaction<'_>,
) -> Result<String, ToolError> {
    let Input { file_path: name, content } = input;
    let file = transaction.file(path)?;
    let refuse = |reason| Err(ToolError::Failed(format!("{name} was not overwritten: {reason}")));
    let old = file.after.content.as_deref();
    if file.changed_outside {
        return refuse("it has changed since you last read it. Read it again first.");
    }
    if old.is_some_and(|old| is_lossy_copy(old, content)) {
        return refuse("it is not UTF-8, and writing back what Read gave would damage it.");
    }
    if let Some(problem) = overwrite_problem(path, old.unwrap_or_default(), content.as_bytes()) {
        return Err(ToolError::Failed(format!("{name} was not written: {problem}")));
    }

    let verb = if old.is_some() { "Overwrote" } else { "Created" };
    let summary = format!("{verb} {name} ({})", text::count(content.lines().count(), "line"));
    // Read hides a byte order mark, so the model cannot know to keep it.
    let keeps_bom = old.is_some_and(|old| old.starts_with(BOM)) && !content.starts_with('\u{feff}');
    file.after.content = Some([if keeps_bom { BOM } else { b"" }, content.as_bytes()].concat());
    Ok(summary)
}

/// Whether `new` may be a lossily decoded copy of `old`, so that writing it back would corrupt the
/// file.
fn is_lossy_copy(old: &[u8], new: &str) -> bool {
    is_utf16(old) || (new.contains(char::REPLACEMENT_CHARACTER) && str::from_utf8(old).is_err())
}
