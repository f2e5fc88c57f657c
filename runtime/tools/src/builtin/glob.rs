use std::path::Path;
use std::sync::Mutex;

use schemars::JsonSchema;
use serde::Deserialize;
use troupe_core::text;

use crate::walk::{self, Filter};
use crate::{Access, Context, Done, Tool, ToolError, lock};

const MAX_PATHS: usize = 500_000;

pub(super) struct Glob;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    #[schemars(with = "Vec<String>")]
    patterns: Patterns,
    /// Where to look; the project by default
    folder: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of glob patterns")]
enum Patterns {
    One(String),
    Many(Vec<String>),
}

impl Tool for Glob {
    type Input = Input;
    type Value = Vec<String>;
    const NAME: &'static str = "Glob";
    const DESCRIPTION: &'static str = include_str!("glob.md");
    const ACCESS: Access = Access::Reads;
    const ASKS_LEAVE: bool = true;

    async fn run(&self, input: Input, context: Context) -> Result<Done<Vec<String>>, ToolError> {
        context.permit_reading(input.folder.as_deref()).await?;
        let paths = context.blocking(move |context| find(input, context)).await?;
        let summary = text::count(paths.len(), "file");
        Ok(Done::new(paths, summary))
    }

    fn render(paths: Vec<String>) -> String {
        if paths.is_empty() {
            "No files match. Ignored ones are skipped; LS shows them.".into()
        } else {
            paths.join("\n")
        }
    }
}

fn find(input: Input, context: &Context) -> Result<Vec<String>, ToolError> {
    let (workspace, name) = (&context.workspace, input.folder.as_deref().unwrap_or("."));
    let start = workspace.absolute(name).canonicalize().map_err(ToolError::at(name))?;
    let patterns = match input.patterns {
        Patterns::One(pattern) => vec![pattern],
        Patterns::Many(patterns) => patterns,
    };
    if let Some(absolute) = patterns.iter().find(|it| it.starts_with('/') || it.starts_with("../"))
    {
        let problem = format!("`{absolute}` must be relative; give the folder as `folder`");
        return Err(ToolError::Input(problem));
    }
    let (filter, found) = (Filter::new(patterns)?, Mutex::new(Vec::new()));
    walk::files(context, &start, || {
        |file: &Path| {
            if filter.allows(file, &start, &workspace.root) {
                let (name, mut found) = (walk::name(file, &workspace.root), lock(&found));
                if found.len() <= MAX_PATHS {
                    found.push(name);
                }
            }
        }
    })?;
    let mut paths = std::mem::take(&mut *lock(&found));
    if paths.len() > MAX_PATHS {
        return Err(ToolError::Failed(format!(
            "Over {MAX_PATHS} files match; narrow the patterns."
        )));
    }
    paths.sort_unstable();
    Ok(paths)
}
