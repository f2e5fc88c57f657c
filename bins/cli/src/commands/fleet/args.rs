//! The command line of `troupe fleet`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use troupe_actors::fleet::FleetOptions;
use troupe_actors::{Autonomy, ModelName};

use crate::commands::flags::{BackendFlags, BudgetFlags, McpConfigFlags, NatsFlags};
use crate::output::OutputFormat;

const EXIT_CODES: &str = "Exit codes: 0 every task is done, 1 some failed, 2 bad usage or a bad fleet file, 3 stopped by \
                          the fleet's budget, 130 cancelled.";

#[derive(Subcommand)]
pub(crate) enum FleetCommand {
    /// Check a fleet file, then run its tasks
    #[command(after_help = EXIT_CODES)]
    Run(RunArgs),
    /// Hand a fleet file to the workers on a NATS server, and follow it
    #[command(after_help = EXIT_CODES)]
    Submit(SubmitArgs),
    /// Take tasks from a NATS server and run them, with this machine's keys and policy
    Worker(WorkerArgs),
    /// Resume a fleet that was stopped or killed; no finished task runs again
    #[command(after_help = EXIT_CODES)]
    Resume {
        /// The fleet's name [default: this folder's latest]
        id: Option<String>,
        /// Also run the failed tasks again, from the start
        #[arg(long)]
        failed: bool,
        /// Drop the permission rules, hooks and confinement that the fleet keeps from its earlier runs
        #[arg(long)]
        lift_restrictions: bool,
        #[command(flatten)]
        flags: RunFlags,
        #[command(flatten)]
        nats: NatsFlags,
    },
    /// Show the status of a fleet and its tasks, or print their results
    Status {
        /// The fleet's name [default: this folder's latest]
        id: Option<String>,
        /// What to print
        #[arg(short, long, value_name = "FORMAT", default_value = "text")]
        output_format: FleetFormat,
        #[command(flatten)]
        nats: NatsFlags,
    },
    /// Stop a running fleet, which can then be resumed
    Cancel {
        /// The fleet's name [default: this folder's latest]
        id: Option<String>,
        #[command(flatten)]
        nats: NatsFlags,
    },
    /// Merge the finished tasks' branches into a new branch, and list any that conflict
    Merge {
        /// The fleet's name [default: this folder's latest]
        id: Option<String>,
        /// What to print
        #[arg(short, long, value_name = "FORMAT", default_value = "text")]
        output_format: OutputFormat,
        #[command(flatten)]
        nats: NatsFlags,
    },
    /// Remove a fleet, with its sessions, checkouts and merged branches
    Rm {
        /// The fleet's name
        id: String,
        /// Also remove its unmerged branches, and its work that is on no branch
        #[arg(long)]
        force: bool,
        /// What to print
        #[arg(short, long, value_name = "FORMAT", default_value = "text")]
        output_format: OutputFormat,
    },
    /// Save the work of each task of a fleet on a NATS server as a git bundle
    Fetch {
        /// The fleet's name
        id: String,
        /// Where to put the bundles [default: a folder named after the fleet]
        #[arg(long, value_name = "DIR")]
        into: Option<PathBuf>,
        #[command(flatten)]
        nats: NatsFlags,
    },
    /// List fleets, the latest first
    List {
        #[command(flatten)]
        nats: NatsFlags,
    },
}

#[derive(Args)]
pub(crate) struct RunArgs {
    /// The fleet file
    pub(super) file: PathBuf,

    /// A name for resume, status, cancel and merge [default: a random one]
    #[arg(long, value_name = "NAME")]
    pub(super) id: Option<String>,

    /// Check the file and list its tasks, but run nothing
    #[arg(long)]
    pub(super) dry_run: bool,

    /// The model of tasks that name none
    #[arg(short, long, value_name = "PROVIDER/MODEL")]
    pub(super) model: Option<ModelName>,

    /// The autonomy of tasks that name none [default: read only]
    #[arg(long, value_name = "LEVEL")]
    pub(super) auto: Option<Autonomy>,

    /// The project folder [default: this one]
    #[arg(long, value_name = "DIR")]
    pub(super) cwd: Option<PathBuf>,

    #[command(flatten)]
    pub(super) flags: RunFlags,
}

