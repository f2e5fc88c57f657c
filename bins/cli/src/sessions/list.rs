//! `sessions list`.

use std::io::{self, Write};

use troupe_actors::journal::{Store, Summary};
use troupe_actors::{Outcome, StopReason, text};

use super::{local_time, worktree};
use crate::args::Format;
use crate::console;
use crate::error::CliError;
use crate::output::{ignore_closed_pipe, print_json, warn};
use crate::progress::style::{FAINT, PLAIN, cost, paint};

pub(super) fn list(store: &Store, limit: usize, all: bool, format: Format) -> Result<(), CliError> {
    let stored = store.all()?;
    let readable = stored.iter().filter_map(|it| Summary::read(it).map_err(warn).ok());
    let mut wanted = readable.filter(|summary| all || summary.origin.is_none());
    let summaries =
        Vec::from_iter(wanted.by_ref().take(if limit == 0 { usize::MAX } else { limit }));
    ignore_closed_pipe(match format {
        Format::Json => print_json(&summaries),
        Format::StreamJson => summaries.iter().try_for_each(print_json),
        Format::Text => print_table(store, &summaries),
    })?;
    if wanted.next().is_some() {
        let _ =
            writeln!(console::stderr(), "{}", paint(FAINT, "There are more; `-n 0` shows all."));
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
    summaries.iter().try_for_each(|summary| {
        let files = store.exactly(&summary.session_id);
        let project =
            files.as_ref().and_then(worktree).map(|it| it.main_checkout().join(&it.project));
        let project = project.as_ref().or(summary.cwd.as_ref());
        let folder = project.and_then(|it| it.file_name()).unwrap_or_default();
        let is_running = summary.outcome.is_none() && files.is_some_and(|it| it.is_in_use());
        let priced = summary.total.filter(|total| total.cost_usd.is_some());
        let cells = [
            summary.session_id.as_str(),
            &local_time(summary.updated),
            status(summary, is_running),
            &summary.total.map_or("-".into(), |total| total.turns.to_string()),
            &priced.as_ref().map_or("-".into(), cost),
            &text::first_line(&folder.to_string_lossy(), 19),
            &text::first_line(&summary.title, 60),
        ];
        writeln!(out, "{}", paint(PLAIN, row(cells)))
    })
}

fn status(summary: &Summary, is_running: bool) -> &'static str {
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
