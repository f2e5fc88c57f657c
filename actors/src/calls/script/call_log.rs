//! What a Script did: in full for its log, and in short for the model.

use troupe_core::{Image, Output, script_status_line, text};
use troupe_journal::SessionFiles;
use troupe_sandbox::ProgramOutcome;
use troupe_tools::{OutputCapture, ToolError};

use super::call_notes::CallNotes;
use super::finished_calls::{FinishedCall, FinishedCalls};
use super::readable_value::ReadableValue;
use super::refusals::Refusals;

pub(super) const MAX_ERROR_CHARS: usize = 4000;
const MAX_LISTED_CHANGES: usize = 20;
const MEDIA_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const NOT_AN_IMAGE: &[u8] = b"(image() was given something that is not an image)\n";

pub(super) struct ScriptCallLog {
    capture: OutputCapture,
    call_count: usize,
    /// How many calls changed something.
    change_count: usize,
    /// A line for each of the first calls that changed something.
    listed_changes: Vec<String>,
    /// A line for each call whose outcome a crash left unknown.
    unknown_outcomes: Vec<String>,
    images: Vec<Image>,
    /// The images whose blobs have yet to be looked for.
    unchecked_images: Vec<Image>,
    call_notes: CallNotes,
    refusals: Refusals,
    finished_calls: FinishedCalls,
    /// Whether a command has redrawn lines. Until one does, what is printed stays exact, since it may
    /// be the text of a file.
    has_redrawn_output: bool,
}

impl ScriptCallLog {
    pub(super) fn new(capture: OutputCapture) -> Self {
        capture.defer_writes();
        capture.keep_redraws();
        // The result names the log's file, so that must exist even if it stays empty.
        capture.log("");
        Self {
            capture,
            call_count: 0,
            change_count: 0,
            listed_changes: Vec::new(),
            unknown_outcomes: Vec::new(),
            images: Vec::new(),
            unchecked_images: Vec::new(),
            call_notes: CallNotes::default(),
            refusals: Refusals::default(),
            finished_calls: FinishedCalls::default(),
            has_redrawn_output: false,
        }
    }

    pub(super) fn add_printed(&self, lines: &str) {
        if self.has_redrawn_output {
            self.capture.push(OutputCapture::last_frames(lines).as_bytes());
        } else {
            self.capture.push(lines.as_bytes());
        }
    }

    /// Logs a finished call. Its `result` is JSON or an error's message.
    pub(super) fn add_call(
        &mut self,
        number: u32,
        label: &str,
        input: &str,
        output: &Output,
        result: &Result<String, String>,
    ) {
        self.call_count += 1;

        let value = match result {
            Ok(json) => ReadableValue::new(label.split(' ').next().unwrap_or_default(), json),
            Err(message) => ReadableValue::of_error(message),
        };
        self.has_redrawn_output |= value.had_redraws;

        let heading = format!("=== call {number}: {label}\ninput: {input}\n");
        let mut entry = format!("{heading}{}", value.text);
        if result.is_ok() && !output.text.is_empty() {
            entry += &format!("note: {}\n", output.text.trim_end());
            self.call_notes.add(number, label, &output.text);
        }
        if let Some(note) = &value.command_note {
            self.call_notes.add_for_each_label(number, label, note);
        }
        let heading_line = self.capture.log(&(entry + "===\n"));

        let refusal = result.as_ref().err().and_then(|message| ToolError::split_refusal(message));
        // The list of changes has the summary, which is all that there is to some results.
        let is_told_by_summary = output.changed
            && self.listed_changes.len() < MAX_LISTED_CHANGES
            && value.text.trim_end().trim_matches(['[', ']']).replace('\n', "; ") == output.summary;
        if let Some((reason, advice)) = refusal {
            self.refusals.add(number, label, reason, advice);
        } else if !is_told_by_summary && !output.unknown {
            let log_line = heading_line.map(|line| line + heading.lines().count());
            self.finished_calls.add(FinishedCall::new(number, label, value, log_line, output));
        }

        if output.unknown {
            self.unknown_outcomes.push(format!("  {number}. {label}\n"));
        } else if output.changed {
            self.change_count += 1;
            if self.listed_changes.len() < MAX_LISTED_CHANGES {
                self.listed_changes.push(format!("  {number}. {label}: {}\n", output.summary));
            }
        }
    }

