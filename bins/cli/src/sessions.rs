//! `troupe sessions`: reading stored sessions. It takes no lock, so it works on running ones too.

use std::io::{self, Write};
use std::process::ExitCode;

use serde_json::json;
use troupe_actors::journal::{Reader, SessionFiles, Store, Summary};
use troupe_actors::{Event, Outcome, RuntimeOptions, StopReason, Timestamp, Update, text};

use crate::args::{Format, Sessions};
use crate::error::CliError;
use crate::output::{event_json, ignore_closed_pipe, print_json, warn};
use crate::progress::style::{FAINT, PLAIN, cost, paint};
use crate::progress::{Detail, Narrator};

pub(crate) fn run(command: Sessions, settings: &[String]) -> Result<ExitCode, CliError> {
    let store = Store::new(RuntimeOptions::from_env(settings)?.home());
    let find = |id: Option<String>| match id {
        Some(id) => Ok::<_, CliError>(store.find(&id)?),
        None => Ok(store.latest_in(&std::env::current_dir().map_err(CliError::io("no folder"))?)?),
    };
    match command {
        Sessions::List { limit, output_format } => list(&store, limit, output_format)?,
        Sessions::Show { id, output_format } => show(&find(id)?, output_format)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn list(store: &Store, limit: usize, format: Format) -> Result<(), CliError> {
    let all = store.all()?;
    let shown = &all[..if limit == 0 { all.len() } else { limit.min(all.len()) }];
    let summaries: Vec<_> =
        shown.iter().filter_map(|it| Summary::read(it).map_err(warn).ok()).collect();
    ignore_closed_pipe(match format {
        Format::Json => print_json(&summaries),
        Format::StreamJson => summaries.iter().try_for_each(print_json),
        Format::Text => print_table(&summaries),
    })?;
    if shown.len() < all.len() {
        warn(format_args!("{} of {} sessions are shown; `-n 0` shows all", shown.len(), all.len()));
    }
    Ok(())
}

fn print_table(summaries: &[Summary]) -> io::Result<()> {
    let mut out = anstream::stdout();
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
        let folder = summary.cwd.as_ref().and_then(|cwd| cwd.file_name()).unwrap_or_default();
        let priced = summary.total.filter(|total| total.cost_usd.is_some());
        let cells = [
            summary.session_id.as_str(),
            &local_time(summary.updated),
            status(summary.outcome.as_ref()),
            &summary.total.map_or("-".into(), |total| total.turns.to_string()),
            &priced.as_ref().map_or("-".into(), cost),
            &text::first_line(&folder.to_string_lossy(), 19),
            &text::first_line(&summary.title, 60),
        ];
        writeln!(out, "{}", paint(PLAIN, row(cells)))
    })
}

fn status(outcome: Option<&Outcome>) -> &'static str {
    match outcome {
        None => "unfinished",
        Some(Outcome::Done) => "done",
        Some(Outcome::Stopped { reason: StopReason::Interrupted, .. }) => "interrupted",
        Some(Outcome::Stopped { .. }) => "stopped",
        Some(_) => "failed",
    }
}

fn local_time(time: Timestamp) -> String {
    let time = jiff::Timestamp::from_millisecond(time.0 as i64).unwrap_or_default();
    jiff::tz::TimeZone::system().to_datetime(time).strftime("%Y-%m-%d %H:%M").to_string()
}

fn show(files: &SessionFiles, format: Format) -> Result<(), CliError> {
    let (summary, mut reader) = (Summary::read(files)?, Reader::open(files)?);
    let (mut narrator, mut events, mut model) = (Narrator::new(Detail::Full), Vec::new(), None);
    for record in reader.by_ref() {
        let record = record?;
        let written = match format {
            Format::Json => {
                events.push(record);
                Ok(())
            }
            Format::StreamJson => {
                print_json(&event_json(&Update::Record(record.into()), files.id()))
            }
            Format::Text => anstream::stdout().write_all(
                match &record.event {
                    Event::Configured(setup) => {
                        model = Some(setup.model.clone());
                        String::new()
                    }
                    Event::RunStarted { cwd, auto, .. } => {
                        let model = model.as_ref().map(ToString::to_string).unwrap_or_default();
                        let (id, time, cwd) = (files.id(), local_time(record.at), cwd.display());
                        paint(
                            FAINT,
                            format_args!("{time} · {model} · auto: {auto} · {cwd} · session {id}"),
                        ) + "\n"
                    }
                    Event::RunEnded { outcome, total } => {
                        Narrator::ending(outcome, total, None) + "\n"
                    }
                    event => narrator.tell(event),
                }
                .as_bytes(),
            ),
        };
        if written.is_err() {
            return ignore_closed_pipe(written);
        }
    }
    if reader.damaged() > 0 {
        warn(format_args!(
            "skipped {} in the journal",
            text::count(reader.damaged(), "damaged line")
        ));
    }
    let mut object = json!(summary);
    object["events"] = json!(events);
    ignore_closed_pipe(match format {
        Format::Json => print_json(&object),
        Format::Text if summary.outcome.is_none() => {
            writeln!(
                io::stdout(),
                "\nThis run is under way, or crashed: `troupe exec -s {}` finishes it.",
                files.id()
            )
        }
        Format::Text | Format::StreamJson => Ok(()),
    })
}
