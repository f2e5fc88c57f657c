use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::Deserialize;
use troupe_core::text;
use troupe_process::resources::WorkKind;

use crate::error::ToolError;
use crate::lock;
use crate::search::walk::skipped::{self, SkipReason};
use crate::search::walk::{self, Filter, FoundFile, Query, Visitor};
use crate::toolbox::{Access, Context, Tool, ToolOutput, permission};

const MAX_PATHS: usize = 500_000;

pub(super) struct Glob;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    #[schemars(with = "Vec<String>")]
    patterns: Patterns,
    /// Where to look; the project by default
    folder: Option<String>,
    #[serde(default)]
    include_ignored: bool,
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
    const CHECKS_OWN_PERMISSIONS: bool = true;

    async fn run(
        &self,
        input: Input,
        context: Context,
    ) -> Result<ToolOutput<Vec<String>>, ToolError> {
        permission::require_read(&context, input.folder.as_deref()).await?;
        let start = walk::resolve_start(input.folder.as_deref(), &context).await?;
        if start.is_file() {
            return Err(ToolError::Input("`folder` is a file".into()));
        }

        let patterns = match input.patterns {
            Patterns::One(pattern) => vec![pattern],
            Patterns::Many(patterns) => patterns,
        };
        let filter = Filter::new(patterns, &start, context.project())?;
        let query = Query { start, filter, includes_ignored: input.include_ignored };

        let names = Arc::new(FileNames::default());
        let walked = walk::visit_files(query, names.clone(), &context).await?;
        let paths = context.run_blocking(WorkKind::Search, move |_| names.take_sorted()).await?;
        let note = skipped::note(&walked.skipped.lines(!paths.is_empty()));
        let summary = text::count(paths.len(), "file");
        Ok(ToolOutput { note, ..ToolOutput::new(paths, summary) })
    }

    fn render(paths: Vec<String>) -> String {
        if paths.is_empty() { "No files match.".into() } else { paths.join("\n") }
    }
}

#[derive(Default)]
struct FileNames(Mutex<Vec<String>>);

impl Visitor for FileNames {
    fn for_thread(&self) -> impl FnMut(FoundFile<'_>) -> Result<(), SkipReason> {
        |file| {
            let mut names = lock(&self.0);
            if names.len() <= MAX_PATHS {
                names.push(file.name);
            }
            Ok(())
        }
    }
}

impl FileNames {
    fn take_sorted(&self) -> Result<Vec<String>, ToolError> {
        let mut names = std::mem::take(&mut *lock(&self.0));
        if names.len() > MAX_PATHS {
            return Err(ToolError::Failed(format!(
                "Over {MAX_PATHS} files match; narrow the patterns."
            )));
        }
        names.sort_unstable();
        Ok(names)
    }
}
