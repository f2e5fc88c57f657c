//! `troupe sessions`. Reading takes no lock, so it works on running sessions too.

mod args;
mod atif;
mod export;
mod files;
mod list;
mod show;

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use troupe_actors::journal::{self, Reader, Restore, SessionFiles, Store};
use troupe_actors::{Event, Runtime, RuntimeOptions, Timestamp, Worktree};

pub(crate) use self::args::Sessions;
use crate::console;
use crate::error::CliError;
use crate::nats::Nats;
use crate::output::ignore_closed_pipe;
use crate::progress::style::printable;

pub(crate) async fn run(command: Sessions, settings: &[String]) -> Result<ExitCode, CliError> {
    let options = RuntimeOptions::from_env(settings)?;
    let store = Store::new(options.home());
    let runtime = crate::runtime::start(options);
    let find = |id: Option<String>| match id {
        Some(id) => Ok::<_, CliError>(store.find(&id)?),
        None => Ok(store.latest_in(&std::env::current_dir().map_err(CliError::io("no folder"))?)?),
    };
    match command {
        Sessions::List { limit, all, output_format } => {
            list::list(&store, limit, all, output_format)
        }
        Sessions::Show { id, output_format, .. } => show::show(&find(id)?, output_format),
        Sessions::Export { id, format, .. } => export::export(&store, &find(id)?, format),
        Sessions::Diff { id } => files::diff(&runtime.await?, &find(id)?).await,
        Sessions::Rewind { id, undo: true, force, .. } => {
            files::undo_rewind(&runtime.await?, &find(id)?, force).await
        }
        Sessions::Rewind { id, to, files, force, .. } => {
            let restore = match (files, force) {
                (false, _) => Restore::Nothing,
                (true, false) => Restore::Files,
                (true, true) => Restore::FilesByForce,
            };
            files::rewind(&runtime.await?, &find(id)?, to, restore).await
        }
        Sessions::Rm { ids } => remove(&runtime.await?, &store, &ids),
    }?;
    Ok(ExitCode::SUCCESS)
}

impl Sessions {
    pub(crate) fn is_remote(&self) -> bool {
        matches!(self, Self::Show { nats, .. } | Self::Export { nats, .. } if nats.is_named())
    }
}

/// Its copies are kept apart, since a worker may be writing the same session in this home.
pub(crate) async fn run_remote(command: Sessions) -> Result<ExitCode, CliError> {
    let store = Store::new(&RuntimeOptions::home_from_env()?.join("fetched"));
    let fetch = async |nats: Nats, id: Option<String>| {
        let id = id.ok_or(CliError::Usage(
            "give the session's id, as `troupe fleet status` shows it".into(),
        ))?;
        Ok::<_, CliError>(nats.connect().await?.session(&store, &id).await?)
    };
    match command {
        Sessions::Show { id, output_format, nats } => {
            show::show(&fetch(nats, id).await?, output_format)?
        }
        Sessions::Export { id, format, nats } => {
            export::export(&store, &fetch(nats, id).await?, format)?
        }
        _ => {}
    }
    Ok(ExitCode::SUCCESS)
}

fn remove(runtime: &Runtime, store: &Store, ids: &[String]) -> Result<(), CliError> {
    let mut found = ids
        .iter()
        .map(|id| match store.find(id)? {
            files if files.id().as_str() == id => Ok(files),
            files => Err(CliError::Usage(format!(
                "give the whole id to remove a session: {}",
                files.id()
            ))),
        })
        .collect::<Result<Vec<_>, CliError>>()?;
    found.sort_by(|a, b| a.id().cmp(b.id()));
    found.dedup_by(|a, b| a.id() == b.id());
    found.iter().try_for_each(|files| {
        let checkout = runtime.checkout_of(files);
        journal::remove(files)?;
        say(&format!("Removed {}", files.id()))?;
        checkout.iter().try_for_each(|folder| {
            let folder = folder.to_string_lossy();
            let folder = shlex::try_quote(&folder).unwrap_or_default();
            say(&format!("Its worktree is kept. To remove it: rm -rf {folder}"))
        })
    })
}

/// The one that the session began in, if it did.
fn worktree(files: &SessionFiles) -> Option<Arc<Worktree>> {
    let events = Reader::open(files).ok()?.map_while(Result::ok).map(|record| record.event);
    events.take_while(|it| !matches!(it, Event::RunStarted { .. })).find_map(|event| match event {
        Event::WorktreePlanned(worktree) => Some(worktree),
        _ => None,
    })
}

fn say(text: &str) -> Result<(), CliError> {
    ignore_closed_pipe(writeln!(console::stdout(), "{}", printable(text)))
}

pub(crate) fn local_time(time: Timestamp) -> String {
    let time = jiff::Timestamp::from_millisecond(time.0 as i64).unwrap_or_default();
    jiff::tz::TimeZone::system().to_datetime(time).strftime("%Y-%m-%d %H:%M").to_string()
}
