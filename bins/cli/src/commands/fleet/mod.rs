//! `troupe fleet`: runs many tasks from a file, on this machine or on the workers of a NATS server.

mod args;
mod local;
mod merge;
mod printer;
mod remote;
mod results;
mod target;
mod text;
mod watch;
mod worker;

use std::process::ExitCode;

pub(crate) use args::{FleetCommand, FleetFormat};
pub(crate) use local::follow;
use troupe_actors::RuntimeOptions;

use crate::error::CliError;

pub(crate) async fn run(command: FleetCommand, settings: &[String]) -> Result<ExitCode, CliError> {
    let options = RuntimeOptions::from_env(settings)?;
    let home = options.home().to_owned();
    match command {
        FleetCommand::Run(args) => return local::run(args, settings).await,
        FleetCommand::Submit(args) => return remote::submit(args, settings).await,
        FleetCommand::Worker(args) => worker::run(args, settings).await?,
        FleetCommand::Resume { id, failed, lift_restrictions, flags, nats } => {
            let mut fleet_options = flags.limits.to_options();
            fleet_options.failed = failed;
            fleet_options.lift_restrictions = lift_restrictions;
            return if nats.has_url_flag() {
                remote::resume(&nats, id, fleet_options, &flags).await
            } else {
                local::resume(&home, id, fleet_options, &flags, settings).await
            };
        }
        FleetCommand::Status { id, output_format, nats } if nats.has_url_flag() => {
            remote::status(&nats, id, output_format).await?
        }
        FleetCommand::Status { id, output_format, .. } => local::status(&home, id, output_format)?,
        FleetCommand::Cancel { id, nats } if nats.has_url_flag() => {
            remote::cancel(&nats, id).await?
        }
        FleetCommand::Cancel { id, .. } => local::cancel(&home, id).await?,
        FleetCommand::Merge { id, output_format, nats } if nats.has_url_flag() => {
            return remote::merge(&nats, id, options, output_format).await;
        }
        FleetCommand::Merge { id, output_format, .. } => {
            return local::merge(id, options, output_format).await;
        }
        FleetCommand::Rm { id, force, output_format } => {
            local::remove(&id, force, options, output_format).await?
        }
        FleetCommand::Fetch { id, into, nats } => {
            let folder = into.unwrap_or_else(|| id.clone().into());
            remote::fetch_bundles(&nats, &id, &folder).await?
        }
        FleetCommand::List { nats } if nats.has_url_flag() => remote::list(&nats).await?,
        FleetCommand::List { .. } => local::list(&home)?,
    }
    Ok(ExitCode::SUCCESS)
}
