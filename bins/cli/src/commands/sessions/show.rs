//! `troupe sessions show`.

use serde_json::{Value, json};
use troupe_actors::Event;
use troupe_actors::journal::{self, HistoryIter, Reader, SessionFiles, StoredStatus, Summary};
use troupe_daemon::protocol::Update;

use crate::error::CliError;
use crate::output::progress::{Detail, ProgressPrinter};
use crate::output::style::{FAINT, paint};
use crate::output::time::format_local_time;
use crate::output::{
    OutputFormat, cache_report, ignore_closed_pipe, print_json, print_line, print_styled,
    print_update,
};

pub(super) fn run(files: &SessionFiles, format: OutputFormat) -> Result<(), CliError> {
    match format {
        OutputFormat::Text => print_text(files),
        OutputFormat::Json => ignore_closed_pipe(print_json(&session_json(files)?)),
        OutputFormat::StreamJson => {
            for record in Reader::open(files)? {
                ignore_closed_pipe(print_update(&Update::Record(record?.into()), files.id()))?;
            }
            Ok(())
        }
    }
}

/// The session's summary, with all of its events.
pub(super) fn session_json(files: &SessionFiles) -> Result<Value, CliError> {
    let mut object = json!(Summary::read(files)?);
    let StoredStatus { total, context, .. } = journal::stored_status(files)?;
    object["cache"] = cache_report::cache_json(&total);
    object["context"] = cache_report::context_json(&context);
    object["events"] = json!(Reader::open(files)?.collect::<Result<Vec<_>, _>>()?);
    Ok(object)
}

fn print_text(files: &SessionFiles) -> Result<(), CliError> {
    let has_open_run = print_history(files)?;

    let StoredStatus { total, context, .. } = journal::stored_status(files)?;
    if let Some(line) = cache_report::cache_line(&total) {
        print_line(&line)?;
    }
    if context.total() > 0 {
        print_line(&cache_report::context_table(&context))?;
    }

    let id = files.id();
    if !has_open_run {
        Ok(())
    } else if files.is_in_use() {
        print_line(&format!(
            "\nThis run is under way. If it is in the daemon, `troupe --daemon -s {id}` attaches to it."
        ))
    } else {
        print_line(&format!("\nThis run was cut short: `troupe exec -s {id}` finishes it."))
    }
}

/// Prints the records that no rewind has undone. Returns whether the last run has not ended.
fn print_history(files: &SessionFiles) -> Result<bool, CliError> {
    let remark = |text: String| paint(FAINT, text) + "\n";
    let mut printer = ProgressPrinter::new(Detail::Full);
    let mut prompt_count = 0;
    let mut has_open_run = false;

    for entry in HistoryIter::open(files)? {
        let (record, is_in_effect) = entry?;
        if !is_in_effect {
            continue;
        }
        match record.event {
            Event::RunStarted { .. } => has_open_run = true,
            Event::RunEnded { .. } | Event::Rewound { .. } | Event::Forked { .. } => {
                has_open_run = false
            }
            _ => {}
        }

        let text = match &record.event {
            Event::RunStarted { cwd, auto, .. } => {
                let time = format_local_time(record.at);
                remark(format!(
                    "{time} · auto: {auto} · {} · session {}",
                    cwd.display(),
                    files.id()
                ))
            }
            Event::Configured(setup) => {
                remark(format!("{} · tools: {}", setup.model, setup.tool_mode))
            }
            Event::Prompt { .. } => {
                prompt_count += 1;
                remark(format!("Prompt {prompt_count}"))
                    + printer.render(&record).trim_start_matches('\n')
            }
            Event::Assigned(origin) => remark(match &origin.parent {
                Some(parent) => format!("A sub-agent ({}) of session {parent}", origin.name),
                None => {
                    let fleet = origin.fleet.as_deref().unwrap_or_default();
                    format!("Task {} of fleet {fleet}", origin.name)
                }
            }),
            Event::WorktreePlanned(worktree) => {
                remark(format!("Worktree on branch {}", worktree.branch))
            }
            Event::Forked { from } => remark(format!("Forked from {from}\n")),
            Event::Rewound { .. } => remark("Rewound to here\n".into()),
            Event::RunEnded { outcome, total, .. } => {
                ProgressPrinter::run_end_lines(outcome, total, None) + "\n"
            }
            _ => printer.render(&record),
        };
        print_styled(&text)?;
    }
    Ok(has_open_run)
}
