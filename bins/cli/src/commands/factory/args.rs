//! The command line of `troupe factory`.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Subcommand};
use troupe_actors::ModelName;
use troupe_factory::{Job, SessionSelection, TrialSelection, Variant};

use crate::commands::flags::BudgetFlags;
use crate::error::CliError;
use crate::output::OutputFormat;

#[derive(Args)]
pub(crate) struct FactoryArgs {
    #[command(subcommand)]
    pub(super) command: FactoryCommand,

    #[command(flatten)]
    pub(super) global: GlobalFlags,
}

// A global flag also sets any top-level flag whose field has the same name, so these names differ.
#[derive(Args)]
pub(super) struct GlobalFlags {
    /// What to print on stdout
    #[arg(
        short = 'o',
        long = "output-format",
        global = true,
        value_name = "FORMAT",
        default_value = "text",
        display_order = 90
    )]
    pub(super) format: OutputFormat,

    /// Use the project's own config as it is now, without `troupe trust`
    #[arg(long = "trust", global = true, display_order = 91)]
    pub(super) is_trusted: bool,
}

#[derive(Subcommand)]
pub(super) enum FactoryCommand {
    #[command(flatten)]
    Start(JobCommand),
    /// Resume a run that was cut short; for a finished one, show its report again
    Resume {
        /// The run's name [default: the latest that is not finished]
        run: Option<String>,
        #[command(flatten)]
        limits: RunLimitFlags,
    },
    /// List the runs and the proposals
    List,
}

#[derive(Subcommand)]
pub(super) enum JobCommand {
    /// Try a model on the behaviours that Troupe relies on, and draft its profile
    Check {
        /// [default: from the config, or your keys]
        #[arg(short, long, value_name = "PROVIDER/MODEL")]
        model: Option<ModelName>,
        /// How many trials of each behaviour; a behaviour passes if most of its trials do
        #[arg(short = 'n', long, value_name = "N", default_value = "1")]
        trials: NonZeroU32,
        #[command(flatten)]
        run: NewRunFlags,
    },
    /// Show that each task fails untouched and passes with its solution; this needs no model
    Tasks {
        #[command(flatten)]
        tasks: SuiteFlags,
        #[command(flatten)]
        run: NewRunFlags,
    },
    /// Measure models and settings on tasks: pass rate, and cost and time per passed task
    Eval {
        #[command(flatten)]
        trials: TrialFlags,
        /// Settings to compare with your own: a config file, or one KEY=VALUE. Repeat it for more
        #[arg(long = "variant", value_name = "FILE")]
        variants: Vec<String>,
        /// Do not give the pass rates to the router that `-m auto` uses
        #[arg(long)]
        no_router: bool,
        #[command(flatten)]
        run: NewRunFlags,
    },
    /// Find the causes that recur in failed trials and in your own sessions
    Traces {
        /// The evaluation to read [default: the latest]
        eval: Option<String>,
        #[command(flatten)]
        sessions: SessionFlags,
        #[command(flatten)]
        analyst: AnalystFlags,
        #[command(flatten)]
        run: NewRunFlags,
    },
    /// Turn findings into changes to the prompt, the tools' descriptions or a profile
    Propose {
        /// The run of `traces` [default: the latest]
        traces: Option<String>,
        /// A finding's number; repeat it for more [default: the first three]
        #[arg(long = "finding", value_name = "N")]
        findings: Vec<usize>,
        #[command(flatten)]
        analyst: AnalystFlags,
        #[command(flatten)]
        run: NewRunFlags,
    },
    /// Test a proposal in a paired experiment; write a review page and a patch, and apply nothing
    Test {
        /// The proposal's id, or a file of your own
        proposal: String,
        #[command(flatten)]
        trials: TrialFlags,
        #[command(flatten)]
        run: NewRunFlags,
    },
    /// Show the first request by part, and find repeated, contradictory or unclear instructions
    Audit {
        /// The model whose prompt is read [default: from the config, or your keys]
        #[arg(short, long, value_name = "PROVIDER/MODEL")]
        model: Option<ModelName>,
        /// The model that reviews the prompt [default: the same]
        #[arg(long, value_name = "PROVIDER/MODEL")]
        analyst: Option<ModelName>,
        #[command(flatten)]
        run: NewRunFlags,
    },
    /// Do the whole loop under one budget: eval, traces, propose, audit and test
    Run {
        #[command(flatten)]
        trials: TrialFlags,
        /// The most proposals to test
        #[arg(long, value_name = "N", default_value = "2")]
        experiments: usize,
        #[command(flatten)]
        sessions: SessionFlags,
        /// The model that reads and proposes [default: from the config, or your keys]
        #[arg(long, value_name = "PROVIDER/MODEL")]
        analyst: Option<ModelName>,
        #[command(flatten)]
        run: NewRunFlags,
    },
}

