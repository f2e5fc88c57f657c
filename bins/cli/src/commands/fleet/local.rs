//! The commands of `troupe fleet` for a fleet on this machine.

use std::path::Path;
use std::process::ExitCode;

use troupe_actors::cleanup::RemovedKind;
use troupe_actors::fleet::{FleetOptions, StoredFleet};
use troupe_actors::{Error, RuntimeOptions};
use troupe_daemon::client::Fleet;
use troupe_daemon::protocol::{
    Context, FleetCancel, FleetResume, FleetStart, LaunchedFleet, Method, Servers,
};

use super::args::{FleetFormat, RunArgs, RunFlags};
use super::printer::{self, FleetPrinter};
use super::target::FleetTarget;
use super::{merge, text, watch};
use crate::backend::{self, Backend, Interruption, runtime};
use crate::error::CliError;
use crate::output::{OutputFormat, cleanup_report, print_stderr_line, print_styled, warn};

pub(super) async fn run(args: RunArgs, settings: &[String]) -> Result<ExitCode, CliError> {
    let RunArgs { file, id, dry_run, model, auto, cwd, flags } = args;
    let mut options = flags.limits.to_options();
    options.id = id;
    let request =
        FleetStart { file: Some(file), cwd, model, auto, options, ..FleetStart::default() };

    if dry_run {
        check_and_print_plan(&request, &flags, settings).await?;
        return Ok(ExitCode::SUCCESS);
    }
    launch(request, &flags, settings).await
}

pub(super) async fn resume(
    home: &Path,
    id: Option<String>,
    options: FleetOptions,
    flags: &RunFlags,
    settings: &[String],
) -> Result<ExitCode, CliError> {
    let fleet_id = id_or_latest(home, id)?;
    launch(FleetResume { fleet_id, options, servers: Servers::new() }, flags, settings).await
}

pub(super) fn status(home: &Path, id: Option<String>, format: FleetFormat) -> Result<(), CliError> {
    let id = id_or_latest(home, id)?;
    printer::print_status(&FleetTarget::local(&id), &StoredFleet::read(home, &id)?, format)
}

pub(super) async fn cancel(home: &Path, id: Option<String>) -> Result<(), CliError> {
    let id = id_or_latest(home, id)?;
    let was_running = StoredFleet::read(home, &id)?.is_running;
    // Even for a fleet that is not running, this keeps the daemon's next start from resuming it.
    let backend = Backend::in_process(home, Context::default()).await?;
    backend.client().call(FleetCancel { fleet_id: id.clone() }).await?;
    printer::print_cancelled(&FleetTarget::local(&id), was_running)
}

pub(super) async fn merge(
    id: Option<String>,
    options: RuntimeOptions,
    format: OutputFormat,
) -> Result<ExitCode, CliError> {
    let id = id_or_latest(options.home(), id)?;
    let merges = runtime::start(options).await?.merge_fleet(&id).await?;
    merge::print_report(&id, &merges, format)
}

pub(super) async fn remove(
    id: &str,
    force: bool,
    options: RuntimeOptions,
    format: OutputFormat,
) -> Result<(), CliError> {
    let report = runtime::start(options).await?.remove_fleet(id, force).await?;
    let advice = if report.kept.is_empty() {
        ""
    } else if report.removed.iter().any(|item| item.kind == RemovedKind::Fleet) {
        "To remove those too: `git branch -D BRANCH`."
    } else {
        "The fleet stays. To remove it with those, add `--force`."
    };
    cleanup_report::print(&report, false, advice, format)
}

pub(super) fn list(home: &Path) -> Result<(), CliError> {
    let mut fleets = Vec::new();
    for id in StoredFleet::ids(home) {
        match StoredFleet::read(home, &id) {
            Ok(fleet) => fleets.push(fleet),
            Err(error) => warn(error),
        }
    }
    print_styled(&text::fleet_table(&fleets, "run"))
}

/// Returns `id`, or by default the latest fleet of the project in the current folder.
fn id_or_latest(home: &Path, id: Option<String>) -> Result<String, CliError> {
    if let Some(id) = id {
        return Ok(id);
    }
    let cwd = std::env::current_dir().ok();
    let ran_here =
        |id: &String| StoredFleet::read(home, id).is_ok_and(|fleet| Some(fleet.cwd) == cwd);
    StoredFleet::ids(home).into_iter().find(ran_here).ok_or(CliError::usage(
        "no fleet has run in this folder; name one from `troupe fleet list`, or start one with `troupe fleet run FILE`",
    ))
}

async fn check_and_print_plan(
    request: &FleetStart,
    flags: &RunFlags,
    settings: &[String],
) -> Result<(), CliError> {
    let options = runtime::project_options(request.cwd.as_deref(), flags.trust, settings)?;
    let mut plan = request.plan()?;
    plan.concurrency = request.options.concurrency.or(plan.concurrency);
    plan.budget = request.options.budget.or(plan.budget);

    let runtime = runtime::start(flags.servers.add_to(options)).await?;
    match runtime.check_fleet(&plan).await {
        Ok(warnings) => warnings.iter().for_each(warn),
        // A fleet file can be valid on a machine that has no API key.
        Err(error @ Error::Provider(_)) => warn(error),
        Err(error) => return Err(error.into()),
    }
    printer::print_plan(&plan, flags.output_format)
}

/// Sends a request that starts or resumes a fleet, and then follows the fleet or detaches.
async fn launch(
    request: impl Method<Reply = LaunchedFleet>,
    flags: &RunFlags,
    settings: &[String],
) -> Result<ExitCode, CliError> {
    if flags.watch {
        watch::require_terminal()?;
    }
    let context = backend::client_context(settings, flags.trust, &flags.servers.mcp_config);
    let backend = Backend::connect(flags.backend.uses_daemon(), context).await?;
    let interruption = backend.listen_for_interruption()?;
    let fleet = match backend.client().launch_fleet(request).await {
        Ok(fleet) => fleet,
        Err(fault) => return Err(backend.explain_open_failure(fault).await),
    };

    if flags.backend.detach {
        fleet.launched.warnings.iter().for_each(warn);
        let id = fleet.id();
        print_stderr_line(format_args!(
            "It runs in the daemon. To attach: troupe fleet resume --daemon {id}"
        ));
        printer::print_detached(id, flags.output_format)?;
        return Ok(ExitCode::SUCCESS);
    }
    if flags.watch {
        watch::show_page(&fleet).await?;
    }
    follow(&backend, &fleet, flags.output_format, &interruption).await
}

/// Shows a fleet's progress until it ends, prints its results, and returns the exit code.
pub(crate) async fn follow(
    backend: &Backend,
    fleet: &Fleet,
    format: FleetFormat,
    interruption: &Interruption,
) -> Result<ExitCode, CliError> {
    fleet.launched.warnings.iter().for_each(warn);
    let cancelled_fleet = fleet.clone();
    let result =
        interruption.spawn_cancellable(Box::pin(fleet.wait()), move || cancelled_fleet.cancel());

    let target = FleetTarget::local(fleet.id());
    let mut updates = fleet.subscribe().await?;
    let mut printer = FleetPrinter::new(&target, format);
    // If the updates end with an error, the fleet's result says why.
    while let Ok(Some(update)) = updates.try_next().await {
        match printer.show(&update) {
            Ok(()) => {}
            Err(error) if backend.is_daemon() => {
                return Err(CliError::Io("cannot write the output; the fleet goes on", error));
            }
            // Nobody is left to read the results, so nobody wants the run.
            Err(_) => fleet.cancel(),
        }
    }
    printer.finish(&result.await?)
}
