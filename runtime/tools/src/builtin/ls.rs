use std::{fs, io};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use troupe_core::text;
use troupe_process::resources::WorkKind;

use crate::error::ToolError;
use crate::toolbox::{Access, Context, Tool, ToolOutput, permission};

pub(super) struct Ls;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    /// The project by default
    directory_path: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Entry {
    name: String,
    kind: Kind,
    size: u64,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    File,
    Directory,
    Symlink,
}

impl Tool for Ls {
    type Input = Input;
    type Value = Vec<Entry>;
    const NAME: &'static str = "LS";
    const DESCRIPTION: &'static str = include_str!("ls.md");
    const ACCESS: Access = Access::Reads;
    // This turns off the check by `ACCESS`, since `run` checks the path itself.
    const CHECKS_OWN_PERMISSIONS: bool = true;

    async fn run(
        &self,
        input: Input,
        context: Context,
    ) -> Result<ToolOutput<Vec<Entry>>, ToolError> {
        permission::require_read(&context, input.directory_path.as_deref()).await?;
        let name = input.directory_path.unwrap_or_else(|| ".".into());
        let folder = context.workspace.absolute(&name);

        let read_folder = move |_: &Context| list(&folder).map_err(ToolError::at(&name));
        let entries = context.run_blocking(WorkKind::FileTool, read_folder).await?;
        let summary = text::count(entries.len(), "item");
        Ok(ToolOutput::new(entries, summary))
    }

    fn render(entries: Vec<Entry>) -> String {
        let line = |Entry { name, kind, size }: &Entry| match kind {
            Kind::File => format!("{name} ({size} bytes)\n"),
            Kind::Directory => format!("{name}/\n"),
            Kind::Symlink => format!("{name} (link)\n"),
        };
        if entries.is_empty() { "(empty)".into() } else { entries.iter().map(line).collect() }
    }
}

fn list(folder: &std::path::Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (kind, size) = match entry.file_type()? {
            kind if kind.is_dir() => (Kind::Directory, 0),
            kind if kind.is_symlink() => (Kind::Symlink, 0),
            _ => (Kind::File, entry.metadata().map_or(0, |metadata| metadata.len())),
        };
        entries.push(Entry { name: entry.file_name().to_string_lossy().into_owned(), kind, size });
    }
    entries.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(entries)
}
