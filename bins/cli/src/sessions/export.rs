//! `sessions export`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};
use troupe_actors::journal::{Past, SessionFiles, Store};
use troupe_actors::{Event, Outcome};

use super::args::ExportFormat;
use super::{atif, say, show};
use crate::error::CliError;
use crate::output::{ignore_closed_pipe, print_json};
use crate::progress::style::spending;

pub(super) fn export(
    store: &Store,
    files: &SessionFiles,
    format: ExportFormat,
) -> Result<(), CliError> {
    match format {
        ExportFormat::Markdown => markdown(files),
        ExportFormat::Atif => ignore_closed_pipe(print_json(&atif::trajectory(store, files)?)),
        ExportFormat::Json => {
            let mut object = show::whole(files)?;
            object["blobs"] = blobs(files).map_err(CliError::io("cannot read a blob"))?.into();
            ignore_closed_pipe(print_json(&object))
        }
    }
}

fn blobs(files: &SessionFiles) -> std::io::Result<Map<String, Value>> {
    let encode = |digest| Ok(BASE64_STANDARD.encode(files.read_blob(digest)?));
    let entry = |digest| encode(digest).map(|data| (digest.to_string(), data.into()));
    files.blob_files().map(|(digest, _)| entry(digest)).collect()
}

/// The conversation as the model had it, less what was rewound.
fn markdown(files: &SessionFiles) -> Result<(), CliError> {
    say(&format!("# Troupe session {}", files.id()))?;
    for entry in Past::open(files)? {
        let (record, true) = entry? else { continue };
        let (heading, body) = match &record.event {
            Event::Configured(setup) => ("### Model".into(), setup.model.to_string()),
            Event::Prompt { text, .. } => ("## User".into(), text.clone()),
            Event::Note(note) => ("### Runtime".into(), note.text.clone()),
            Event::Response(reply) => ("## Agent".into(), reply.text()),
            Event::ToolCall { call, tool, input } if call.parent().is_none() => {
                let input =
                    input["script"].as_str().map_or_else(|| input.to_string(), str::to_owned);
                (format!("### Call {call}: {tool}"), input)
            }
            Event::ToolResult { call, output, .. } if call.parent().is_none() => {
                (format!("### Result {call}"), output.text.clone())
            }
            Event::Compacted { summary, .. } => ("### Compacted to".into(), summary.clone()),
            Event::RunEnded { outcome, total, .. } => match outcome {
                Outcome::Stopped { message, .. } => ("### Stopped".into(), message.clone()),
                Outcome::Failed { message } => ("### Failed".into(), message.clone()),
                _ => ("### Done".into(), spending(total)),
            },
            _ => continue,
        };
        if !body.trim().is_empty() {
            say(&format!("\n{heading}\n\n{}", fenced(&body)))?;
        }
    }
    Ok(())
}

/// In a fence longer than any inside it, text stays text wherever the Markdown is shown.
fn fenced(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end())
}
