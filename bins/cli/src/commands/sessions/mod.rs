//! `troupe sessions`: the stored sessions. Reading takes no lock, so it works on running sessions.

mod args;
mod atif;
mod export;
mod files;
mod list;
mod show;

use std::process::ExitCode;

use troupe_actors::journal::{self, Restore, SessionFiles, Store};
use troupe_actors::{Runtime, RuntimeOptions};

pub(crate) use self::args::SessionsCommand;
use crate::backend::runtime;
use crate::commands::flags::NatsFlags;
use crate::error::CliError;
use crate::output::print_line;

pub(crate) async fn run(
    command: SessionsCommand,
    settings: &[String],
) -> Result<ExitCode, CliError> {
    let options = RuntimeOptions::from_env(settings)?;
    let store = Store::new(options.home());
    // The runtime starts only for the commands that await it.
    let runtime = runtime::start(options);
    match command {
        SessionsCommand::List { limit, all, output_format } => {
            list::run(&store, limit, all, output_format)?
        }
        SessionsCommand::Show { id, output_format, .. } => {
            show::run(&find(&store, id)?, output_format)?
        }
        SessionsCommand::Export { id, format, .. } => {
            export::run(&store, &find(&store, id)?, format)?
        }
        SessionsCommand::Diff { id } => {
            files::print_diff(&runtime.await?, &find(&store, id)?).await?
        }
        SessionsCommand::Rewind { id, undo: true, force, .. } => {
            files::undo_rewind(&runtime.await?, &find(&store, id)?, force).await?
        }
        SessionsCommand::Rewind { id, to, files, force, .. } => {
            let restore = match (files, force) {
                (false, _) => Restore::Nothing,
                (true, false) => Restore::Files,
                (true, true) => Restore::FilesByForce,
            };
            files::rewind(&runtime.await?, &find(&store, id)?, to, restore).await?
        }
        SessionsCommand::Rm { ids } => remove(&runtime.await?, &store, &ids)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Shows or exports a session that is on a NATS server.
pub(crate) async fn run_remote(command: SessionsCommand) -> Result<ExitCode, CliError> {
    // The copy has a separate store, since a worker in this home may be writing the same session.
    let store = Store::new(&RuntimeOptions::home_from_env()?.join("fetched"));
    match command {
        SessionsCommand::Show { id, output_format, nats } => {
            show::run(&fetch(&store, &nats, id).await?, output_format)?
        }
        SessionsCommand::Export { id, format, nats } => {
            export::run(&store, &fetch(&store, &nats, id).await?, format)?
        }
        _ => {}
    }
    Ok(ExitCode::SUCCESS)
}

/// The session whose id starts with `id_prefix`, or by default this folder's latest session.
fn find(store: &Store, id_prefix: Option<String>) -> Result<SessionFiles, CliError> {
    if let Some(id_prefix) = id_prefix {
        return Ok(store.find(&id_prefix)?);
    }
    let cwd = std::env::current_dir().map_err(CliError::io("cannot find this folder"))?;
    Ok(store.latest_in(&cwd)?)
}

async fn fetch(
    store: &Store,
    nats: &NatsFlags,
    id: Option<String>,
) -> Result<SessionFiles, CliError> {
    let id =
        id.ok_or(CliError::usage("give the session's id, as `troupe fleet status` shows it"))?;
    Ok(nats.connect().await?.session(store, &id).await?)
}

/// Checks every id before it removes any session.
fn remove(runtime: &Runtime, store: &Store, ids: &[String]) -> Result<(), CliError> {
    let mut sessions = Vec::new();
    for id in ids {
        let files = store.find(id)?;
        if files.id().as_str() != id {
            let message = format!("give the whole id to remove a session: {}", files.id());
            return Err(CliError::usage(message));
        }
        sessions.push(files);
    }
    sessions.sort_by(|left, right| left.id().cmp(right.id()));
    sessions.dedup_by(|left, right| left.id() == right.id());

    for files in &sessions {
        let checkout = runtime.checkout_folder(files);
        journal::remove(files)?;
        print_line(&format!("Removed {}", files.id()))?;
        if let Some(folder) = checkout {
            let folder = folder.to_string_lossy();
            let folder = shlex::try_quote(&folder).unwrap_or_default();
            print_line(&format!("Its worktree is kept. To remove it: rm -rf {folder}"))?;
        }
    }
    Ok(())
}
