//! The command line of `troupe fleet`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use troupe_actors::fleet::FleetOptions;
use troupe_actors::{Autonomy, ModelName};

use crate::args::{self, Limits};

const EXIT_CODES: &str = "Exit codes: 0 every task is done, 1 some failed, 2 bad usage or a bad fleet file, 3 stopped by \
                          the fleet's budget, 130 cancelled.";

#[derive(Subcommand)]
pub(crate) enum Fleet {
    /// Check a fleet file, then run its tasks
    #[command(after_help = EXIT_CODES)]
    Run(Run),
    /// Go on with a fleet that was stopped or killed; no finished task runs again
    #[command(after_help = EXIT_CODES)]
    Resume {
        /// Its name [default: this folder's latest]
        id: Option<String>,
        /// Also start the tasks that failed afresh
        #[arg(long)]
        failed: bool,
        #[command(flatten)]
        terms: Terms,
    },
    /// Show how a fleet and its tasks stand, or print their results
    Status {
        /// Its name [default: this folder's latest]
        id: Option<String>,
        /// What to print
        #[arg(short, long, value_name = "FORMAT", default_value = "text")]
        output_format: Format,
    },
    /// Stop a running fleet, which can then be resumed
    Cancel {
        /// Its name [default: this folder's latest]
        id: Option<String>,
    },
    /// Join the branches of the tasks that are done on a new branch, and list any that conflict
    Merge {
        /// Its name [default: this folder's latest]
        id: Option<String>,
        /// What to print
        #[arg(short, long, value_name = "FORMAT", default_value = "text")]
        output_format: args::Format,
    },
    /// List fleets, the latest first
    List,
}

#[derive(Args)]
pub(crate) struct Run {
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
    pub(super) terms: Terms,
}

/// What a run and a resume have in common.
#[derive(Args)]
pub(crate) struct Terms {
    /// What to print on stdout
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub(super) output_format: Format,

    /// Use the projects' own config, hooks and MCP servers as they are now, without `troupe trust`
    #[arg(long)]
    pub(super) trust: bool,

    #[command(flatten)]
    pub(super) servers: crate::mcp::Files,

    /// Show the tree of agents, where any can be opened, steered or stopped
    #[arg(long, conflicts_with = "detach")]
    pub(super) watch: bool,

    #[command(flatten)]
    pub(super) place: crate::backend::Place,

    /// How many tasks run at once [default: from the file, or 16]
    #[arg(short = 'j', long, value_name = "N")]
    concurrency: Option<NonZeroUsize>,

    #[command(flatten, next_help_heading = "The whole fleet's budget, in place of the file's")]
    limits: Limits,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// A table, for people
    Text,
    /// One result object a line
    #[value(aliases = ["jsonl", "stream-json"])]
    Json,
    /// One row a task, for spreadsheets
    Csv,
}

impl Fleet {
    /// How to tell of an error that leaves no results.
    pub(crate) fn error_format(&self) -> args::Format {
        match self {
            Self::Run(Run { terms: Terms { output_format: Format::Json, .. }, .. })
            | Self::Resume { terms: Terms { output_format: Format::Json, .. }, .. }
            | Self::Status { output_format: Format::Json, .. } => args::Format::Json,
            Self::Merge { output_format, .. } => *output_format,
            _ => args::Format::Text,
        }
    }
}

impl Terms {
    pub(super) fn options(&self) -> FleetOptions {
        let mut options = FleetOptions::default();
        (options.concurrency, options.budget) = (self.concurrency, self.limits.budget());
        options
    }
}
