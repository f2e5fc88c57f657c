//! Notes from tools that the model must get, whatever the Script prints.

use std::collections::HashSet;

use troupe_core::{Digest, text};

/// The room that these notes may take in a Script's result.
const MAX_CHARS: usize = 6000;
/// With less room left than this, a note is only counted.
const MIN_CHARS: usize = 200;

#[derive(Default)]
pub(super) struct CallNotes {
    /// Each note, after the words that name its call.
    notes: Vec<(String, String)>,
    chars: usize,
    /// A loop of calls often gives the same note each time.
    seen: HashSet<Digest>,
    left_out: usize,
}

impl CallNotes {
    pub(super) fn add(&mut self, number: u32, label: &str, note: &str) {
        if !note.is_empty() && self.seen.insert(Digest::of(note)) {
            self.push(number, label, note);
        }
    }

    /// Adds a note that is about its call alone, such as what the sandbox denied a command.
    pub(super) fn add_for_each_label(&mut self, number: u32, label: &str, note: &str) {
        if self.seen.insert(Digest::of(format!("{label}\n{note}"))) {
            self.push(number, label, note);
        }
    }

    fn push(&mut self, number: u32, label: &str, note: &str) {
        let room = MAX_CHARS.saturating_sub(self.chars);
        if room < MIN_CHARS {
            self.left_out += 1;
            return;
        }
        let mut clip = text::ClipBuffer::new(room);
        clip.push(note.trim_end().as_bytes());
        let note = clip.take(&format!("; see call {number} in the log"));
        let prefix = format!("Call {number} ({label}) also said: ");
        self.chars += prefix.chars().count() + note.chars().count() + 1;
        self.notes.push((prefix, note));
    }

    /// The notes that are not part of `shown` already.
    pub(super) fn to_text(&self, shown: &str) -> String {
        let mut lines = String::new();
        for (prefix, note) in &self.notes {
            let call_count = self.notes.iter().filter(|(_, other)| other == note).count();
            if shown.matches(note).count() < call_count {
                lines += &format!("{prefix}{note}\n");
            }
        }
        if self.left_out > 0 {
            let more = text::count(self.left_out, "more call");
            lines += &format!("The log has such notes from {more}.\n");
        }
        lines
    }
}
