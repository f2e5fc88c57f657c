//! Fleets and their tasks, for people to read.

use std::sync::Arc;

use anstyle::Style;
use troupe_actors::fleet::{
    FleetPlan, FleetProgress, FleetResult, StoredFleet, TaskReport, TaskStatus,
};
use troupe_actors::{Outcome, StopReason, text};

use crate::columns::lay_out;
use crate::nats::Nats;
use crate::progress::refusal_lines;
use crate::progress::style::{BAD, FAINT, GOOD, PLAIN, WARN, cost, paint, printable, spending};
use crate::sessions::local_time;

/// A longer table shows only so many tasks, those that need attention first.
const ROWS: usize = 50;
const ID_CHARS: usize = 40;

/// A fleet, as the commands that are suggested for it name it.
pub(super) struct Target {
    pub(super) id: String,
    /// The flags for its server, if it is on one.
    pub(super) place: String,
}

impl Target {
    pub(super) fn local(id: &str) -> Self {
        Self { id: id.into(), place: String::new() }
    }

    pub(super) fn remote(id: &str, nats: &Nats) -> Self {
        Self { id: id.into(), place: nats.flags() }
    }

    pub(super) fn command(&self, verb: &str) -> String {
        format!("troupe fleet {verb} {}{}", self.id, self.place)
    }
}

pub(super) fn look(status: TaskStatus) -> (Style, &'static str) {
    match status {
        TaskStatus::Done => (GOOD, "done"),
        TaskStatus::Failed => (BAD, "failed"),
        TaskStatus::Skipped => (WARN, "skipped"),
        TaskStatus::Unfinished => (WARN, "unfinished"),
        TaskStatus::Running => (PLAIN, "running"),
        _ => (FAINT, "waiting"),
    }
}

/// Its answer, or why it has none, on one line.
pub(super) fn gist(report: &TaskReport, chars: usize) -> String {
    let structured = report.structured.as_ref().map(ToString::to_string);
    let words = report.message().or(structured.as_deref()).unwrap_or(&report.answer);
    text::first_line(&Vec::from_iter(words.split_whitespace().take(chars)).join(" "), chars)
}

pub(crate) fn counts(progress: &FleetProgress) -> String {
    let FleetProgress { running, waiting, done, failed, skipped, unfinished, .. } = *progress;
    let all = [
        (running, "running"),
        (waiting, "waiting"),
        (done, "done"),
        (failed, "failed"),
        (skipped, "skipped"),
        (unfinished, "unfinished"),
    ];
    let shown = all.iter().filter(|(count, word)| *count > 0 || *word == "done");
    Vec::from_iter(shown.map(|(count, word)| format!("{count} {word}"))).join(", ")
}

pub(super) fn tasks(target: &Target, reports: &[Arc<TaskReport>]) -> String {
    let mut shown = Vec::from_iter(reports);
    if shown.len() > ROWS {
        let first =
            [TaskStatus::Failed, TaskStatus::Running, TaskStatus::Skipped, TaskStatus::Unfinished];
        shown.sort_by_key(|report| {
            first.iter().position(|it| *it == report.status).unwrap_or(first.len())
        });
    }
    let rows = shown.iter().take(ROWS).map(|report| {
        let (style, word) = look(report.status);
        let began = |cell: String| report.session_id.as_ref().map_or_else(String::new, |_| cell);
        let cells = [
            text::first_line(&report.task, ID_CHARS),
            word.into(),
            report.session_id.as_ref().map(ToString::to_string).unwrap_or_default(),
            began(report.tally.all_turns().to_string()),
            began(report.tally.cost_usd.map_or_else(String::new, |_| cost(&report.tally))),
            report.kept.as_ref().map(|kept| kept.branch.clone()).unwrap_or_default(),
            gist(report, 70),
        ];
        (if style == GOOD { PLAIN } else { style }, cells)
    });
    let table = lay_out(["TASK", "STATUS", "SESSION", "TURNS", "COST", "BRANCH", "RESULT"], rows);
    table + &more(reports.len(), &(target.command("status") + " -o csv"))
}

pub(super) fn plan(plan: &FleetPlan) -> String {
    let rows = plan.tasks.iter().take(ROWS).map(|task| {
        let cells = [
            text::first_line(&task.id, ID_CHARS),
            text::first_line(
                &Vec::from_iter(task.needs.iter().map(ToString::to_string)).join(" "),
                30,
            ),
            task.model.as_ref().map(|it| text::first_line(&it.to_string(), 40)).unwrap_or_default(),
            task.auto.map(|it| it.to_string()).unwrap_or_default(),
            if task.has_worktree() { "yes".into() } else { String::new() },
            text::first_line(task.verify.as_deref().unwrap_or_default().trim(), 40),
            text::first_line(task.prompt.trim(), 70),
        ];
        (PLAIN, cells)
    });
    let table = lay_out(["TASK", "NEEDS", "MODEL", "AUTO", "WORKTREE", "VERIFY", "PROMPT"], rows);
    let limit = plan
        .budget
        .cost
        .map(|cost| format!(", for at most ${}", f64::from(cost)))
        .unwrap_or_default();
    let (tasks, slots) = (text::count(plan.tasks.len(), "task"), plan.slots());
    format!(
        "{table}{}\n{tasks}, {slots} at a time{limit}. Nothing was run.\n",
        more(plan.tasks.len(), "-o json")
    )
}

