//! The commands of `troupe fleet` for a fleet on the workers of a NATS server.

use std::path::Path;
use std::process::ExitCode;

use troupe_actors::RuntimeOptions;
use troupe_actors::fleet::FleetOptions;
use troupe_actors::fleet::cluster::Cluster;
use troupe_daemon::protocol::FleetStart;

use super::args::{FleetFormat, RunFlags, SubmitArgs};
use super::printer::{self, FleetPrinter};
use super::target::FleetTarget;
use super::{merge, text};
use crate::backend::{Interruption, runtime};
use crate::commands::flags::NatsFlags;
use crate::error::CliError;
use crate::output::{OutputFormat, print_line, print_stderr_line, print_styled, warn};

pub(super) async fn submit(args: SubmitArgs, settings: &[String]) -> Result<ExitCode, CliError> {
    let SubmitArgs { file, id, model, auto, detach, output_format, limits, nats } = args;
    let plan = FleetStart { file: Some(file), model, auto, ..FleetStart::default() }.plan()?;
    let mut options = limits.to_options();
    options.id = id;

    let cluster = nats.connect().await?;
    let runtime = runtime::start(runtime::project_options(None, false, settings)?).await?;
    let interruption = Interruption::on_keyboard()?;
    let id = cluster.submit(&runtime, plan, options).await?;
    let target = FleetTarget::remote(&id, &nats);
    follow_or_detach(&cluster, &target, output_format, detach, &interruption).await
}

pub(super) async fn resume(
    nats: &NatsFlags,
    id: Option<String>,
    options: FleetOptions,
    flags: &RunFlags,
) -> Result<ExitCode, CliError> {
    let id = require_id(id)?;
    if flags.watch || flags.trust || flags.backend.daemon || !flags.servers.mcp_config.is_empty() {
        return Err(CliError::usage(
            "--watch, --daemon, --trust and --mcp-config are for a fleet on this machine, not with --nats",
        ));
    }
    if options.lift_restrictions {
        return Err(CliError::usage(
            "--lift-restrictions is for a fleet on this machine; with --nats each worker has its own",
        ));
    }
    let has_changes =
        options.failed || options.concurrency.is_some() || options.budget != Default::default();

    let cluster = nats.connect().await?;
    let interruption = Interruption::on_keyboard()?;
    let resuming = interruption.race(cluster.resume(&id, options));
    let was_resumed = resuming.await.ok_or(CliError::Interrupted)??;
    if !was_resumed && has_changes {
        warn("it is still running, so this only follows it; cancel it first to change it");
    }
    let target = FleetTarget::remote(&id, nats);
    follow_or_detach(&cluster, &target, flags.output_format, flags.backend.detach, &interruption)
        .await
}

pub(super) async fn status(
    nats: &NatsFlags,
    id: Option<String>,
    format: FleetFormat,
) -> Result<(), CliError> {
    let id = require_id(id)?;
    let fleet = nats.connect().await?.status(&id).await?;
    printer::print_status(&FleetTarget::remote(&id, nats), &fleet, format)
}

pub(super) async fn cancel(nats: &NatsFlags, id: Option<String>) -> Result<(), CliError> {
    let id = require_id(id)?;
    let was_running = nats.connect().await?.cancel(&id).await?;
    printer::print_cancelled(&FleetTarget::remote(&id, nats), was_running)
}

pub(super) async fn list(nats: &NatsFlags) -> Result<(), CliError> {
    let cluster = nats.connect().await?;
    let mut fleets = Vec::new();
    for id in cluster.ids().await? {
        match cluster.status(&id).await {
            Ok(fleet) => fleets.push(fleet),
            Err(error) => warn(error),
        }
    }
    fleets.sort_by_key(|fleet| std::cmp::Reverse(fleet.updated));
    print_styled(&text::fleet_table(&fleets, "submit"))
}

pub(super) async fn merge(
    nats: &NatsFlags,
    id: Option<String>,
    options: RuntimeOptions,
    format: OutputFormat,
) -> Result<ExitCode, CliError> {
    let id = require_id(id)?;
    let cluster = nats.connect().await?;
    let runtime = runtime::start(options).await?;
    let (merged, problems) = cluster.merge(&runtime, &id, ".".as_ref()).await?;
    problems.iter().for_each(warn);
    merge::print_report(&id, merged.as_slice(), format)
}

/// Writes `TASK.bundle` into `folder` for each task that has a branch.
pub(super) async fn fetch_bundles(
    nats: &NatsFlags,
    id: &str,
    folder: &Path,
) -> Result<(), CliError> {
    let cluster = nats.connect().await?;
    let mut has_bundles = false;
    for report in cluster.status(id).await?.tasks {
        let (Some(bundle), Some(kept)) = (cluster.bundle(&report).await?, &report.kept) else {
            continue;
        };
        let name = kept.branch.rsplit('/').next().unwrap_or_default();
        let path = folder.join(format!("{name}.bundle"));
        std::fs::create_dir_all(folder)
            .and_then(|()| std::fs::write(&path, bundle))
            .map_err(CliError::io("cannot write a bundle"))?;
        print_line(&path.to_string_lossy())?;
        has_bundles = true;
    }

    if has_bundles {
        print_stderr_line("In a clone, `git pull FILE` takes one.");
    } else {
        print_stderr_line("No task has work on a branch.");
    }
    Ok(())
}

/// A server holds every user's fleets, so there is no default fleet.
fn require_id(id: Option<String>) -> Result<String, CliError> {
    id.ok_or(CliError::usage("name the fleet; `troupe fleet list --nats URL` lists them"))
}

async fn follow_or_detach(
    cluster: &Cluster,
    target: &FleetTarget,
    format: FleetFormat,
    detach: bool,
    interruption: &Interruption,
) -> Result<ExitCode, CliError> {
    if !cluster.has_workers() {
        let command = target.worker_command();
        warn(format!("no worker seems to be connected, so it waits for one: {command}"));
    }
    if detach {
        let command = target.command("resume");
        print_stderr_line(format_args!("It runs on the workers. To attach: {command}"));
        printer::print_detached(target.id(), format)?;
        return Ok(ExitCode::SUCCESS);
    }

    let mut following = Box::pin(follow(cluster, target, format));
    if let Some(result) = interruption.race(&mut following).await {
        return result;
    }
    // If the server is unreachable, cancelling could take for ever, so a second Ctrl+C exits.
    let cancelling = async {
        let cancel = async { Ok(cluster.cancel(target.id()).await?) };
        let (code, _) = tokio::try_join!(following, cancel)?;
        Ok(code)
    };
    Interruption::on_keyboard()?.race(cancelling).await.ok_or(CliError::Interrupted)?
}

async fn follow(
    cluster: &Cluster,
    target: &FleetTarget,
    format: FleetFormat,
) -> Result<ExitCode, CliError> {
    let mut updates = cluster.follow(target.id()).await?;
    let mut printer = FleetPrinter::new(target, format);
    while let Some(update) = updates.next().await {
        printer
            .show(&update)
            .map_err(CliError::io("cannot write the output; the fleet goes on"))?;
    }
    printer.finish(&updates.result().await?)
}
