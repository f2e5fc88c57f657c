//! `troupe gc`: removes old sessions, fleets, snapshots, checkouts and merged branches.

use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use troupe_actors::RuntimeOptions;

use crate::backend::runtime;
use crate::error::CliError;
use crate::output::{OutputFormat, cleanup_report};

#[derive(Args)]
pub(super) struct GcArgs {
    /// Remove only what has not been used for this long
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = humantime::parse_duration)]
    older_than: Duration,
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub(super) output_format: OutputFormat,
}

pub(super) async fn run(args: GcArgs, settings: &[String]) -> Result<ExitCode, CliError> {
    let runtime = runtime::start(RuntimeOptions::from_env(settings)?).await?;
    let report = runtime.collect_garbage(args.older_than, args.dry_run).await?;
    let advice = if !report.kept.is_empty() {
        "Unmerged work is removed only by name: `troupe fleet rm NAME --force`, or `troupe sessions rm ID` and `git branch -D BRANCH`."
    } else if report.removed.is_empty() {
        "Only what has been unused for longer than --older-than is removed."
    } else {
        ""
    };
    cleanup_report::print(&report, args.dry_run, advice, args.output_format)?;
    Ok(ExitCode::SUCCESS)
}
