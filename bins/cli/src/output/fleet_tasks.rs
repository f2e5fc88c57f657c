//! Short descriptions of a fleet's tasks, for every place that shows them.

use anstyle::Style;
use troupe_actors::fleet::{FleetProgress, TaskReport, TaskStatus};
use troupe_actors::text;

use super::style::{BAD, FAINT, GOOD, PLAIN, WARN, paint};

pub(crate) fn status_label(status: TaskStatus) -> (Style, &'static str) {
    match status {
        TaskStatus::Done => (GOOD, "done"),
        TaskStatus::Failed => (BAD, "failed"),
        TaskStatus::Skipped => (WARN, "skipped"),
        TaskStatus::Unfinished => (WARN, "unfinished"),
        TaskStatus::Running => (PLAIN, "running"),
        _ => (FAINT, "waiting"),
    }
}

/// A task's answer, or the reason that it has none, on one line.
pub(crate) fn result_summary(report: &TaskReport, max_chars: usize) -> String {
    let structured = report.structured.as_ref().map(ToString::to_string);
    let result = report.message().or(structured.as_deref()).unwrap_or(&report.answer);
    let words: Vec<_> = result.split_whitespace().take(max_chars).collect();
    text::first_line(&words.join(" "), max_chars)
}

/// A line of progress about one task, with the labels of successive lines aligned.
pub(crate) fn task_line((style, label): (Style, &str), task: &str, detail: &str) -> String {
    let label = paint(style, format_args!("{label:<10}"));
    format!("{label} {}  {}", paint(PLAIN, task), paint(FAINT, detail))
}

/// Such as `2 running, 0 done, 1 failed`. Only "done" is listed when its count is zero.
pub(crate) fn task_counts(progress: &FleetProgress) -> String {
    let counts = [
        (progress.running, "running"),
        (progress.waiting, "waiting"),
        (progress.done, "done"),
        (progress.failed, "failed"),
        (progress.skipped, "skipped"),
        (progress.unfinished, "unfinished"),
    ];
    let mut parts = Vec::new();
    for (count, label) in counts {
        if count > 0 || label == "done" {
            parts.push(format!("{count} {label}"));
        }
    }
    parts.join(", ")
}
