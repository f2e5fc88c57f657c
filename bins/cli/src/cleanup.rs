//! `troupe gc`, and what it and `troupe fleet rm` say.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use bytesize::ByteSize;
use clap::Args;
use serde_json::json;
use troupe_actors::cleanup::{CleanupReport, RemovedItem, RemovedKind};
use troupe_actors::{RuntimeOptions, text};

use crate::args::Format;
use crate::console;
use crate::error::CliError;
use crate::output::{ignore_closed_pipe, print_json};
use crate::progress::style::printable;

/// How many things of one kind are named.
const NAMED_ITEMS: usize = 5;

#[derive(Args)]
pub(crate) struct GcArgs {
    /// Remove only what has not been used for this long
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = humantime::parse_duration)]
    older_than: Duration,
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub(crate) output_format: Format,
}

pub(crate) async fn run(args: GcArgs, settings: &[String]) -> Result<ExitCode, CliError> {
    let runtime = crate::runtime::start(RuntimeOptions::from_env(settings)?).await?;
    let report = runtime.collect_garbage(args.older_than, args.dry_run).await?;
    let advice = match report.kept.is_empty() && report.removed.is_empty() {
        true => "Only what has not been used for the time of --older-than counts.",
        false if report.kept.is_empty() => "",
        false => {
            "Unmerged work goes only by name: `troupe fleet rm NAME --force`, or `troupe sessions rm ID` and `git branch -D BRANCH`."
        }
    };
    print(&report, args.dry_run, advice, args.output_format)
}

/// `advice` is a last line for people.
pub(crate) fn print(
    report: &CleanupReport,
    is_dry_run: bool,
    advice: &str,
    format: Format,
) -> Result<ExitCode, CliError> {
    let printed = match format {
        Format::Text => writeln!(
            console::stdout(),
            "{}",
            printable(format!("{}\n{advice}", words(report, is_dry_run)).trim_end())
        ),
        Format::Json | Format::StreamJson => print_json(&json!({
            "type": "cleanup",
            "dry_run": is_dry_run,
            "freed_bytes": report.bytes(),
            "removed": report.removed,
            "kept": report.kept,
        })),
    };
    ignore_closed_pipe(printed).map(|()| ExitCode::SUCCESS)
}

fn words(report: &CleanupReport, is_dry_run: bool) -> String {
    let (removed, freed) =
        if is_dry_run { ("Would remove", "Would free") } else { ("Removed", "Freed") };
    let mut by_kind = BTreeMap::<_, Vec<&RemovedItem>>::new();
    for item in &report.removed {
        by_kind.entry(item.kind).or_default().push(item);
    }
    let mut lines = Vec::new();
    for (kind, items) in by_kind {
        let bytes = items.iter().map(|item| item.bytes).sum();
        let room = if bytes > 0 { format!(" ({})", size(bytes)) } else { String::new() };
        let names = match kind {
            RemovedKind::Checkout | RemovedKind::Snapshots | RemovedKind::Repository => {
                String::new()
            }
            _ => format!(": {}", text::list(items.iter().map(|item| &item.name), NAMED_ITEMS)),
        };
        lines.push(format!("{removed} {}{room}{names}", counted(kind, items.len())));
    }
    lines
        .extend(report.kept.iter().map(|kept| format!("Kept, of {}: {}", kept.owner, kept.reason)));
    lines.push(match report.removed.is_empty() {
        true => "Nothing to remove.".into(),
        false => format!("{freed} {}.", size(report.bytes())),
    });
    lines.join("\n")
}

fn counted(kind: RemovedKind, number: usize) -> String {
    match kind {
        RemovedKind::Fleet => text::count(number, "fleet"),
        RemovedKind::Session => text::count(number, "session"),
        RemovedKind::Checkout => text::count(number, "checkout"),
        RemovedKind::Branch => {
            format!("{number} {}", if number == 1 { "branch" } else { "branches" })
        }
        RemovedKind::Snapshots => format!("old snapshots of {}", text::count(number, "project")),
        _ => text::count(number, "fetched clone"),
    }
}

fn size(bytes: u64) -> String {
    ByteSize(bytes).display().iec().to_string()
}
