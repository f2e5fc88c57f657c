//! `troupe sessions list`.

use std::io::{self, Write};
use std::path::PathBuf;

use troupe_actors::journal::{Reader, SessionFiles, Store, Summary};
use troupe_actors::{Event, Outcome, StopReason, text};

use crate::error::CliError;
use crate::output::style::{FAINT, PLAIN, format_cost, paint};
use crate::output::time::format_local_time;
use crate::output::{
    OutputFormat, console, ignore_closed_pipe, print_json, print_stderr_line, warn,
};

/// A `limit` of zero means no limit. `include_children` adds sub-agents and fleets' tasks.
pub(super) fn run(
    store: &Store,
    limit: usize,
    include_children: bool,
    format: OutputFormat,
) -> Result<(), CliError> {
    let stored = store.all()?;
    let readable = stored.iter().filter_map(|files| Summary::read(files).map_err(warn).ok());
    let mut wanted = readable.filter(|summary| include_children || summary.origin.is_none());
    let limit = if limit == 0 { usize::MAX } else { limit };
    let summaries: Vec<_> = wanted.by_ref().take(limit).collect();

    ignore_closed_pipe(match format {
        OutputFormat::Json => print_json(&summaries),
        OutputFormat::StreamJson => summaries.iter().try_for_each(print_json),
        OutputFormat::Text => print_table(store, &summaries),
    })?;
    if wanted.next().is_some() {
        print_stderr_line(paint(FAINT, "There are more; `-n 0` shows all."));
    }
    Ok(())
}

fn print_table(store: &Store, summaries: &[Summary]) -> io::Result<()> {
    let mut out = console::styled_stdout();
    if summaries.is_empty() {
        return writeln!(out, "No sessions yet. Start one with `troupe exec PROMPT`.");
    }
    let row = |[id, updated, status, turns, cost, folder, title]: [&str; 7]| {
        format!(
            "{id:<10}  {updated:<16}  {status:<11}  {turns:>5}  {cost:>8}  {folder:<20}  {title}"
        )
    };
    let heading = ["ID", "UPDATED", "STATUS", "TURNS", "COST", "FOLDER", "PROMPT"];
    writeln!(out, "{}", paint(FAINT, row(heading)))?;

    for summary in summaries {
        let files = store.get(&summary.session_id);
        let project = files.as_ref().and_then(project_behind_worktree).or(summary.cwd.clone());
        let folder = project.as_ref().and_then(|path| path.file_name()).unwrap_or_default();
        let is_running = summary.outcome.is_none() && files.is_some_and(|files| files.is_in_use());
        let priced_total = summary.total.filter(|total| total.cost_usd.is_some());
        let cells = [
            summary.session_id.as_str(),
            &format_local_time(summary.updated),
            status_label(summary, is_running),
            &summary.total.map_or("-".into(), |total| total.turns.to_string()),
            &priced_total.as_ref().map_or("-".into(), format_cost),
            &text::first_line(&folder.to_string_lossy(), 19),
            &text::first_line(&summary.title, 60),
        ];
        writeln!(out, "{}", paint(PLAIN, row(cells)))?;
    }
    Ok(())
}

/// For a session that began in a worktree, the project's folder in the main checkout.
fn project_behind_worktree(files: &SessionFiles) -> Option<PathBuf> {
    for record in Reader::open(files).ok()? {
        match record.ok()?.event {
            Event::WorktreePlanned(worktree) => {
                return Some(worktree.main_checkout().join(&worktree.project));
            }
            Event::RunStarted { .. } => break,
            _ => {}
        }
    }
    None
}

fn status_label(summary: &Summary, is_running: bool) -> &'static str {
    match summary.outcome {
        None if is_running && summary.retrying.is_some() => "retrying",
        None if is_running => "running",
        None => "unfinished",
        Some(Outcome::Done) => "done",
        Some(Outcome::Stopped { reason: StopReason::Interrupted, .. }) => "interrupted",
        Some(Outcome::Stopped { .. }) => "stopped",
        Some(_) if summary.is_suspended => "suspended",
        Some(_) => "failed",
    }
}
