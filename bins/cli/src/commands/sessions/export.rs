//! `troupe sessions export`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};
use troupe_actors::journal::{HistoryIter, SessionFiles, Store};
use troupe_actors::{Event, Outcome};

use super::args::ExportFormat;
use super::{atif, show};
use crate::error::CliError;
use crate::output::style::format_spending;
use crate::output::{ignore_closed_pipe, print_json, print_line};

pub(super) fn run(
    store: &Store,
    files: &SessionFiles,
    format: ExportFormat,
) -> Result<(), CliError> {
    match format {
        ExportFormat::Markdown => print_markdown(files),
        ExportFormat::Atif => ignore_closed_pipe(print_json(&atif::trajectory(store, files)?)),
        ExportFormat::Json => {
            let mut object = show::session_json(files)?;
            object["blobs"] = blobs_json(files).map_err(CliError::io("cannot read a blob"))?;
            ignore_closed_pipe(print_json(&object))
        }
    }
}

/// Every blob in base64, by its digest.
fn blobs_json(files: &SessionFiles) -> std::io::Result<Value> {
    let mut blobs = Map::new();
    for (digest, _) in files.blob_files() {
        blobs.insert(digest.to_string(), BASE64_STANDARD.encode(files.read_blob(digest)?).into());
    }
    Ok(blobs.into())
}

/// Prints the conversation as the model saw it, without the parts that were rewound.
fn print_markdown(files: &SessionFiles) -> Result<(), CliError> {
    print_line(&format!("# Troupe session {}", files.id()))?;
    for entry in HistoryIter::open(files)? {
        let (record, is_in_effect) = entry?;
        if is_in_effect
            && let Some((heading, body)) = markdown_section(&record.event)
            && !body.trim().is_empty()
        {
            print_line(&format!("\n{heading}\n\n{}", code_fence(&body)))?;
        }
    }
    Ok(())
}

/// The heading and the body for an event, if the export includes it.
fn markdown_section(event: &Event) -> Option<(String, String)> {
    Some(match event {
        Event::Configured(setup) => ("### Model".into(), setup.model.to_string()),
        Event::Prompt { text, .. } => ("## User".into(), text.clone()),
        Event::Note(note) => ("### Runtime".into(), note.text.clone()),
        Event::Response(response) => ("## Agent".into(), response.text()),
        Event::ToolCall { call, tool, input } if call.parent().is_none() => {
            let input = input["script"].as_str().map_or_else(|| input.to_string(), str::to_owned);
            (format!("### Call {call}: {tool}"), input)
        }
        Event::ToolResult { call, output, .. } if call.parent().is_none() => {
            (format!("### Result {call}"), output.text.clone())
        }
        Event::Compacted { summary, .. } => ("### Compacted to".into(), summary.clone()),
        Event::RunEnded { outcome, total, .. } => match outcome {
            Outcome::Stopped { message, .. } => ("### Stopped".into(), message.clone()),
            Outcome::Failed { message } => ("### Failed".into(), message.clone()),
            _ => ("### Done".into(), format_spending(total)),
        },
        _ => return None,
    })
}

/// The fence is longer than any run of backticks in `text`, so no viewer renders `text` as markup.
fn code_fence(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end())
}