#[derive(Args)]
pub(crate) struct SubmitArgs {
    /// The fleet file
    pub(super) file: PathBuf,

    /// A name for resume, status, cancel and merge [default: a random one]
    #[arg(long, value_name = "NAME")]
    pub(super) id: Option<String>,

    /// The model of tasks that name none [default: from your config, or else each worker's]
    #[arg(short, long, value_name = "PROVIDER/MODEL")]
    pub(super) model: Option<ModelName>,

    /// The autonomy of tasks that name none, up to each worker's cap [default: read only]
    #[arg(long, value_name = "LEVEL")]
    pub(super) auto: Option<Autonomy>,

    /// Print the fleet's name and return at once
    #[arg(long)]
    pub(super) detach: bool,

    /// What to print on stdout
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub(super) output_format: FleetFormat,

    #[command(flatten)]
    pub(super) limits: FleetLimitFlags,

    #[command(flatten)]
    pub(super) nats: NatsFlags,
}

#[derive(Args)]
pub(crate) struct WorkerArgs {
    /// How many tasks this worker runs at once [default: 16]
    #[arg(long, value_name = "N")]
    pub(super) slots: Option<NonZeroUsize>,

    /// The highest autonomy that any task, or its `verify` or `setup`, gets here [default: read only]
    #[arg(long, value_name = "LEVEL")]
    pub(super) auto: Option<Autonomy>,

    /// How long a silent worker keeps its tasks; this applies to all the server's workers [default: unchanged, initially 30s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub(super) lease: Option<Duration>,

    /// The folder of tasks that name no git URL [default: this one]
    #[arg(long, value_name = "DIR")]
    pub(super) cwd: Option<PathBuf>,

    /// The worker's name in results and messages [default: HOST:PID]
    #[arg(long, value_name = "NAME")]
    pub(super) name: Option<String>,

    #[command(flatten)]
    pub(super) servers: McpConfigFlags,

    #[command(flatten)]
    pub(super) nats: NatsFlags,
}

/// The flags that `run` and `resume` share.
#[derive(Args)]
pub(crate) struct RunFlags {
    /// What to print on stdout
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub(super) output_format: FleetFormat,

    /// Use the projects' own config, hooks and MCP servers as they are now, without `troupe trust`
    #[arg(long)]
    pub(super) trust: bool,

    #[command(flatten)]
    pub(super) servers: McpConfigFlags,

    /// Show the tree of agents, where any can be opened, steered or stopped
    #[arg(long, conflicts_with = "detach")]
    pub(super) watch: bool,

    #[command(flatten)]
    pub(super) backend: BackendFlags,

    #[command(flatten)]
    pub(super) limits: FleetLimitFlags,
}

#[derive(Args)]
pub(crate) struct FleetLimitFlags {
    /// How many tasks run at once [default: from the file, or 16, or with --nats all that have a slot]
    #[arg(short = 'j', long, value_name = "N")]
    concurrency: Option<NonZeroUsize>,

    #[command(flatten, next_help_heading = "The whole fleet's budget, in place of the file's")]
    budget: BudgetFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum FleetFormat {
    /// A table, for people
    Text,
    /// One result object a line
    #[value(aliases = ["jsonl", "stream-json"])]
    Json,
    /// One row a task, for spreadsheets
    Csv,
}

impl FleetCommand {
    /// The format in which to report an error that leaves no results.
    pub(crate) fn error_format(&self) -> OutputFormat {
        let format = match self {
            Self::Run(RunArgs { flags, .. }) | Self::Resume { flags, .. } => flags.output_format,
            Self::Submit(SubmitArgs { output_format, .. }) | Self::Status { output_format, .. } => {
                *output_format
            }
            Self::Merge { output_format, .. } | Self::Rm { output_format, .. } => {
                return *output_format;
            }
            _ => FleetFormat::Text,
        };
        if format == FleetFormat::Json { OutputFormat::Json } else { OutputFormat::Text }
    }
}

impl FleetLimitFlags {
    pub(super) fn to_options(&self) -> FleetOptions {
        let mut options = FleetOptions::default();
        options.concurrency = self.concurrency;
        options.budget = self.budget.to_budget();
        options
    }
}
