//! Fleets and their tasks, as tables and summaries for people.

use std::sync::Arc;

use troupe_actors::fleet::{
    FleetPlan, FleetProgress, FleetResult, StoredFleet, TaskReport, TaskStatus,
};
use troupe_actors::{Outcome, StopReason, text};

use super::results::dependencies;
use super::target::FleetTarget;
use crate::output::fleet_tasks::{result_summary, status_label, task_counts};
use crate::output::progress::refusal_lines;
use crate::output::resume_flags::rule_flags;
use crate::output::style::{
    BAD, FAINT, GOOD, PLAIN, WARN, format_cost, format_spending, paint, printable,
};
use crate::output::table::format_table;
use crate::output::time::format_local_time;

const MAX_ROWS: usize = 50;
const MAX_ID_CHARS: usize = 40;

pub(super) fn task_table(target: &FleetTarget, reports: &[Arc<TaskReport>]) -> String {
    let mut listed: Vec<_> = reports.iter().collect();
    // When some tasks must be left out, those that need attention come first.
    if listed.len() > MAX_ROWS {
        listed.sort_by_key(|report| match report.status {
            TaskStatus::Failed => 0,
            TaskStatus::Running => 1,
            TaskStatus::Skipped => 2,
            TaskStatus::Unfinished => 3,
            _ => 4,
        });
    }

    let mut rows = Vec::new();
    for report in listed.into_iter().take(MAX_ROWS) {
        let (style, status) = status_label(report.status);
        let has_started = report.session_id.is_some();
        let has_cost = has_started && report.tally.cost_usd.is_some();
        let cells = [
            text::first_line(&report.task, MAX_ID_CHARS),
            status.into(),
            report.session_id.as_ref().map(ToString::to_string).unwrap_or_default(),
            if has_started { report.tally.all_turns().to_string() } else { String::new() },
            if has_cost { format_cost(&report.tally) } else { String::new() },
            report.kept.as_ref().map(|kept| kept.branch.clone()).unwrap_or_default(),
            result_summary(report, 70),
        ];
        rows.push((if style == GOOD { PLAIN } else { style }, cells));
    }
    let headings = ["TASK", "STATUS", "SESSION", "TURNS", "COST", "BRANCH", "RESULT"];
    let full_list = target.command("status") + " -o csv";
    format_table(headings, rows) + &omission_note(reports.len(), &full_list)
}

/// The tasks that a dry run has found.
pub(super) fn plan_table(plan: &FleetPlan) -> String {
    let mut rows = Vec::new();
    for task in plan.tasks.iter().take(MAX_ROWS) {
        let model = task.model.as_ref().map(ToString::to_string).unwrap_or_default();
        let cells = [
            text::first_line(&task.id, MAX_ID_CHARS),
            text::first_line(&dependencies(task).join(" "), 30),
            text::first_line(&model, 40),
            task.auto.map(|level| level.to_string()).unwrap_or_default(),
            if task.has_worktree() { "yes".into() } else { String::new() },
            text::first_line(task.verify.as_deref().unwrap_or_default().trim(), 40),
            text::first_line(task.prompt.trim(), 70),
        ];
        rows.push((PLAIN, cells));
    }
    let headings = ["TASK", "NEEDS", "MODEL", "AUTO", "WORKTREE", "VERIFY", "PROMPT"];
    let table = format_table(headings, rows) + &omission_note(plan.tasks.len(), "-o json");

    let mut summary = format!(
        "{}, {} at a time",
        text::count(plan.tasks.len(), "task"),
        plan.concurrency_limit()
    );
    if let Some(max_cost) = plan.budget.cost {
        summary += &format!(", for at most ${}", f64::from(max_cost));
    }
    format!("{table}\n{summary}. Nothing was run.\n")
}

/// `start_subcommand` is what to suggest if there are no fleets.
pub(super) fn fleet_table(fleets: &[StoredFleet], start_subcommand: &str) -> String {
    if fleets.is_empty() {
        return format!("No fleets yet. Start one with `troupe fleet {start_subcommand} FILE`.\n");
    }
    let mut rows = Vec::new();
    for fleet in fleets {
        let cells = [
            fleet.id.clone(),
            format_local_time(fleet.updated.into()),
            fleet_state(fleet).into(),
            format_cost(&fleet.progress.tally),
            fleet.cwd.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            task_counts(&fleet.progress),
        ];
        rows.push((PLAIN, cells));
    }
    format_table(["FLEET", "UPDATED", "STATUS", "COST", "FOLDER", "TASKS"], rows)
}

