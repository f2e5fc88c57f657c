//! The report of `troupe fleet merge`.

use std::process::ExitCode;

use serde_json::{Value, json};
use troupe_actors::fleet::Merged;

use crate::error::{CliError, EXIT_FAILED};
use crate::output::style::{BAD, FAINT, GOOD, WARN, paint};
use crate::output::{OutputFormat, ignore_closed_pipe, print_json, print_styled};

/// `merges` has an entry for each repository. The exit code is 1 if any branch was left out.
pub(super) fn print_report(
    fleet_id: &str,
    merges: &[Merged],
    format: OutputFormat,
) -> Result<ExitCode, CliError> {
    if merges.is_empty() && format == OutputFormat::Text {
        print_styled(&format!(
            "Nothing to merge: no task of fleet {fleet_id} is done with work on a branch.\n"
        ))?;
    }
    for merge in merges {
        if format == OutputFormat::Text {
            print_styled(&merge_text(merge))?;
        } else {
            ignore_closed_pipe(print_json(&merge_json(fleet_id, merge)))?;
        }
    }

    let is_complete =
        merges.iter().all(|merge| merge.conflicts.is_empty() && merge.missing.is_empty());
    Ok(if is_complete { ExitCode::SUCCESS } else { EXIT_FAILED.into() })
}

fn merge_json(fleet_id: &str, merge: &Merged) -> Value {
    let conflicts: Vec<_> = merge
        .conflicts
        .iter()
        .map(|conflict| json!({"branch": conflict.branch, "files": conflict.files}))
        .collect();
    json!({
        "type": "merge",
        "fleet_id": fleet_id,
        "repository": merge.repository.to_string_lossy(),
        "branch": merge.branch,
        "merged": merge.merged,
        "conflicts": conflicts,
        "missing": merge.missing,
    })
}

fn merge_text(merge: &Merged) -> String {
    let mut lines = Vec::new();
    for branch in &merge.merged {
        lines.push(paint(FAINT, format_args!("merged    {branch}")));
    }
    for conflict in &merge.conflicts {
        let files = conflict.files.join(", ");
        lines.push(paint(BAD, format_args!("conflict  {}: {files}", conflict.branch)));
    }
    for branch in &merge.missing {
        lines.push(paint(WARN, format_args!("missing   {branch}")));
    }

    let branch = &merge.branch;
    let merged_count = merge.merged.len();
    let total = lines.len();
    let repository = merge.repository.display();
    let summary = format!("Branch {branch} joins {merged_count} of {total}, in {repository}.");
    lines.push(paint(GOOD, summary));
    if let Some(reason) = &merge.unsigned {
        lines.push(paint(WARN, format_args!("Its merges are not signed: {reason}")));
    }

    let mut advice = "Your checkout is untouched.".to_owned();
    if merged_count > 0 {
        advice += &format!(" To take the work: git merge {branch}");
    }
    lines.push(paint(FAINT, advice));
    if !merge.conflicts.is_empty() {
        lines.push(paint(FAINT, "Merge each branch that conflicts by hand."));
    }
    lines.join("\n") + "\n"
}
