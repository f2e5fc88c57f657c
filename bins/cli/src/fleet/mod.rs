//! `troupe fleet`.

mod args;
mod live;
mod merge;
mod results;
mod table;
mod watch;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

pub(crate) use args::{Fleet, Format};
use troupe_actors::fleet::{FleetHandle, FleetPlan, FleetUpdate, StoredFleet};
use troupe_actors::{Error, RuntimeOptions};

use self::args::Run;
use self::live::Live;
use crate::error::CliError;
use crate::output::{self, ignore_closed_pipe, print_json};
use crate::signals::Interruption;
use crate::trust;

pub(crate) async fn run(command: Fleet, settings: &[String]) -> Result<ExitCode, CliError> {
    let options = RuntimeOptions::from_env(settings)?;
    let home = options.home().to_owned();
    match command {
        Fleet::Run(run) => {
            watch::check(run.terms.watch)?;
            let options = trust::options(run.cwd.as_deref(), run.terms.trust, settings)?;
            let options = run.terms.servers.add_to(options);
            return start(run, options).await;
        }
        Fleet::Resume { id, failed, terms } => {
            watch::check(terms.watch)?;
            let (id, mut fleet_options) = (named(&home, id)?, terms.options());
            fleet_options.failed = failed;
            let options =
                trust::options(Some(&StoredFleet::read(&home, &id)?.cwd), terms.trust, settings)?;
            let (runtime, interruption) = (
                crate::runtime::start(terms.servers.add_to(options)).await?,
                Interruption::listen()?,
            );
            let fleet = runtime.resume_fleet(&id, fleet_options).await?;
            if terms.watch {
                watch::watch(&fleet, &home).await?;
            }
            return follow(&fleet, terms.output_format, &interruption).await;
        }
        Fleet::Status { id, output_format } => {
            status(&StoredFleet::read(&home, &named(&home, id)?)?, output_format)?
        }
        Fleet::Cancel { id } => {
            let id = named(&home, id)?;
            say(&match StoredFleet::cancel(&home, &id).await? {
                true => format!("Fleet {id} has stopped. To go on: troupe fleet resume {id}\n"),
                false => format!("Fleet {id} is not running.\n"),
            })?;
        }
        Fleet::Merge { id, output_format } => {
            let id = named(&home, id)?;
            let merges = crate::runtime::start(options).await?.merge_fleet(&id).await?;
            return merge::report(&id, &merges, output_format);
        }
        Fleet::List => {
            let read = |id: &String| StoredFleet::read(&home, id).map_err(output::warn).ok();
            say(&table::fleets(StoredFleet::ids(&home).iter().filter_map(read)))?;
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

async fn start(run: Run, options: RuntimeOptions) -> Result<ExitCode, CliError> {
    let (mut plan, format) =
        (FleetPlan::load(&run.file).map_err(Error::from)?, run.terms.output_format);
    let home = options.home().to_owned();
    plan.cwd = run.cwd;
    for task in &mut plan.tasks {
        (task.model, task.auto) = (task.model.take().or(run.model.clone()), task.auto.or(run.auto));
    }
    let (runtime, mut options) = (crate::runtime::start(options).await?, run.terms.options());
    if run.dry_run {
        (plan.concurrency, plan.budget) =
            (options.concurrency.or(plan.concurrency), options.budget.or(plan.budget));
        match runtime.check_fleet(&plan).await {
            Ok(warnings) => warnings.iter().for_each(output::warn),
            // A file can be right on a machine that has no key.
            Err(error @ Error::Provider(_)) => output::warn(error),
            Err(error) => return Err(error.into()),
        }
        match format {
            Format::Text => say(&table::plan(&plan))?,
            Format::Json => ignore_closed_pipe(
                plan.tasks.iter().try_for_each(|task| print_json(&results::planned(task))),
            )?,
            Format::Csv => ignore_closed_pipe(results::print_plan_csv(&plan))?,
        }
        return Ok(ExitCode::SUCCESS);
    }
    options.id = run.id;
    let interruption = Interruption::listen()?;
    let fleet = runtime.start_fleet(plan, options).await?;
    if run.terms.watch {
        watch::watch(&fleet, &home).await?;
    }
    follow(&fleet, format, &interruption).await
}

/// Shows a fleet until it ends, prints its results, and gives the exit code.
pub(crate) async fn follow(
    fleet: &FleetHandle,
    format: Format,
    interruption: &Interruption,
) -> Result<ExitCode, CliError> {
    fleet.warnings().iter().for_each(output::warn);
    let (watched, interruption) = (fleet.clone(), interruption.clone());
    let result = tokio::spawn(async move {
        if interruption.unless(watched.wait()).await.is_none() {
            watched.cancel();
        }
        watched.wait().await
    });
    let (mut updates, mut live) = (fleet.subscribe(), Live::new(fleet.id()));
    while let Some(update) = updates.next().await {
        live.show(&update);
        if let (Format::Json, FleetUpdate::Ended(report) | FleetUpdate::Earlier(report)) =
            (format, &update)
        {
            let is_earlier = matches!(update, FleetUpdate::Earlier(_));
            // With nobody left to read the results, nobody wants the run.
            if live.aside(|| print_json(&results::object(fleet.id(), report, is_earlier))).is_err()
            {
                fleet.cancel();
            }
        }
    }
    drop(live);
    let result = result.await.unwrap_or(Err(Error::Gone))?;
    let closing = table::closing(fleet.id(), &result);
    match format {
        Format::Text => say(&format!("\n{}\n{closing}", table::tasks(fleet.id(), &result.tasks)))?,
        Format::Json => {}
        Format::Csv => ignore_closed_pipe(results::print_csv(&result.tasks))?,
    }
    if format != Format::Text {
        let _ = write!(anstream::stderr(), "{closing}");
    }
    Ok(output::exit_code(&result.outcome).into())
}

fn status(fleet: &StoredFleet, format: Format) -> Result<(), CliError> {
    let print = |report| print_json(&results::object(&fleet.id, report, false));
    match format {
        Format::Text => {
            say(&format!("{}\n{}", table::tasks(&fleet.id, &fleet.tasks), table::standing(fleet)))
        }
        Format::Json => {
            ignore_closed_pipe(fleet.tasks.iter().map(AsRef::as_ref).try_for_each(print))
        }
        Format::Csv => ignore_closed_pipe(results::print_csv(&fleet.tasks)),
    }
}

fn say(text: &str) -> Result<(), CliError> {
    ignore_closed_pipe(anstream::stdout().write_all(text.as_bytes()))
}