/// How a run of a fleet ended, and what the user can do next.
pub(super) fn run_summary(target: &FleetTarget, result: &FleetResult) -> String {
    let FleetResult { outcome, progress, duration, tasks, .. } = result;
    let heading = match outcome {
        Outcome::Stopped { message, .. } => {
            format!("{} {}\n", paint(WARN, "Stopped:"), printable(message))
        }
        Outcome::Failed { message } => format!("{} {}\n", paint(BAD, "error:"), printable(message)),
        _ => paint(GOOD, "Done · "),
    };
    let budget_flag = match outcome {
        Outcome::Stopped { reason: StopReason::MaxCost, .. } => " --max-cost MORE",
        Outcome::Stopped { reason: StopReason::MaxTokens, .. } => " --max-tokens MORE",
        Outcome::Stopped { reason: StopReason::MaxTurns, .. } => " --max-turns MORE",
        _ => "",
    };

    let seconds = duration.as_secs_f64();
    let totals =
        format!("{} · {} · {seconds:.1}s", task_counts(progress), format_spending(&progress.tally));
    let steps = next_steps(target, progress, tasks, budget_flag);
    format!("{heading}{}\n{}{steps}", paint(FAINT, totals), refused_calls(tasks))
}

/// A stored fleet's state, and what the user can do next.
pub(super) fn status_summary(target: &FleetTarget, fleet: &StoredFleet) -> String {
    let StoredFleet { id, progress, tasks, .. } = fleet;
    let mut summary = format!(
        "Fleet {id}: {} · {} · {}\n",
        fleet_state(fleet),
        task_counts(progress),
        format_spending(&progress.tally)
    );
    if let Some(cause) = &fleet.retrying {
        summary += &paint(WARN, format_args!("Requests are waiting to be sent again: {cause}"));
        summary += "\n";
    }
    summary += &refused_calls(tasks);
    if !fleet.is_running {
        summary += &next_steps(target, progress, tasks, "");
    }
    summary
}

fn fleet_state(fleet: &StoredFleet) -> &'static str {
    if fleet.retrying.is_some() {
        "retrying"
    } else if fleet.is_running {
        "running"
    } else if fleet.progress.waiting + fleet.progress.unfinished > 0 {
        "stopped"
    } else if fleet.progress.failed > 0 {
        "failed"
    } else {
        "done"
    }
}

/// Even a task that is done may have left out the work that it had no permission for.
fn refused_calls(tasks: &[Arc<TaskReport>]) -> String {
    let calls: Vec<_> = tasks.iter().flat_map(|task| &task.refused).collect();
    let affected = tasks.iter().filter(|task| !task.refused.is_empty()).count();
    refusal_lines(&calls, &format!(" in {}", text::count(affected, "task")))
}

/// `budget_flag` is added to the resume command, if a budget has stopped the fleet.
fn next_steps(
    target: &FleetTarget,
    progress: &FleetProgress,
    tasks: &[Arc<TaskReport>],
    budget_flag: &str,
) -> String {
    let resume = target.command("resume");
    let rules = if target.is_local() { rule_flags() } else { String::new() };
    let mut steps = Vec::new();
    if progress.waiting + progress.unfinished > 0 {
        steps.push(format!("To go on: {resume}{budget_flag}{rules}"));
    }
    if progress.failed > 0 {
        steps.push(format!(
            "To retry the failed tasks: {resume} --failed{rules}\n\
             That does not read the file again; to use an edited one, start a new fleet."
        ));
    }
    if tasks.iter().any(|task| task.status == TaskStatus::Done && task.kept.is_some()) {
        steps.push(format!("To join the branches: {}", target.command("merge")));
    }

    let steps: String = steps.iter().map(|step| paint(FAINT, step) + "\n").collect();
    worktree_notes(target, tasks) + &steps
}

/// Warnings about the work that tasks have left outside their branches.
fn worktree_notes(target: &FleetTarget, tasks: &[Arc<TaskReport>]) -> String {
    let mut lines = Vec::new();
    for report in tasks {
        let Some(kept) = &report.kept else { continue };
        let notes: Vec<_> =
            kept.uncommitted.iter().chain(&kept.notes).map(String::as_str).collect();
        if notes.is_empty() {
            continue;
        }
        let mut line = format!("{}: {}", report.task, notes.join("; "));
        if let Some(folder) = kept.folder() {
            line += &format!(" ({})", folder.display());
        }
        lines.push(line);
    }

    let listed: String = lines.iter().take(MAX_ROWS).map(|line| paint(WARN, line) + "\n").collect();
    listed + &omission_note(lines.len(), &(target.command("status") + " -o json"))
}

/// A line that says how to list all `total` entries, if [`MAX_ROWS`] has cut some off.
fn omission_note(total: usize, full_list: &str) -> String {
    match total.saturating_sub(MAX_ROWS) {
        0 => String::new(),
        omitted => {
            paint(FAINT, format_args!("… and {omitted} more; `{full_list}` lists all")) + "\n"
        }
    }
}