#[derive(Args)]
pub(super) struct AnalystFlags {
    /// The model that does the analysis [default: from the config, or your keys]
    #[arg(short, long, visible_alias = "analyst", value_name = "PROVIDER/MODEL")]
    model: Option<ModelName>,
}

#[derive(Args)]
pub(super) struct SuiteFlags {
    /// A task in Harbor's layout, or a folder of them; repeat it for more [default: the built-in tasks]
    #[arg(long = "tasks", value_name = "DIR")]
    folders: Vec<PathBuf>,

    /// Only the tasks of these names, in which * stands for any text
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
}

#[derive(Args)]
pub(super) struct TrialFlags {
    /// A model to try; repeat it for more [default: yours; to test, router.models or one of each family]
    #[arg(short, long = "model", value_name = "PROVIDER/MODEL", value_delimiter = ',')]
    models: Vec<ModelName>,

    #[command(flatten)]
    tasks: SuiteFlags,

    /// Trials of each task, model and variant [default: 3, or 5 to test a proposal]
    #[arg(short = 'n', long = "trials", value_name = "N")]
    count: Option<NonZeroU32>,
}

#[derive(Args)]
pub(super) struct SessionFlags {
    /// The most of your own sessions to read; excerpts are sent to the model, and 0 sends none
    #[arg(long, value_name = "N", default_value = "200")]
    sessions: usize,

    /// Skip sessions older than this
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = humantime::parse_duration)]
    since: Duration,
}

#[derive(Args)]
pub(super) struct NewRunFlags {
    /// A name for the run [default: a random one]
    #[arg(long, value_name = "NAME")]
    pub(super) id: Option<String>,

    #[command(flatten)]
    pub(super) limits: RunLimitFlags,
}

#[derive(Args)]
pub(super) struct RunLimitFlags {
    /// How many sessions run at once [default: 8]
    #[arg(short = 'j', long, value_name = "N")]
    pub(super) concurrency: Option<NonZeroUsize>,

    #[command(flatten)]
    pub(super) budget: BudgetFlags,
}

impl FactoryArgs {
    pub(crate) fn output_format(&self) -> OutputFormat {
        self.global.format
    }
}

impl SuiteFlags {
    fn absolute_folders(&self, cwd: &Path) -> Vec<PathBuf> {
        self.folders.iter().map(|folder| cwd.join(folder)).collect()
    }
}

impl TrialFlags {
    fn into_trials(self, cwd: &Path) -> TrialSelection {
        let tasks = self.tasks.absolute_folders(cwd);
        TrialSelection { tasks, only: self.tasks.only, models: self.models, count: self.count }
    }
}

impl SessionFlags {
    fn into_sources(self) -> SessionSelection {
        SessionSelection { sessions: self.sessions, since: self.since }
    }
}

impl JobCommand {
    /// Paths are made absolute from `cwd`, since the run may be resumed from another folder.
    pub(super) fn into_job(self, cwd: &Path) -> Result<(Job, NewRunFlags), CliError> {
        Ok(match self {
            Self::Check { model, trials, run } => (Job::Check { model, trials }, run),
            Self::Tasks { tasks, run } => {
                (Job::Tasks { tasks: tasks.absolute_folders(cwd), only: tasks.only }, run)
            }
            Self::Eval { trials, variants, no_router, run } => {
                let trials = trials.into_trials(cwd);
                let variants = variants.iter().map(|variant| Variant::read(variant));
                let variants = variants.collect::<Result<_, _>>()?;
                (Job::Eval { trials, variants, feeds_router: !no_router }, run)
            }
            Self::Traces { eval, sessions, analyst, run } => {
                let sources = sessions.into_sources();
                (Job::Traces { eval, sources, analyst: analyst.model }, run)
            }
            Self::Propose { traces, findings, analyst, run } => {
                (Job::Propose { traces, findings, analyst: analyst.model }, run)
            }
            Self::Test { proposal, trials, run } => {
                let file = cwd.join(&proposal);
                let proposal = if file.exists() { file.to_string_lossy().into() } else { proposal };
                (Job::Test { proposal, trials: trials.into_trials(cwd) }, run)
            }
            Self::Audit { model, analyst, run } => (Job::Audit { model, analyst }, run),
            Self::Run { trials, experiments, sessions, analyst, run } => {
                let trials = trials.into_trials(cwd);
                let sources = sessions.into_sources();
                (Job::Run { trials, sources, experiments, analyst }, run)
            }
        })
    }
}
