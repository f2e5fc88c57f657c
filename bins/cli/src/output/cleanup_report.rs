//! What `troupe gc` and `troupe fleet rm` have removed and kept.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use serde_json::json;
use troupe_actors::cleanup::{CleanupReport, RemovedItem, RemovedKind};
use troupe_actors::text;

use super::{OutputFormat, ignore_closed_pipe, print_json, print_line};
use crate::error::CliError;

/// The most items of one kind that the text names.
const MAX_NAMED_ITEMS: usize = 5;

/// `advice` is the last line of the text format, and may be empty.
pub(crate) fn print(
    report: &CleanupReport,
    is_dry_run: bool,
    advice: &str,
    format: OutputFormat,
) -> Result<(), CliError> {
    if format == OutputFormat::Text {
        return print_line(format!("{}\n{advice}", describe(report, is_dry_run)).trim_end());
    }
    ignore_closed_pipe(print_json(&json!({
        "type": "cleanup",
        "dry_run": is_dry_run,
        "freed_bytes": report.bytes(),
        "removed": report.removed,
        "kept": report.kept,
    })))
}

fn describe(report: &CleanupReport, is_dry_run: bool) -> String {
    let (removed, freed) =
        if is_dry_run { ("Would remove", "Would free") } else { ("Removed", "Freed") };
    let mut by_kind = BTreeMap::<_, Vec<&RemovedItem>>::new();
    for item in &report.removed {
        by_kind.entry(item.kind).or_default().push(item);
    }

    let mut lines = Vec::new();
    for (kind, items) in by_kind {
        lines.push(format!("{removed} {}", describe_items(kind, &items)));
    }
    for kept in &report.kept {
        lines.push(format!("Kept, of {}: {}", kept.owner, kept.reason));
    }
    if report.removed.is_empty() {
        lines.push("Nothing to remove.".into());
    } else {
        lines.push(format!("{freed} {}.", format_size(report.bytes())));
    }
    lines.join("\n")
}

/// Such as `2 sessions (1.5 MiB): a, b`.
fn describe_items(kind: RemovedKind, items: &[&RemovedItem]) -> String {
    let count = items.len();
    let mut description = match kind {
        RemovedKind::Fleet => text::count(count, "fleet"),
        RemovedKind::Session => text::count(count, "session"),
        RemovedKind::Checkout => text::count(count, "checkout"),
        RemovedKind::Branch if count == 1 => "1 branch".into(),
        RemovedKind::Branch => format!("{count} branches"),
        RemovedKind::Snapshots => format!("old snapshots of {}", text::count(count, "project")),
        _ => text::count(count, "fetched clone"),
    };

    let bytes = items.iter().map(|item| item.bytes).sum();
    if bytes > 0 {
        description += &format!(" ({})", format_size(bytes));
    }
    if !matches!(kind, RemovedKind::Checkout | RemovedKind::Snapshots | RemovedKind::Repository) {
        let names = text::list(items.iter().map(|item| &item.name), MAX_NAMED_ITEMS);
        description += &format!(": {names}");
    }
    description
}

fn format_size(bytes: u64) -> String {
    ByteSize(bytes).display().iec().to_string()
}
