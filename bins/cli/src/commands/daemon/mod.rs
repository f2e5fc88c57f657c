//! `troupe daemon`: starts, stops and describes the process that hosts sessions and fleets.

mod args;
mod status;

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::ExitCode;

pub(crate) use args::DaemonCommand;
use troupe_actors::{RuntimeOptions, text};
use troupe_daemon::protocol::{
    Context, DaemonStatus, DaemonStop, DaemonToken, FaultKind, SCHEMA, StopSummary, WebCredentials,
};
use troupe_daemon::{Client, DaemonPaths, Host, Server, ServerError};

use self::args::StartArgs;
use crate::backend::{self, Interruption, daemon};
use crate::error::CliError;
use crate::output::{browser, ignore_closed_pipe, print_json, print_line, warn};

pub(crate) async fn run(command: DaemonCommand, settings: &[String]) -> Result<ExitCode, CliError> {
    let home = RuntimeOptions::home_from_env()?;
    let context = backend::client_context(settings, false, &[]);
    match command {
        // Settings matter only to the unfinished work of an earlier daemon.
        DaemonCommand::Start(_)
            if !settings.is_empty() && DaemonPaths::new(&home).count_running_records() == 0 =>
        {
            return Err(CliError::usage(
                "the daemon has no settings of its own; give --set to the command that opens a session",
            ));
        }
        DaemonCommand::Start(args) if args.foreground || args.spawned => {
            serve(&home, args, context).await?
        }
        DaemonCommand::Start(args) => start_in_background(&home, &args, context).await?,
        DaemonCommand::Stop { cancel } => stop(&home, cancel).await?,
        DaemonCommand::Status { output_format } => return status::run(&home, output_format).await,
        DaemonCommand::Open { print } => open_page(&home, context, print).await?,
        DaemonCommand::Token => {
            let client = daemon::connect_or_start(&home, context).await?;
            ignore_closed_pipe(print_json(&client.call(DaemonToken { ticket: false }).await?))?;
        }
        DaemonCommand::Schema => print_line(SCHEMA.trim_end())?,
        DaemonCommand::Stdio => {
            let host = Host::new(home);
            let interruption = Interruption::on_any_signal()?;
            interruption.race(host.clone().serve(tokio::io::stdin(), tokio::io::stdout())).await;
            host.shut_down().await;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Makes this process the daemon, until a signal or a request stops it.
async fn serve(home: &Path, args: StartArgs, context: Context) -> Result<(), CliError> {
    if args.spawned {
        detach_from_parent()?;
    }
    let interruption = Interruption::on_any_signal()?;
    let server = Server::bind(home, args.server_options()).await;
    // The parent waits for one line, which is empty unless there is an error to show.
    if args.spawned {
        match &server {
            Ok(_) => print_line("")?,
            Err(ServerError::Running) => return print_line(""),
            Err(error) => print_line(&error.to_string())?,
        }
    }

    let server = server.map_err(|error| FaultKind::Failed.with_message(error))?;
    let serving = server.run(interruption.race(std::future::pending::<()>()));
    // In the foreground, the daemon is its own first client, so that an earlier daemon's work can
    // resume with this environment.
    let announcing = async {
        if !args.spawned
            && let Some(client) = daemon::connect(home).await?
        {
            send_hello_and_print_status(&client, context).await?;
        }
        Ok::<_, CliError>(())
    };
    tokio::join!(serving, async { announcing.await.unwrap_or_else(warn) });
    Ok(())
}

fn detach_from_parent() -> Result<(), CliError> {
    // The umask applies to every client's files, so the daemon must not inherit a lax one.
    let minimum = rustix::fs::Mode::from_raw_mode(0o022);
    let inherited = rustix::process::umask(minimum);
    rustix::process::umask(inherited | minimum);

    rustix::process::setsid()
        .map_err(|errno| CliError::Io("cannot leave the terminal", errno.into()))?;
    Ok(())
}

async fn start_in_background(
    home: &Path,
    args: &StartArgs,
    context: Context,
) -> Result<(), CliError> {
    let flags = args.server_flags();
    let client = match daemon::connect(home).await? {
        None => daemon::start(home, &flags).await?,
        Some(client) if flags.is_empty() => client,
        Some(_) => {
            return Err(CliError::usage(
                "a daemon is running already, and keeps its flags; run `troupe daemon stop` first",
            ));
        }
    };
    send_hello_and_print_status(&client, context).await?;
    if args.listen.is_some_and(|address| !address.ip().is_loopback()) {
        warn("its port is open to other machines, and is not encrypted; an SSH tunnel is safer");
    }
    Ok(())
}

async fn send_hello_and_print_status(client: &Client, context: Context) -> Result<(), CliError> {
    daemon::send_hello(client, context).await?;
    print_line(&status::describe_running(&client.call(DaemonStatus {}).await?))
}

async fn stop(home: &Path, cancel: bool) -> Result<(), CliError> {
    let (client, was_running) = match daemon::connect(home).await? {
        Some(client) => (client, true),
        // The last daemon may have left work to cancel. Without a `hello`, none of it resumes.
        None if cancel => (daemon::start(home, &[]).await?, false),
        None => return print_line(&status::describe_not_running(home)),
    };
    let pid = client.call(DaemonStatus {}).await?.pid;
    let StopSummary { sessions, fleets } = client.call(DaemonStop { cancel }).await?;
    // The journals are unlocked only once the daemon's process has ended.
    while DaemonPaths::new(home).is_locked() && !has_new_daemon(home, pid).await {
        tokio::time::sleep(daemon::POLL_INTERVAL).await;
    }

    if !was_running {
        return print_line(&format!("{} The next one will resume nothing.", status::NOT_RUNNING));
    }
    let mut work = Vec::new();
    for (count, noun) in [(sessions, "session"), (fleets, "fleet")] {
        if count > 0 {
            work.push(text::count(count, noun));
        }
    }
    if work.is_empty() {
        return print_line("The daemon has stopped.");
    }
    let label = if cancel { "Interrupted" } else { "To go on at its next start" };
    print_line(&format!("The daemon has stopped. {label}: {}.", work.join(" and ")))
}

async fn has_new_daemon(home: &Path, old_pid: u32) -> bool {
    let Ok(Some(client)) = daemon::connect(home).await else { return false };
    client.call(DaemonStatus {}).await.is_ok_and(|status| status.pid != old_pid)
}

async fn open_page(home: &Path, context: Context, only_print_link: bool) -> Result<(), CliError> {
    let client = daemon::connect_or_start(home, context).await?;
    let WebCredentials { token, address } = client.call(DaemonToken { ticket: true }).await?;
    let link = format!("http://{address}/#ticket={token}");
    if only_print_link {
        return print_line(&link);
    }

    // Other users can read a command line, so the browser gets a private file that redirects.
    let path = DaemonPaths::new(home).folder().join("open.html");
    let page = format!(r#"<!doctype html><meta http-equiv="refresh" content="0;url={link}">"#);
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&path);
    file.and_then(|mut file| file.write_all(page.as_bytes()))
        .map_err(CliError::io("cannot write the link"))?;
    browser::open(path.as_os_str());
    print_line(&format!(
        "If no browser opens, use this link. It works once, within ten minutes:\n{link}"
    ))
}