    /// Takes an image to show the model. It is checked, since a program can pass any JSON, and a false
    /// image would make every later request fail.
    pub(super) fn add_image(&mut self, json: &str) {
        match serde_json::from_str::<Image>(json) {
            Ok(image) if MEDIA_TYPES.contains(&image.media_type.as_str()) => {
                self.unchecked_images.push(image);
            }
            _ => self.capture.push(NOT_AN_IMAGE),
        }
    }

    /// The file work that is due, if any is: checking images, and writing the log. It blocks, and
    /// returns the images to give to [`Self::add_checked_images`].
    pub(super) fn take_file_work(
        &mut self,
        files: &SessionFiles,
    ) -> Option<impl FnOnce() -> Vec<Image> + use<>> {
        if self.unchecked_images.is_empty() && !self.capture.needs_flush() {
            return None;
        }
        let mut images = std::mem::take(&mut self.unchecked_images);
        let capture = self.capture.clone();
        let files = files.clone();
        Some(move || {
            images.retain(|image| {
                let exists = files.blob_path(image.blob).is_file();
                if !exists {
                    capture.push(NOT_AN_IMAGE);
                }
                exists
            });
            capture.flush();
            images
        })
    }

    pub(super) fn add_checked_images(&mut self, images: Vec<Image>) {
        self.images.extend(images);
    }

    pub(super) fn has_images_to_check(&self) -> bool {
        !self.unchecked_images.is_empty()
    }

    /// Builds the Script's result.
    pub(super) fn finish(&mut self, ending: ProgramOutcome) -> Output {
        let printed = self.capture.take();
        let mut notes = self.describe_problems(&ending);
        // The quoted line of source is left out, since a result may well repeat a command's words.
        let error = text::clip(ending.error.as_deref().unwrap_or_default(), MAX_ERROR_CHARS);
        let shown = format!("{printed}{}", error.split("\n  at line ").next().unwrap_or_default());
        notes += &self.refusals.to_text(&shown);
        let has_no_effect = self.change_count == 0 && self.images.is_empty();
        if printed.contains("[object Object]") {
            notes += "Note: an object was made into a string; pass it to text() itself.\n";
        } else if self.capture.total_bytes() == 0 && notes.is_empty() && has_no_effect {
            notes += "(Nothing was printed; you see only what is passed to text() or returned.)\n";
        }
        self.capture.log(&notes);
        if ending.error.is_some() {
            notes += &self.finished_calls.to_text(&(self.capture.taken_from_job() + &shown));
        }
        let call_notes = self.call_notes.to_text(&format!("{printed}{notes}"));

        let outcome = if ending.error.is_some() { "failed" } else { "succeeded" };
        let mut summary = format!("{outcome}, {}", text::count(self.call_count, "call"));
        // After little output the error is in plain sight, and need not be said twice.
        if let Some(error) = &ending.error
            && printed.lines().nth(3).is_some()
        {
            summary += &format!(": {}", text::first_line(error, 150));
        }

        let status = script_status_line(outcome, self.call_count, &self.capture.path());
        Output {
            is_error: ending.error.is_some(),
            summary,
            text: printed + &call_notes + &notes + &status,
            images: std::mem::take(&mut self.images),
            changed: self.change_count > 0,
            ..Output::default()
        }
    }

    fn describe_problems(&self, ending: &ProgramOutcome) -> String {
        let mut notes = String::new();
        if let Some(error) = &ending.error {
            notes += &format!("{}\n", text::clip(error, MAX_ERROR_CHARS));
        }
        for warning in &ending.warnings {
            notes += &format!("Warning: {warning}\n");
        }
        if ending.error.is_some() && self.change_count > 0 {
            notes += "These calls already ran, and their changes stand:\n";
            notes += &self.listed_changes.concat();
            let unlisted = self.change_count - self.listed_changes.len();
            if unlisted > 0 {
                notes += &format!("  and {unlisted} more; see the log\n");
            }
        }
        if !self.unknown_outcomes.is_empty() {
            notes += "A crash left the outcome unknown of these calls; check them:\n";
            notes += &self.unknown_outcomes.concat();
        }
        notes
    }
}
