//! The commands of `troupe fleet` for a fleet on many machines.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use troupe_actors::RuntimeOptions;
use troupe_actors::fleet::FleetOptions;
use troupe_actors::fleet::cluster::Cluster;
use troupe_daemon::protocol::FleetStart;

use super::args::{Submit, Terms};
use super::running::{Display, say_detached};
use super::table::Target;
use super::{Format, merge, say, table};
use crate::console;
use crate::error::CliError;
use crate::nats::Nats;
use crate::output;
use crate::progress::style::printable;
use crate::signals::Interruption;

/// A server has everyone's fleets, so none is the obvious one.
pub(super) fn named(id: Option<String>) -> Result<String, CliError> {
    id.ok_or(CliError::Usage(
        "name the fleet; `troupe fleet list --nats URL` shows those there are".into(),
    ))
}

pub(super) async fn submit(submit: Submit, settings: &[String]) -> Result<ExitCode, CliError> {
    let Submit { file, id, model, auto, detach, output_format, shape, nats } = submit;
    let plan = FleetStart { file: Some(file), model, auto, ..FleetStart::default() }.plan()?;
    let mut options = shape.options();
    options.id = id;
    let cluster = nats.connect().await?;
    let runtime = crate::runtime::start(crate::trust::options(None, false, settings)?).await?;
    let interruption = Interruption::by_keys()?;
    let id = cluster.submit(&runtime, plan, options).await?;
    follow(&cluster, &Target::remote(&id, &nats), output_format, (!detach).then_some(interruption))
        .await
}

pub(super) async fn resume(
    id: &str,
    options: FleetOptions,
    terms: &Terms,
    nats: &Nats,
) -> Result<ExitCode, CliError> {
    if terms.watch || terms.trust || terms.place.daemon || !terms.servers.mcp_config.is_empty() {
        let flags = "--watch, --daemon, --trust and --mcp-config are for a fleet on this machine, not with --nats";
        return Err(CliError::Usage(flags.into()));
    }
    if options.lift_restrictions {
        let why = "--lift-restrictions is for a fleet on this machine; with --nats each worker has its own";
        return Err(CliError::Usage(why.into()));
    }
    let changes_it =
        options.failed || options.concurrency.is_some() || options.budget != Default::default();
    let (cluster, interruption) = (nats.connect().await?, Interruption::by_keys()?);
    let resumed =
        interruption.unless(cluster.resume(id, options)).await.ok_or(CliError::Interrupted)?;
    if !resumed? && changes_it {
        output::warn("it is still running, so this only follows it; cancel it first to change it");
    }
    follow(
        &cluster,
        &Target::remote(id, nats),
        terms.output_format,
        (!terms.place.detach).then_some(interruption),
    )
    .await
}

/// With no `interruption` to listen for, it only says how to attach.
async fn follow(
    cluster: &Cluster,
    target: &Target,
    format: Format,
    interruption: Option<Interruption>,
) -> Result<ExitCode, CliError> {
    if !cluster.has_workers() {
        output::warn(format!(
            "no worker seems to be connected, so it waits for one: troupe fleet worker{}",
            target.place
        ));
    }
    let Some(interruption) = interruption else {
        let _ = writeln!(
            console::stderr(),
            "It runs on the workers. To attach: {}",
            target.command("resume")
        );
        return say_detached(&target.id, format).map(|()| ExitCode::SUCCESS);
    };
    let following = async {
        let (mut updates, mut display) =
            (cluster.follow(&target.id).await?, Display::new(target, format));
        while let Some(update) = updates.next().await {
            display
                .show(&update)
                .map_err(CliError::io("cannot write the output; the fleet goes on"))?;
        }
        display.close(&updates.result().await?)
    };
    let mut following = Box::pin(following);
    if let Some(ended) = interruption.unless(&mut following).await {
        return ended;
    }
    // With the server away it could wait for ever, so a second Ctrl-C leaves.
    let cancelling =
        async { tokio::try_join!(following, async { Ok(cluster.cancel(&target.id).await?) }) };
    Interruption::by_keys()?.unless(cancelling).await.ok_or(CliError::Interrupted)?.map(|it| it.0)
}

pub(super) async fn list(cluster: &Cluster) -> Result<(), CliError> {
    let mut fleets = Vec::new();
    for id in cluster.ids().await? {
        fleets.extend(cluster.status(&id).await.map_err(output::warn));
    }
    fleets.sort_by_key(|it| std::cmp::Reverse(it.updated));
    say(&table::fleets(fleets.into_iter(), "submit"))
}

pub(super) async fn join(
    cluster: &Cluster,
    id: &str,
    options: RuntimeOptions,
    format: crate::args::Format,
) -> Result<ExitCode, CliError> {
    let (merged, problems) =
        cluster.merge(&crate::runtime::start(options).await?, id, ".".as_ref()).await?;
    problems.iter().for_each(output::warn);
    merge::report(id, merged.as_slice(), format)
}

/// Writes `TASK.bundle` for each task that has a branch.
pub(super) async fn fetch(cluster: &Cluster, id: &str, folder: &Path) -> Result<(), CliError> {
    let mut count = 0;
    for report in cluster.status(id).await?.tasks {
        let Some((bundle, kept)) = cluster.bundle(&report).await?.zip(report.kept.as_ref()) else {
            continue;
        };
        let name = kept.branch.rsplit('/').next().unwrap_or_default();
        let path = folder.join(format!("{name}.bundle"));
        let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, bundle));
        written.map_err(CliError::io("cannot write a bundle"))?;
        say(&format!("{}\n", printable(&path.to_string_lossy())))?;
        count += 1;
    }
    let hint = if count == 0 {
        "No task has work on a branch."
    } else {
        "In a clone, `git pull FILE` takes one."
    };
    let _ = writeln!(console::stderr(), "{hint}");
    Ok(())
}
