//! `troupe acp`.

use std::process::ExitCode;

use clap::Args;
use troupe_actors::{Autonomy, Effort, ModelName, SessionOptions};

use crate::args::Limits;
use crate::backend::{self, Backend, Place};
use crate::error::CliError;
use crate::signals::Interruption;

#[derive(Args)]
#[command(mut_arg("detach", |it| it.hide(true)))]
pub(crate) struct Acp {
    /// Such as anthropic/claude-opus-5-5; auto lets the router choose [default: from the config, or your keys]
    #[arg(short, long, value_name = "PROVIDER/MODEL")]
    model: Option<ModelName>,

    /// low, medium, high, xhigh or max; some models take none or minimal
    #[arg(short, long, value_name = "EFFORT")]
    reasoning_effort: Option<Effort>,

    /// The mode that sessions begin in: low, medium or high [default: read only]
    #[arg(long, value_name = "LEVEL")]
    auto: Option<Autonomy>,

    /// Use the projects' own config, hooks and MCP servers as they are now, without `troupe trust`
    #[arg(long)]
    trust: bool,

    #[command(flatten)]
    servers: crate::mcp::Files,

    #[command(flatten)]
    place: Place,

    #[command(flatten, next_help_heading = "Each prompt's budget")]
    limits: Limits,
}

pub(crate) async fn run(acp: Acp, settings: &[String]) -> Result<ExitCode, CliError> {
    let context = backend::context(settings, acp.trust, &acp.servers.mcp_config);
    let backend = Backend::reach(acp.place, context).await?;
    let mut terms = SessionOptions::default().budget(acp.limits.budget()).approvals();
    (terms.model, terms.effort, terms.auto) = (acp.model, acp.reasoning_effort, acp.auto);
    let (client, stdin, stdout) = (backend.client.clone(), tokio::io::stdin(), tokio::io::stdout());
    let serving =
        backend.client.unless_lost(troupe_daemon::acp::serve(client, terms, stdin, stdout));
    let served = Interruption::listen()?.unless(serving).await;
    backend.leave().await;
    served.transpose()?;
    Ok(ExitCode::SUCCESS)
}
