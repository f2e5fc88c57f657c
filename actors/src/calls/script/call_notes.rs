//! Notes that tools add to their values for the model. A Script does not see them, so cannot print them.

use std::collections::HashSet;

use troupe_core::{Digest, text};

/// The room that these notes may take in a Script's result.
const MAX_CHARS: usize = 6000;
/// With less room left than this, a note is only counted.
const MIN_CHARS: usize = 200;

#[derive(Default)]
pub(super) struct CallNotes {
    shown: String,
    /// A loop of calls often gives the same note each time.
    seen: HashSet<Digest>,
    left_out: usize,
}

impl CallNotes {
    pub(super) fn add(&mut self, number: u32, label: &str, note: &str) {
        if note.is_empty() || !self.seen.insert(Digest::of(note)) {
            return;
        }
        let room = MAX_CHARS.saturating_sub(self.shown.chars().count());
        if room < MIN_CHARS {
            self.left_out += 1;
        } else {
            let note = text::clip(note.trim_end(), room);
            self.shown += &format!("Call {number} ({label}) also said: {note}\n");
        }
    }

    pub(super) fn to_text(&self) -> String {
        match self.left_out {
            0 => self.shown.clone(),
            more => format!(
                "{}The log has such notes from {}.\n",
                self.shown,
                text::count(more, "more call")
            ),
        }
    }
}
