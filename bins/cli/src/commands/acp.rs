//! `troupe acp`: serves an editor through the Agent Client Protocol.

use std::process::ExitCode;

use clap::Args;
use troupe_actors::{Autonomy, Effort, ModelName, SessionOptions};

use super::flags::{BackendFlags, BudgetFlags, McpConfigFlags};
use crate::backend::{self, Backend, Interruption};
use crate::error::CliError;

#[derive(Args)]
#[command(mut_arg("detach", |arg| arg.hide(true)))]
pub(super) struct AcpArgs {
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
    servers: McpConfigFlags,

    #[command(flatten)]
    backend: BackendFlags,

    #[command(flatten, next_help_heading = "Each prompt's budget")]
    budget: BudgetFlags,
}

pub(super) async fn run(args: AcpArgs, settings: &[String]) -> Result<ExitCode, CliError> {
    let context = backend::client_context(settings, args.trust, &args.servers.mcp_config);
    let backend = Backend::connect(args.backend.uses_daemon(), context).await?;
    let mut options = SessionOptions::default().budget(args.budget.to_budget()).approvals();
    options.model = args.model;
    options.effort = args.reasoning_effort;
    options.auto = args.auto;

    let client = backend.client();
    let serving =
        troupe_daemon::acp::serve(client.clone(), options, tokio::io::stdin(), tokio::io::stdout());
    let served = Interruption::on_any_signal()?.race(client.run_while_connected(serving)).await;
    backend.shut_down().await;
    served.transpose()?;
    Ok(ExitCode::SUCCESS)
}
