//! A call's value as lines of text, for a Script's log and for the result of a Script that failed.
//!
//! Commands and matches look as they do when a Script prints them, which `api.js` implements.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;
use troupe_tools::OutputCapture;

#[derive(Default)]
pub(super) struct ReadableValue {
    /// The whole value. It ends in a newline.
    pub(super) text: String,
    /// The pieces of text that a Script's output has if the Script printed the value.
    pub(super) pieces: Vec<String>,
    /// What a command's result says besides its output, such as what the sandbox denied it.
    pub(super) command_note: Option<String>,
    /// Whether a command's output had redrawn lines.
    pub(super) had_redraws: bool,
}

#[derive(Deserialize)]
struct CommandExit {
    exit_code: i32,
    stdout: String,
    stderr: String,
    note: Option<String>,
}

#[derive(Deserialize)]
struct SearchResult {
    matches: Vec<SearchMatch>,
    truncated: bool,
}

#[derive(Deserialize)]
struct SearchMatch {
    path: String,
    line: usize,
    text: String,
    #[serde(default)]
    before: Vec<String>,
    #[serde(default)]
    after: Vec<String>,
}

impl ReadableValue {
    /// Renders the `json` that `tool` gave. A hook may have replaced it by a value of any shape.
    pub(super) fn new(tool: &str, json: &str) -> Self {
        let known = match tool {
            "Execute" => serde_json::from_str(json).ok().map(Self::of_command),
            "Grep" => serde_json::from_str(json).ok().map(Self::of_search),
            _ => None,
        };
        known.unwrap_or_else(|| {
            let value = serde_json::from_str(json).unwrap_or_default();
            let mut text = String::new();
            write_readably(&value, &mut text);
            let pieces = main_texts(&value).unwrap_or_else(|| vec![json.into()]);
            Self { text, pieces, ..Self::default() }
        })
    }

    pub(super) fn of_error(message: &str) -> Self {
        Self {
            text: format!("failed: {message}\n"),
            pieces: vec![message.into()],
            ..Self::default()
        }
    }

    fn of_command(exit: CommandExit) -> Self {
        let mut had_redraws = false;
        let [stdout, stderr] =
            [exit.stdout, exit.stderr].map(|stream| match OutputCapture::last_frames(&stream) {
                Cow::Owned(frames) if frames != stream => {
                    had_redraws = true;
                    frames
                }
                _ => stream,
            });
        let note = exit.note.as_ref().map(|note| format!("; {note}")).unwrap_or_default();
        let status = format!("[exit {}{note}]", exit.exit_code);

        let mut text = String::new();
        if !stdout.is_empty() {
            write_lines(&stdout, &mut text);
        }
        if !stderr.is_empty() {
            text += "[stderr]\n";
            write_lines(&stderr, &mut text);
        }
        // A Script prints the value of a silent command as JSON.
        let printed_status = format!("\"exit_code\":{}", exit.exit_code);
        let pieces = if text.is_empty() { vec![printed_status] } else { vec![stdout, stderr] };
        write_lines(&status, &mut text);
        Self { text, pieces, command_note: exit.note, had_redraws }
    }

    fn of_search(found: SearchResult) -> Self {
        let mut text = String::new();
        for SearchMatch { path, line, text: matched, before, after } in &found.matches {
            let lines = before.iter().chain([matched]).chain(after);
            for (number, content) in (line.saturating_sub(before.len())..).zip(lines) {
                let separator = if number == *line { ':' } else { '-' };
                text += &format!("{path}{separator}{number}{separator}{content}\n");
            }
        }
        if text.is_empty() {
            text += "No matches.\n";
        }

        // A printed result has lines between its groups of context, so only its ends are compared.
        let ends = [text.lines().next(), text.lines().next_back()];
        let pieces = ends.into_iter().flatten().map(str::to_owned).collect();
        if found.truncated {
            text += "[There are more matches.]\n";
        }
        Self { text, pieces, ..Self::default() }
    }
}

/// The texts in `value` that a Script prints, whether it prints the value or just what matters in it.
fn main_texts(value: &Value) -> Option<Vec<String>> {
    match value {
        Value::String(text) if !text.trim().is_empty() => Some(vec![text.clone()]),
        Value::Array(items) => {
            Some([main_texts(items.first()?)?, main_texts(items.last()?)?].concat())
        }
        // These are the fields of a job, a sub-agent and an MCP tool.
        _ => ["output", "result", "text"].iter().find_map(|name| main_texts(value.get(name)?)),
    }
}

fn write_lines(lines: &str, log: &mut String) {
    log.push_str(lines);
    if !lines.ends_with('\n') {
        log.push('\n');
    }
}

/// Writes text as text and lists an item to a line, so that Grep and Read can make use of the log.
fn write_readably(value: &Value, log: &mut String) {
    match value {
        Value::String(text) => write_lines(text, log),
        Value::Array(items) if !items.is_empty() => {
            log.extend(items.iter().map(|item| format!("{item}\n")));
        }
        Value::Object(fields) if !fields.is_empty() => {
            for (name, field) in fields {
                let is_multiline =
                    field.is_array() || field.as_str().is_some_and(|text| text.contains('\n'));
                log.push_str(name);
                log.push_str(if is_multiline { ":\n" } else { ": " });
                write_readably(field, log);
            }
        }
        other => log.push_str(&format!("{other}\n")),
    }
}
