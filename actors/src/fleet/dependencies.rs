//! The results that a task gets from the tasks that it needs.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::OnceCell;
use troupe_fleet::{FleetError, TaskReport, format_dependency_results};

use crate::Error;
use crate::base::actor::run_blocking;

/// The reports of a task's dependencies. Tasks with the same needs share one value, since there
/// may be thousands of tasks and thousands of reports.
pub(super) struct DependencyResults {
    reports: Vec<Arc<TaskReport>>,
    /// The file for results that are too long for a prompt.
    overflow_file: PathBuf,
    prompt_text: OnceCell<String>,
}

impl DependencyResults {
    pub(super) fn new(reports: Vec<Arc<TaskReport>>, overflow_file: PathBuf) -> Arc<Self> {
        Arc::new(Self { reports, overflow_file, prompt_text: OnceCell::new() })
    }

    /// The text to append to the task's prompt. It is rendered on first use.
    pub(super) async fn prompt_text(self: &Arc<Self>) -> Result<&str, Error> {
        if self.reports.is_empty() {
            return Ok("");
        }
        let results = self.clone();
        let render = move || {
            let file = &results.overflow_file;
            format_dependency_results(&results.reports, file).map_err(FleetError::io_at(file))
        };
        Ok(self.prompt_text.get_or_try_init(|| run_blocking(render)).await?)
    }
}
