//! Groups of flags that several commands share.

mod nats;

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
pub(crate) use nats::NatsFlags;
use troupe_actors::{Budget, Dollars, ModelName, RuntimeOptions};

use crate::output::OutputFormat;

/// Whether the work runs in this process or in the daemon.
#[derive(Args)]
pub(crate) struct BackendFlags {
    /// Run in the daemon, which is started if need be, so that the work outlives this terminal
    #[arg(long)]
    pub(crate) daemon: bool,

    /// Run in the daemon, and return as soon as the work has begun
    #[arg(long)]
    pub(crate) detach: bool,
}

impl BackendFlags {
    pub(crate) fn uses_daemon(&self) -> bool {
        self.daemon || self.detach
    }
}

/// The limits at which a run stops.
#[derive(Args)]
pub(crate) struct BudgetFlags {
    /// Stop once this much is spent, sub-agents included
    #[arg(long, value_name = "USD")]
    max_cost: Option<Dollars>,

    /// Stop once this many tokens are used, input and output together
    #[arg(long, value_name = "N")]
    max_tokens: Option<NonZeroU64>,

    /// Stop after this many model responses
    #[arg(long, value_name = "N")]
    max_turns: Option<NonZeroU32>,

    /// Stop after this long, such as 10m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    max_time: Option<Duration>,
}

impl BudgetFlags {
    pub(crate) fn to_budget(&self) -> Budget {
        let mut budget = Budget::default();
        budget.cost = self.max_cost;
        budget.tokens = self.max_tokens;
        budget.turns = self.max_turns;
        budget.time = self.max_time;
        budget
    }
}

/// Extra files of MCP servers.
#[derive(Args)]
pub(crate) struct McpConfigFlags {
    /// Also use the MCP servers in this file
    #[arg(long, value_name = "FILE")]
    pub(crate) mcp_config: Vec<PathBuf>,
}

impl McpConfigFlags {
    pub(crate) fn add_to(&self, options: RuntimeOptions) -> RuntimeOptions {
        self.mcp_config.iter().fold(options, RuntimeOptions::mcp_config)
    }
}

/// The flags of the commands that describe the set-up: `models` and `doctor`.
#[derive(Args)]
pub(crate) struct SetupFlags {
    /// Treat this model as the default
    #[arg(short, long, value_name = "PROVIDER/MODEL")]
    model: Option<ModelName>,

    /// The project folder
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub(crate) cwd: PathBuf,

    /// Use the project's own config as it is now, without `troupe trust`
    #[arg(long)]
    pub(crate) trust: bool,

    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub(crate) output_format: OutputFormat,
}

impl SetupFlags {
    /// Returns `settings`, followed by the setting that `--model` stands for.
    pub(crate) fn extend_settings(&self, settings: &[String]) -> Vec<String> {
        let mut settings = settings.to_vec();
        if let Some(model) = &self.model {
            settings.push(format!("model={model}"));
        }
        settings
    }
}
