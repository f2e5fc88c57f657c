//! `troupe fleet`.

mod args;
pub(crate) mod live;
mod merge;
mod remote;
mod results;
mod running;
mod table;
mod watch;
mod worker;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

pub(crate) use args::{Fleet, Format};
pub(crate) use running::follow;
pub(crate) use table::counts;
use troupe_actors::cleanup::RemovedKind;
use troupe_actors::fleet::StoredFleet;
use troupe_actors::{Error, RuntimeOptions};
use troupe_daemon::protocol::{Context, FleetCancel, FleetResume, FleetStart, Servers};

use self::args::{Run, Terms};
use self::running::launch;
use self::table::Target;
use crate::backend::Backend;
use crate::console;
use crate::error::CliError;
use crate::output::{self, ignore_closed_pipe, print_json};
use crate::trust;

pub(crate) async fn run(command: Fleet, settings: &[String]) -> Result<ExitCode, CliError> {
    let options = RuntimeOptions::from_env(settings)?;
    let home = options.home().to_owned();
    match command {
        Fleet::Run(Run { file, id, dry_run, model, auto, cwd, terms }) => {
            let (file, options) = (Some(file), terms.shape.options());
            let mut start = FleetStart { file, cwd, model, auto, options, ..FleetStart::default() };
            start.options.id = id;
            if !dry_run {
                return launch(start, &terms, settings).await;
            }
            rehearse(&start, &terms, settings).await?;
        }
        Fleet::Submit(submit) => return remote::submit(submit, settings).await,
        Fleet::Worker(work) => return worker::run(work, settings).await,
        Fleet::Resume { id, failed, lift_restrictions, terms, nats } => {
            let mut options = terms.shape.options();
            options.failed = failed;
            options.lift_restrictions = lift_restrictions;
            if nats.is_named() {
                return remote::resume(&remote::named(id)?, options, &terms, &nats).await;
            }
            let resume =
                FleetResume { fleet_id: named(&home, id)?, options, servers: Servers::new() };
            return launch(resume, &terms, settings).await;
        }
        Fleet::Status { id, output_format, nats } if nats.is_named() => {
            let target = Target::remote(&remote::named(id)?, &nats);
            status(&target, &nats.connect().await?.status(&target.id).await?, output_format)?
        }
        Fleet::Status { id, output_format, .. } => {
            let id = named(&home, id)?;
            status(&Target::local(&id), &StoredFleet::read(&home, &id)?, output_format)?
        }
        Fleet::Cancel { id, nats } if nats.is_named() => {
            let target = Target::remote(&remote::named(id)?, &nats);
            say_cancelled(&target, nats.connect().await?.cancel(&target.id).await?)?
        }
        Fleet::Cancel { id, .. } => {
            let id = named(&home, id)?;
            let was_running = StoredFleet::read(&home, &id)?.is_running;
            // This also keeps the daemon's next start from going on with it.
            let backend = Backend::own(&home, Context::default()).await?;
            backend.client.call(FleetCancel { fleet_id: id.clone() }).await?;
            say_cancelled(&Target::local(&id), was_running)?
        }
        Fleet::Merge { id, output_format, nats } if nats.is_named() => {
            let id = remote::named(id)?;
            return remote::join(&nats.connect().await?, &id, options, output_format).await;
        }
        Fleet::Merge { id, output_format, .. } => {
            let id = named(&home, id)?;
            let merges = crate::runtime::start(options).await?.merge_fleet(&id).await?;
            return merge::report(&id, &merges, output_format);
        }
        Fleet::Rm { id, force, output_format } => {
            let report = crate::runtime::start(options).await?.remove_fleet(&id, force).await?;
            let is_gone = report.removed.iter().any(|item| item.kind == RemovedKind::Fleet);
            let advice = match is_gone {
                _ if report.kept.is_empty() => "",
                true => "To remove those too: `git branch -D BRANCH`.",
                false => "The fleet stays. To remove it with those, add `--force`.",
            };
            return crate::cleanup::print(&report, false, advice, output_format);
        }
        Fleet::Fetch { id, into, nats } => {
            remote::fetch(&nats.connect().await?, &id, &into.unwrap_or(id.clone().into())).await?
        }
        Fleet::List { nats } if nats.is_named() => remote::list(&nats.connect().await?).await?,
        Fleet::List { .. } => {
            let read = |id: &String| StoredFleet::read(&home, id).map_err(output::warn).ok();
            say(&table::fleets(StoredFleet::ids(&home).iter().filter_map(read), "run"))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The fleet that is meant: by default the latest whose project this is.
fn named(home: &Path, id: Option<String>) -> Result<String, CliError> {
    let here = std::env::current_dir().ok();
    let is_here =
        |id: &String| StoredFleet::read(home, id).is_ok_and(|fleet| Some(fleet.cwd) == here);
    let none = "no fleet has run in this folder; name one from `troupe fleet list`, or start one with `troupe fleet run FILE`";
    id.or_else(|| StoredFleet::ids(home).into_iter().find(is_here))
        .ok_or(CliError::Usage(none.into()))
}

/// `--dry-run`.
async fn rehearse(start: &FleetStart, terms: &Terms, settings: &[String]) -> Result<(), CliError> {
    let options = trust::options(start.cwd.as_deref(), terms.trust, settings)?;
    let mut plan = start.plan()?;
    plan.concurrency = start.options.concurrency.or(plan.concurrency);
    plan.budget = start.options.budget.or(plan.budget);
    match crate::runtime::start(terms.servers.add_to(options)).await?.check_fleet(&plan).await {
        Ok(warnings) => warnings.iter().for_each(output::warn),
        // A file can be right on a machine that has no key.
        Err(error @ Error::Provider(_)) => output::warn(error),
        Err(error) => return Err(error.into()),
    }
    match terms.output_format {
        Format::Text => say(&table::plan(&plan)),
        Format::Json => ignore_closed_pipe(
            plan.tasks.iter().try_for_each(|task| print_json(&results::planned(task))),
        ),
        Format::Csv => ignore_closed_pipe(results::print_plan_csv(&plan)),
    }
}

fn say_cancelled(target: &Target, was_running: bool) -> Result<(), CliError> {
    say(&match was_running {
        true => {
            format!("Fleet {} has stopped. To go on: {}\n", target.id, target.command("resume"))
        }
        false => format!("Fleet {} is not running.\n", target.id),
    })
}

fn status(target: &Target, fleet: &StoredFleet, format: Format) -> Result<(), CliError> {
    let print = |report| print_json(&results::object(&fleet.id, report, false));
    match format {
        Format::Text => say(&format!(
            "{}\n{}",
            table::tasks(target, &fleet.tasks),
            table::standing(target, fleet)
        )),
        Format::Json => {
            ignore_closed_pipe(fleet.tasks.iter().map(AsRef::as_ref).try_for_each(print))
        }
        Format::Csv => ignore_closed_pipe(results::print_csv(&fleet.tasks)),
    }
}

fn say(text: &str) -> Result<(), CliError> {
    ignore_closed_pipe(console::styled_stdout().write_all(text.as_bytes()))
}
