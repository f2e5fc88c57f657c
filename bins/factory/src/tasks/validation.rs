//! Checks that a task works on this machine before anything is spent on it. A task must fail
//! untouched, and pass with its solution.

use std::path::Path;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use troupe_actors::Runtime;
use troupe_actors::router::TaskKind;

use super::task_dir::{TaskDir, TestResult};
use super::{Task, needs_harbor};
use crate::error::{Error, Result};
use crate::execution::RunContext;
use crate::runs::Run;
use crate::runs::files::{make_folder, remove_folder};

/// Whether one task can be used on this machine.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TaskValidation {
    pub(crate) task: String,
    /// How the router classifies the task's instruction.
    pub(crate) kind: Option<TaskKind>,
    pub(crate) has_solution: bool,
    /// Why the task cannot be used.
    pub(crate) problem: Option<String>,
}

/// Validates named tasks concurrently. A task that failed to load is reported as unusable.
pub(super) async fn validate_all(
    context: &RunContext<'_>,
    run: &Run,
    tasks: Vec<(String, Result<Arc<Task>>)>,
) -> Vec<TaskValidation> {
    let validations = tasks.into_iter().enumerate().map(|(index, (name, task))| async move {
        validate(&context.runtime, name, task, &run.path(format!("proof-{index}"))).await
    });
    stream::iter(validations).buffered(context.request.concurrency.get()).collect().await
}

async fn validate(
    runtime: &Runtime,
    name: String,
    task: Result<Arc<Task>>,
    root: &Path,
) -> TaskValidation {
    let mut validation =
        TaskValidation { task: name, kind: None, has_solution: false, problem: None };
    let task = match task {
        Ok(task) => task,
        Err(error) => return TaskValidation { problem: Some(error.to_string()), ..validation },
    };

    validation.kind = Some(TaskKind::from_prompt(&task.instruction));
    match test_before_and_after_solution(&TaskDir { runtime, task: &task, root }).await {
        Ok(has_solution) => validation.has_solution = has_solution,
        Err(error) => {
            let mut problem = error.to_string().replace(&*root.to_string_lossy(), "TRIAL");
            for command in &task.build.skipped {
                problem += &format!("\nSkipped: RUN {command}");
            }
            validation.problem = Some(problem);
        }
    }
    let _ = remove_folder(root);
    validation
}

/// Returns whether the task has a solution.
async fn test_before_and_after_solution(dir: &TaskDir<'_>) -> Result<bool> {
    let reset = async || {
        remove_folder(dir.root)?;
        make_folder(dir.root)?;
        dir.set_up().await
    };
    reset().await?;
    match dir.run_tests().await? {
        TestResult::Passed => return Err(Error::Failed("it passes untouched".into())),
        TestResult::NoReward(why) => return Err(Error::Failed(why)),
        TestResult::Failed(_) => reset().await?,
    }

    let has_solution = dir.task.folder.join("solution/solve.sh").exists();
    let solution_error = if has_solution { dir.run_solution().await? } else { None };
    if let Some(file) = dir.find_file_outside_workdir() {
        return Err(needs_harbor(format!("it has {} outside its last WORKDIR", file.display())));
    }
    if !has_solution {
        return Ok(false);
    }

    match dir.run_tests().await? {
        TestResult::Passed => Ok(true),
        TestResult::Failed(why) | TestResult::NoReward(why) => {
            let mut message = format!("it fails with its solution:\n{why}");
            if let Some(error) = solution_error {
                message += &format!("\nThe solution {error}");
            }
            Err(Error::Failed(message))
        }
    }
}
