//! `troupe factory`. Its fleets need a `Steward` in their own process, so it uses the library
//! directly, and is not a client of a host.

mod args;
mod progress;
mod report;

use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;

pub(crate) use args::FactoryArgs;
use args::FactoryCommand;
use troupe_actors::RuntimeOptions;
use troupe_factory::report::Report;
use troupe_factory::{Factory, FactoryRequest};

use crate::backend::{Interruption, runtime};
use crate::error::CliError;

/// This is lower than a fleet's default, because trials build and test, and are timed.
const DEFAULT_CONCURRENCY: NonZeroUsize = NonZeroUsize::new(8).expect("it is not zero");

pub(crate) async fn run(args: FactoryArgs, settings: &[String]) -> Result<ExitCode, CliError> {
    let home = RuntimeOptions::home_from_env()?;
    let trust = runtime::trust_level(args.global.is_trusted);
    let runtime_home = home.clone();
    let runtime_options = move |project: &Path, settings: &[String]| {
        let env = std::env::vars_os();
        let options = RuntimeOptions::for_client(&runtime_home, env, project, trust, settings)?;
        Ok(runtime::with_process_settings(options.relative_to(project)))
    };
    let (factory, events) = Factory::new(&home, runtime_options)?;
    let interruption = Interruption::on_any_signal()?;
    let printer = tokio::spawn(progress::print_events(events));

    let report = {
        let mut work = Box::pin(run_command(&factory, args.command, settings));
        match interruption.race(&mut work).await {
            Some(report) => report,
            None => {
                factory.interrupt();
                work.await
            }
        }
    };

    // Dropping the factory closes the channel of events, which ends the printer.
    drop(factory);
    let _ = printer.await;
    report::print(&report?, args.global.format)
}

async fn run_command(
    factory: &Factory,
    command: FactoryCommand,
    settings: &[String],
) -> Result<Report, CliError> {
    match command {
        FactoryCommand::List => Ok(factory.list()?),
        FactoryCommand::Resume { run, limits } => {
            let budget = limits.budget.to_budget();
            Ok(factory.resume(run.as_deref(), settings, budget, limits.concurrency).await?)
        }
        FactoryCommand::Start(command) => {
            let project =
                std::env::current_dir().map_err(CliError::io("cannot find this folder"))?;
            let (job, run) = command.into_job(&project)?;
            let request = FactoryRequest {
                job,
                project,
                settings: settings.into(),
                budget: run.limits.budget.to_budget(),
                concurrency: run.limits.concurrency.unwrap_or(DEFAULT_CONCURRENCY),
            };
            Ok(factory.start(run.id, request).await?)
        }
    }
}
