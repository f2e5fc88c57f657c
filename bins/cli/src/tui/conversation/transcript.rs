//! A conversation's entries, and how many of them have been printed into the scrollback.

use super::call::CallEntry;
use super::entry::Entry;
use crate::tui::text::markdown::MarkdownStream;
use crate::tui::text::theme::FAINT;
use crate::tui::text::{Row, row};

#[derive(Default)]
pub(super) struct Transcript {
    /// Each entry, with the `seq` of the record at which it was added.
    entries: Vec<(u64, Entry)>,
    /// How many entries are wholly in the scrollback.
    printed: usize,
    /// The index of the text entry that is still streaming in. Later entries wait in the live area.
    streaming: Option<usize>,
    /// The renderer of the first unprinted entry, once a part of that entry is in the scrollback.
    partly_printed: Option<MarkdownStream>,
    /// Whether the next print must say that a reprint has left out earlier entries.
    has_gap: bool,
}

impl Transcript {
    pub(super) fn push(&mut self, seq: u64, entry: Entry) {
        self.entries.push((seq, entry));
    }

    /// Appends to the streaming text, or starts it.
    pub(super) fn append_text(&mut self, seq: u64, delta: &str) {
        if self.streaming.is_none() {
            self.streaming = Some(self.entries.len());
            self.push(seq, Entry::Text(String::new()));
        }
        if let Some(text) = self.streaming_text() {
            text.push_str(delta);
        }
    }

    /// Replaces the streaming text with `final_text`. Printed rows cannot be taken back, so if they
    /// are not the start of `final_text`, it becomes a new entry after them.
    pub(super) fn finish_text(&mut self, seq: u64, final_text: String) {
        let is_in_scrollback =
            self.streaming == Some(self.printed) && self.partly_printed.is_some();
        match self.streaming_text() {
            Some(text) if !is_in_scrollback || final_text.starts_with(text.as_str()) => {
                *text = final_text;
            }
            _ => self.push(seq, Entry::Text(final_text)),
        }
        self.streaming = None;
    }

    /// Ends the streaming text as it stands.
    pub(super) fn interrupt_text(&mut self) {
        self.streaming = None;
    }

    pub(super) fn is_streaming(&self) -> bool {
        self.streaming.is_some()
    }

    fn streaming_text(&mut self) -> Option<&mut String> {
        match self.entries.get_mut(self.streaming?)? {
            (_, Entry::Text(text)) => Some(text),
            _ => None,
        }
    }

    /// Removes the entries that were added at the record `to` or later.
    pub(super) fn rewind(&mut self, to: u64) {
        self.entries.retain(|(seq, _)| *seq < to);
        self.printed = self.printed.min(self.entries.len());
        self.streaming = None;
        self.partly_printed = None;
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = &CallEntry> {
        self.entries.iter().filter_map(|(_, entry)| match entry {
            Entry::Call(call) => Some(&**call),
            _ => None,
        })
    }

    /// Marks the last entries as unprinted, back to the entry that brings them to `max_rows` rows.
    pub(super) fn reprint(&mut self, max_rows: usize, width: usize) {
        let mut first = self.entries.len();
        let mut rows = 0;
        while first > 0 && rows < max_rows {
            first -= 1;
            let (_, entry) = &self.entries[first];
            rows += entry.rows(width).len();
        }

        self.printed = first.min(self.streaming.unwrap_or(first));
        self.partly_printed = None;
        self.has_gap = self.printed > 0;
    }

    /// Returns the new rows for the scrollback, and the rows that may still change.
    pub(super) fn print(&mut self, width: usize) -> [Vec<Row>; 2] {
        let mut scrollback = Vec::new();
        if std::mem::take(&mut self.has_gap) {
            scrollback.push(row(FAINT, "… `troupe sessions show` has what came before"));
        }

        while let Some((_, entry)) = self.entries.get(self.printed) {
            let Entry::Text(text) = entry else {
                let previous = self.entries[..self.printed].last();
                let skips_blank_row = entry.is_compact(width)
                    && previous.is_some_and(|(_, previous)| previous.is_compact(width));
                scrollback.extend(entry.rows(width).into_iter().skip(skips_blank_row.into()));
                self.printed += 1;
                continue;
            };

            let is_complete = self.streaming != Some(self.printed);
            let was_partly_printed = self.partly_printed.is_some();
            let mut stream = self.partly_printed.take().unwrap_or_default();
            let [final_rows, mut live] = stream.advance(text, is_complete, width);
            let is_partly_printed = was_partly_printed || !final_rows.is_empty();
            scrollback.extend(final_rows);
            if is_complete {
                self.printed += 1;
                continue;
            }

            if is_partly_printed {
                self.partly_printed = Some(stream);
            }
            for (_, waiting) in &self.entries[self.printed + 1..] {
                live.extend(waiting.rows(width));
            }
            return [scrollback, live];
        }
        [scrollback, Vec::new()]
    }
}
