//! What `fleet merge` says.

use std::process::ExitCode;

use serde_json::json;
use troupe_actors::fleet::Merged;

use super::say;
use crate::args::Format;
use crate::error::{CliError, FAILED};
use crate::output::{ignore_closed_pipe, print_json};
use crate::progress::style::{BAD, FAINT, GOOD, WARN, paint};

/// Exits 1 if any branch was left out.
pub(super) fn report(id: &str, merges: &[Merged], format: Format) -> Result<ExitCode, CliError> {
    if merges.is_empty() && format == Format::Text {
        say(&format!("Nothing to merge: no task of fleet {id} is done with work on a branch.\n"))?;
    }
    for merge in merges {
        match format {
            Format::Text => say(&words(merge))?,
            Format::Json | Format::StreamJson => {
                let conflicts = merge
                    .conflicts
                    .iter()
                    .map(|it| json!({"branch": it.branch, "files": it.files}));
                ignore_closed_pipe(print_json(&json!({
                    "type": "merge",
                    "fleet_id": id,
                    "repository": merge.repository.to_string_lossy(),
                    "branch": merge.branch,
                    "merged": merge.merged,
                    "conflicts": Vec::from_iter(conflicts),
                    "missing": merge.missing,
                })))?;
            }
        }
    }
    let is_whole =
        merges.iter().all(|merge| merge.conflicts.is_empty() && merge.missing.is_empty());
    Ok(if is_whole { ExitCode::SUCCESS } else { FAILED.into() })
}

fn words(
    Merged { repository, branch, merged, conflicts, missing, unsigned, .. }: &Merged,
) -> String {
    let mut lines =
        Vec::from_iter(merged.iter().map(|it| paint(FAINT, format_args!("merged    {it}"))));
    lines.extend(
        conflicts
            .iter()
            .map(|it| paint(BAD, format_args!("conflict  {}: {}", it.branch, it.files.join(", ")))),
    );
    lines.extend(missing.iter().map(|it| paint(WARN, format_args!("missing   {it}"))));
    let (joined, all) = (merged.len(), lines.len());
    lines.push(paint(
        GOOD,
        format_args!("Branch {branch} joins {joined} of {all}, in {}.", repository.display()),
    ));
    lines.extend(
        unsigned.iter().map(|why| paint(WARN, format_args!("Its merges are not signed: {why}"))),
    );
    let take = (joined > 0).then(|| format!(" To take the work: git merge {branch}"));
    lines.push(paint(
        FAINT,
        format_args!("Your checkout is untouched.{}", take.unwrap_or_default()),
    ));
    if !conflicts.is_empty() {
        lines.push(paint(FAINT, "Merge each branch that conflicts by hand."));
    }
    lines.join("\n") + "\n"
}
