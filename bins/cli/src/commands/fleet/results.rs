//! A fleet's tasks and results, as JSON and as CSV.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use serde_json::{Map, Value, json};
use troupe_actors::Outcome;
use troupe_actors::fleet::{FleetPlan, FleetTask, TaskReport};

use crate::output::cache_report::round_noise;
use crate::output::console;
use crate::output::fleet_tasks::status_label;
use crate::output::result::{refused_json, result_json};
use crate::output::style::printable;

/// The names and values of the row of input that a task was made from.
type InputRow = [(String, String)];

/// The result object of `exec`, with a task's own fields added. `is_earlier` marks a task that
/// ended before this run of the fleet.
pub(super) fn task_result_json(fleet_id: &str, report: &TaskReport, is_earlier: bool) -> Value {
    let outcome = report.outcome.as_ref();
    let mut object = result_json(
        outcome.unwrap_or(&Outcome::Done),
        &answer(report),
        report.tally,
        report.kept.as_ref(),
    );
    if outcome.is_none() {
        object["subtype"] = json!("pending");
    }
    object["session_id"] = json!(report.session_id);
    object["duration_ms"] = json!(report.duration.as_millis() as u64);
    object["structured_output"] = json!(report.structured);
    object["files_changed"] = json!(report.files_changed);
    object["refused"] = refused_json(&report.refused);
    object["task"] = json!(report.task);
    object["fleet_id"] = json!(fleet_id);
    object["status"] = json!(report.status);
    object["attempts"] = json!(report.attempts);
    object["row"] = input_row_json(&report.row);
    if let Some(worker) = &report.worker {
        object["worker"] = json!(worker);
    }
    object["earlier"] = json!(is_earlier);
    object
}

/// A task as `--dry-run` prints it.
pub(super) fn planned_task_json(task: &FleetTask) -> Value {
    json!({
        "type": "task",
        "task": task.id,
        "prompt": task.prompt,
        "needs": dependencies(task),
        "model": task.model,
        "auto": task.auto,
        "verify": task.verify,
        "attempts": task.attempts.map_or(1, u32::from),
        "worktree": task.has_worktree(),
        "git": task.git,
        "commit": task.commit,
        "setup": task.setup,
        "row": input_row_json(&task.row),
    })
}

pub(super) fn print_results_csv(reports: &[Arc<TaskReport>]) -> io::Result<()> {
    let heading = [
        "task",
        "status",
        "result",
        "message",
        "attempts",
        "turns",
        "cost_usd",
        "duration_ms",
        "branch",
        "session_id",
    ];
    let mut records = Vec::new();
    for report in reports {
        let (_, status) = status_label(report.status);
        let cost = report.tally.cost_usd.map(round_noise);
        let cells = vec![
            report.task.clone(),
            status.into(),
            answer(report),
            report.message().unwrap_or_default().into(),
            report.attempts.to_string(),
            report.tally.all_turns().to_string(),
            cost.map(|cost| cost.to_string()).unwrap_or_default(),
            report.duration.as_millis().to_string(),
            report.kept.as_ref().map(|kept| kept.branch.clone()).unwrap_or_default(),
            report.session_id.as_ref().map(ToString::to_string).unwrap_or_default(),
        ];
        records.push((cells, &*report.row));
    }
    print_csv(&heading, &records)
}

pub(super) fn print_plan_csv(plan: &FleetPlan) -> io::Result<()> {
    let mut records = Vec::new();
    for task in &plan.tasks {
        let cells = vec![task.id.clone(), dependencies(task).join(" "), task.prompt.clone()];
        records.push((cells, &*task.row));
    }
    print_csv(&["task", "needs", "prompt"], &records)
}

/// Each record has its own cells, and then a `row.NAME` column for each column of the input.
fn print_csv(heading: &[&str], records: &[(Vec<String>, &InputRow)]) -> io::Result<()> {
    let mut seen = HashSet::new();
    let names = records.iter().flat_map(|(_, row)| row.iter().map(|(name, _)| name));
    let input_columns: Vec<_> = names.filter(|name| seen.insert(*name)).collect();

    let mut csv = csv::Writer::from_writer(Vec::new());
    let heading = heading.iter().map(ToString::to_string);
    csv.write_record(heading.chain(input_columns.iter().map(|name| format!("row.{name}"))))?;
    for (cells, row) in records {
        let input_value = |column: &&String| {
            row.iter().find(|(name, _)| name == *column).map_or("", |(_, value)| value)
        };
        let cells = cells.iter().map(String::as_str).chain(input_columns.iter().map(input_value));
        csv.write_record(cells.map(escape_formula))?;
    }

    let bytes = csv.into_inner().map_err(csv::IntoInnerError::into_error)?;
    if io::stdout().is_terminal() {
        console::stdout().write_all(printable(&String::from_utf8_lossy(&bytes)).as_bytes())
    } else {
        console::stdout().write_all(&bytes)
    }
}

/// Keeps a spreadsheet from running text as a formula. Negative numbers stay numbers.
fn escape_formula(cell: &str) -> String {
    let looks_like_formula =
        cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    let is_number = cell.starts_with('-') && cell.parse::<f64>().is_ok_and(f64::is_finite);
    if looks_like_formula && !is_number { format!("'{cell}") } else { cell.into() }
}

fn answer(report: &TaskReport) -> String {
    report.structured.as_ref().map_or_else(|| report.answer.clone(), Value::to_string)
}

pub(super) fn dependencies(task: &FleetTask) -> Vec<String> {
    task.needs.iter().map(ToString::to_string).collect()
}

fn input_row_json(row: &InputRow) -> Value {
    Map::from_iter(row.iter().map(|(name, value)| (name.clone(), json!(value)))).into()
}
