//! What a task's agent is told beyond its prompt, and what its branch is called.

use std::io::{
    Write, {self},
};
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use troupe_core::named_hosts::{FAILED_CHECK_OPENING, TASK_RESULTS_HEADING};
use troupe_core::{Digest, text};

use crate::TaskReport;

/// What the results of other tasks may put in a prompt.
const RESULT_CHARS: usize = 100_000;
/// A result that is cut shorter says nothing.
const LEAST_SHARE: usize = 400;
const SLUG_CHARS: usize = 60;

/// What follows a prompt: the results of the tasks that it `needs`. If they are too long to give whole,
/// all of them are written to `overflow`.
pub fn results_of(needs: &[Arc<TaskReport>], overflow: &Path) -> io::Result<String> {
    let whole = |report: &TaskReport| {
        report.structured.clone().unwrap_or_else(|| report.answer.as_str().into())
    };
    let all: String = needs.iter().map(|report| line(report, whole(report))).collect();
    let heading = TASK_RESULTS_HEADING;
    if all.len() <= RESULT_CHARS {
        return Ok(format!("\n\n{heading}:\n{}", all.trim_end()));
    }
    std::fs::File::create(overflow)?.write_all(all.as_bytes())?;
    let share = (RESULT_CHARS / needs.len()).max(LEAST_SHARE);
    let cut = needs
        .iter()
        .take(RESULT_CHARS / share)
        .map(|it| line(it, text::clip(&it.answer, share).into()));
    Ok(format!(
        "\n\n{heading}. They are cut short here, and all {} are whole in {}:\n{}",
        needs.len(),
        overflow.display(),
        cut.collect::<String>().trim_end()
    ))
}

fn line(report: &TaskReport, result: Value) -> String {
    let mut object = json!({"task": report.task, "result": result});
    if let Some(kept) = &report.kept {
        object["branch"] = kept.branch.as_str().into();
    }
    format!("{object}\n")
}

/// What an agent is told when its answer did not pass `command`.
pub fn retry_prompt(command: &str, problem: &str) -> String {
    format!(
        "{FAILED_CHECK_OPENING}, `{command}`, {problem}\n\nFix the cause, not the check. Then give your whole answer again."
    )
}

/// The branch of a task. Whatever its id holds, this is a valid name that no other id gets.
pub fn branch_name(fleet: &str, task: &str) -> String {
    let words = task
        .split(|it: char| !it.is_ascii_alphanumeric() && it != '_')
        .filter(|word| !word.is_empty());
    let slug = Vec::from_iter(words).join("-");
    match text::head(&slug, SLUG_CHARS) {
        slug if slug == task => format!("troupe/{fleet}/{slug}"),
        "" => format!("troupe/{fleet}/task--{:.8}", Digest::of(task).to_string()),
        slug => format!("troupe/{fleet}/{slug}--{:.8}", Digest::of(task).to_string()),
    }
}
