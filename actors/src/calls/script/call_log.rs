//! What a Script did: in full for its log, and in short for the model.

use std::fmt::Write;

use serde_json::Value;
use troupe_core::journal::SessionFiles;
use troupe_core::{Image, Output, text};
use troupe_sandbox::Ending;
use troupe_tools::Capture;

use super::call_notes::CallNotes;

pub(super) const ERROR_CHARS: usize = 4000;
const LISTED_CHANGES: usize = 20;
const MEDIA_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

pub(super) struct ScriptCallLog {
    capture: Capture,
    calls: usize,
    /// The first few calls that changed something, and how many did.
    changes: (Vec<String>, usize),
    /// The calls whose outcome a crash left unknown.
    unknown: Vec<String>,
    images: Vec<Image>,
    call_notes: CallNotes,
}

impl ScriptCallLog {
    pub(super) fn new(capture: Capture) -> Self {
        capture.log("");
        Self {
            capture,
            calls: 0,
            changes: Default::default(),
            unknown: Vec::new(),
            images: Vec::new(),
            call_notes: CallNotes::default(),
        }
    }

    /// Enters a call that has its result, which is JSON or an error's message.
    pub(super) fn enter(
        &mut self,
        number: u32,
        label: &str,
        input: &str,
        output: &Output,
        result: &Result<String, String>,
    ) {
        self.calls += 1;
        let mut entry = format!("=== call {number}: {label}\ninput: {input}\n");
        match result {
            Ok(json) => spell_out(&serde_json::from_str(json).unwrap_or_default(), &mut entry),
            Err(message) => entry += &format!("failed: {message}\n"),
        }
        if result.is_ok() && !output.text.is_empty() {
            entry += &format!("note: {}\n", output.text.trim_end());
            self.call_notes.add(number, label, &output.text);
        }
        self.capture.log(&(entry + "===\n"));
        if output.unknown {
            self.unknown.push(format!("  {number}. {label}"));
        } else if output.changed {
            self.changes.1 += 1;
            if self.changes.0.len() < LISTED_CHANGES {
                self.changes.0.push(format!("  {number}. {label}: {}", output.summary));
            }
        }
    }

    /// Takes an image to show the model. A program can write any JSON, and a false image would make
    /// every later request fail.
    pub(super) fn show(&mut self, json: &str, files: &SessionFiles) {
        let is_real = |image: &Image| {
            MEDIA_TYPES.contains(&image.media_type.as_str()) && files.blob(image.blob).is_file()
        };
        match serde_json::from_str(json).ok().filter(is_real) {
            Some(image) => self.images.push(image),
            None => self.capture.push(b"(image() was given something that is not an image)\n"),
        }
    }

    /// The Script's result.
    pub(super) fn close(&mut self, Ending { error, warnings }: Ending) -> Output {
        let mut notes = String::new();
        if let Some(error) = &error {
            let _ = writeln!(notes, "{}", text::clip(error, ERROR_CHARS));
        }
        notes.extend(warnings.iter().map(|warning| format!("Warning: {warning}\n")));
        if let (Some(_), (listed, count @ 1..)) = (&error, &self.changes) {
            let _ = writeln!(notes, "These calls already ran, and their changes stand:");
            let _ = writeln!(notes, "{}", listed.join("\n"));
            if *count > listed.len() {
                let _ = writeln!(notes, "  and {} more; see the log", count - listed.len());
            }
        }
        if !self.unknown.is_empty() {
            let _ = writeln!(notes, "A crash left the outcome unknown of these calls; check them:");
            let _ = writeln!(notes, "{}", self.unknown.join("\n"));
        }
        let printed = self.capture.take();
        if printed.contains("[object Object]") {
            notes += "Note: an object was made into a string; pass it to text() itself.\n";
        } else if self.capture.traffic() == 0
            && notes.is_empty()
            && self.changes.1 == 0
            && self.images.is_empty()
        {
            notes += "(Nothing was printed; you see only what is passed to text() or returned.)\n";
        }
        self.capture.log(&notes);
        let outcome = if error.is_some() { "failed" } else { "succeeded" };
        let status = status_line(outcome, self.calls, &self.capture);
        // After little output the error is in plain sight, and need not be said twice.
        let cause = error.as_ref().filter(|_| printed.lines().nth(3).is_some());
        let cause = cause.map(|error| format!(": {}", text::first_line(error, 150)));
        Output {
            is_error: error.is_some(),
            summary: format!(
                "{outcome}, {}{}",
                text::count(self.calls, "call"),
                cause.unwrap_or_default()
            ),
            text: printed + &self.call_notes.lines() + &notes + &status,
            images: std::mem::take(&mut self.images),
            changed: self.changes.1 > 0,
            ..Output::default()
        }
    }
}

/// The last line of whatever the model is told of a Script.
pub(crate) fn status_line(outcome: &str, calls: usize, capture: &Capture) -> String {
    format!(
        "-- Script {outcome}, {}, log: {}",
        text::count(calls, "call"),
        capture.path().display()
    )
}

/// Writes text as text and lists an item to a line, so that Grep and Read can make use of the log.
fn spell_out(value: &Value, out: &mut String) {
    match value {
        Value::String(text) => {
            out.extend([text.as_str(), if text.ends_with('\n') { "" } else { "\n" }])
        }
        Value::Array(items) => out.extend(items.iter().map(|item| format!("{item}\n"))),
        Value::Object(fields) => {
            for (name, field) in fields {
                let is_long =
                    field.is_array() || field.as_str().is_some_and(|it| it.contains('\n'));
                out.extend([name.as_str(), if is_long { ":\n" } else { ": " }]);
                spell_out(field, out);
            }
        }
        other => *out += &format!("{other}\n"),
    }
}