pub(super) fn fleets(fleets: impl Iterator<Item = StoredFleet>, starter: &str) -> String {
    let rows = Vec::from_iter(fleets.map(|fleet| {
        let StoredFleet { progress, updated, .. } = fleet;
        let (state, spent) = (state(&fleet).into(), cost(&progress.tally));
        let folder = fleet.cwd.file_name().unwrap_or_default().to_string_lossy().into_owned();
        (PLAIN, [fleet.id, local_time(updated.into()), state, spent, folder, counts(&progress)])
    }));
    match rows.is_empty() {
        true => format!("No fleets yet. Start one with `troupe fleet {starter} FILE`.\n"),
        false => {
            lay_out(["FLEET", "UPDATED", "STATUS", "COST", "FOLDER", "TASKS"], rows.into_iter())
        }
    }
}

/// How a run ended, and what can be done next.
pub(super) fn closing(target: &Target, result: &FleetResult) -> String {
    let FleetResult { outcome, progress, duration, tasks, .. } = result;
    let numbers = format!(
        "{} · {} · {:.1}s",
        counts(progress),
        spending(&progress.tally),
        duration.as_secs_f64()
    );
    let (heading, flag) = match outcome {
        Outcome::Stopped { reason, message } => {
            let flag = match reason {
                StopReason::MaxCost => " --max-cost MORE",
                StopReason::MaxTokens => " --max-tokens MORE",
                StopReason::MaxTurns => " --max-turns MORE",
                _ => "",
            };
            (format!("{} {}\n", paint(WARN, "Stopped:"), printable(message)), flag)
        }
        Outcome::Failed { message } => {
            (format!("{} {}\n", paint(BAD, "error:"), printable(message)), "")
        }
        _ => (paint(GOOD, "Done · "), ""),
    };
    let steps = next_steps(target, progress, tasks, flag);
    format!("{heading}{}\n{}{steps}", paint(FAINT, numbers), refusals(tasks))
}

/// A task that is done may have left out what it was not allowed to do.
fn refusals(tasks: &[Arc<TaskReport>]) -> String {
    let calls = Vec::from_iter(tasks.iter().flat_map(|task| &task.refused));
    let affected = tasks.iter().filter(|task| !task.refused.is_empty()).count();
    refusal_lines(&calls, &format!(" in {}", text::count(affected, "task")))
}

pub(super) fn standing(target: &Target, fleet: &StoredFleet) -> String {
    let StoredFleet { id, progress, tasks, is_running, .. } = fleet;
    let steps = if *is_running { String::new() } else { next_steps(target, progress, tasks, "") };
    let waiting = fleet.retrying.as_ref().map(|cause| {
        paint(WARN, format_args!("Requests are waiting to be sent again: {cause}")) + "\n"
    });
    let notes = waiting.unwrap_or_default() + &refusals(tasks);
    format!(
        "Fleet {id}: {} · {} · {}\n{notes}{steps}",
        state(fleet),
        counts(progress),
        spending(&progress.tally)
    )
}

fn state(fleet: &StoredFleet) -> &'static str {
    match fleet.progress {
        _ if fleet.retrying.is_some() => "retrying",
        _ if fleet.is_running => "running",
        FleetProgress { waiting: 1.., .. } | FleetProgress { unfinished: 1.., .. } => "stopped",
        FleetProgress { failed: 1.., .. } => "failed",
        _ => "done",
    }
}

fn next_steps(
    target: &Target,
    progress: &FleetProgress,
    tasks: &[Arc<TaskReport>],
    flag: &str,
) -> String {
    let has_branches = tasks.iter().any(|it| it.status == TaskStatus::Done && it.kept.is_some());
    let rules = if target.place.is_empty() { crate::typed::rule_flags() } else { String::new() };
    let resume = target.command("resume");
    let steps = [
        (progress.waiting + progress.unfinished > 0, format!("To go on: {resume}{flag}{rules}")),
        (
            progress.failed > 0,
            format!(
                "To try the failed again: {resume} --failed{rules}\nThat does not read the file again; to use an edited one, start a new fleet."
            ),
        ),
        (has_branches, format!("To join the branches: {}", target.command("merge"))),
    ];
    let steps = steps.iter().filter(|(applies, _)| *applies);
    worktree_notes(target, tasks)
        + &String::from_iter(steps.map(|(_, step)| paint(FAINT, step) + "\n"))
}

/// What tasks have left beside their branches.
fn worktree_notes(target: &Target, tasks: &[Arc<TaskReport>]) -> String {
    let mut lines = Vec::new();
    for (task, kept) in
        tasks.iter().filter_map(|report| Some((&report.task, report.kept.as_ref()?)))
    {
        let place =
            kept.folder().map(|folder| format!(" ({})", folder.display())).unwrap_or_default();
        let notes = Vec::from_iter(kept.uncommitted.iter().chain(&kept.notes).map(String::as_str));
        lines.extend((!notes.is_empty()).then(|| format!("{task}: {}{place}", notes.join("; "))));
    }
    let shown = lines.iter().take(ROWS).map(|line| paint(WARN, line) + "\n");
    String::from_iter(shown) + &more(lines.len(), &(target.command("status") + " -o json"))
}

fn more(all: usize, how: &str) -> String {
    match all.saturating_sub(ROWS) {
        0 => String::new(),
        more => paint(FAINT, format_args!("… and {more} more; `{how}` lists all")) + "\n",
    }
}
