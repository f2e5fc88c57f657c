//! The text that a fleet adds to a task's prompt.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use troupe_core::named_hosts::TASK_RESULTS_HEADING;
use troupe_core::text;

use crate::TaskReport;

/// The most characters that the results of other tasks may add to a prompt.
const MAX_RESULT_CHARS: usize = 100_000;
/// A result that is truncated to fewer characters is useless.
const MIN_CHARS_PER_RESULT: usize = 400;

/// Formats the results of the tasks that a task `needs`, to follow its prompt. If the results are too
/// long, they are truncated, and written in full to the file `overflow`.
pub fn format_dependency_results(needs: &[Arc<TaskReport>], overflow: &Path) -> io::Result<String> {
    let whole = |report: &TaskReport| {
        report.structured.clone().unwrap_or_else(|| report.answer.as_str().into())
    };
    let all: String = needs.iter().map(|report| result_line(report, whole(report))).collect();
    let heading = TASK_RESULTS_HEADING;
    if all.len() <= MAX_RESULT_CHARS {
        return Ok(format!("\n\n{heading}:\n{}", all.trim_end()));
    }

    std::fs::File::create(overflow)?.write_all(all.as_bytes())?;
    let share = (MAX_RESULT_CHARS / needs.len()).max(MIN_CHARS_PER_RESULT);
    let shortened = needs
        .iter()
        .take(MAX_RESULT_CHARS / share)
        .map(|report| result_line(report, text::clip(&report.answer, share).into()));
    Ok(format!(
        "\n\n{heading}. They are cut short here, and all {} are whole in {}:\n{}",
        needs.len(),
        overflow.display(),
        shortened.collect::<String>().trim_end()
    ))
}

fn result_line(report: &TaskReport, result: Value) -> String {
    let mut object = json!({"task": report.task, "result": result});
    if let Some(kept) = &report.kept {
        object["branch"] = kept.branch.as_str().into();
    }
    format!("{object}\n")
}
