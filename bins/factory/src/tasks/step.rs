//! `factory tasks`: validates tasks, and reports which can be used.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use troupe_actors::{Outcome, text};

use super::{Suite, TaskValidation};
use crate::error::Result;
use crate::execution::RunContext;
use crate::report::{Document, StepResult, Tone};
use crate::runs::{RESULT_FILE, Run};
use crate::session_stats::variant_name;

/// How much of a problem fits in the table.
const CELL_CHARS: usize = 100;

#[derive(Serialize, Deserialize)]
pub(crate) struct TasksResult {
    tasks: Vec<TaskValidation>,
}

pub(crate) async fn run(
    context: &RunContext<'_>,
    run: &Run,
    sources: &[PathBuf],
    only: &[String],
) -> Result<TasksResult> {
    let validate = async {
        let suite = Suite::prepare(context, run, sources, only, &[]).await?;
        Ok(TasksResult { tasks: suite.proofs })
    };
    let result = run.load_or_compute(RESULT_FILE, validate).await?;
    Suite::remove_copies(run)?;
    Ok(result)
}

impl StepResult for TasksResult {
    const KIND: &str = "tasks";

    fn describe(&self, _: &Run, document: &mut Document) {
        let rows = self.tasks.iter().map(|validation| {
            let (tone, result) = match &validation.problem {
                Some(problem) => (Tone::Bad, text::first_line(problem, CELL_CHARS)),
                None if validation.has_solution => {
                    (Tone::Plain, "fails untouched, passes with its solution".into())
                }
                None => (Tone::Unsure, "fails untouched; it has no solution".into()),
            };
            let kind = validation.kind.map(variant_name).unwrap_or_default();
            (tone, [validation.task.clone(), kind, result])
        });
        document.table(["Task", "Kind", "Result"], rows);

        for TaskValidation { task, problem, .. } in &self.tasks {
            if let Some(problem) = problem
                && text::first_line(problem, CELL_CHARS) != *problem
            {
                document.heading(task).code(problem);
            }
        }
    }

    fn outcome(&self) -> Outcome {
        match self.tasks.iter().filter(|task| task.problem.is_some()).count() {
            0 => Outcome::Done,
            unusable => Outcome::Failed {
                message: format!("{} cannot be used here", text::count(unusable, "task")),
            },
        }
    }
}
