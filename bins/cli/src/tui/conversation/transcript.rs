//! A conversation's entries, and how far they have gone into the scrollback.

use super::call::Call;
use super::entry::Entry;
use crate::tui::text::markdown::Stream;
use crate::tui::text::theme::FAINT;
use crate::tui::text::{Row, row};

#[derive(Default)]
pub(super) struct Transcript {
    /// Each with the number of the record that it came at.
    entries: Vec<(u64, Entry)>,
    printed: usize,
    /// The entry of the words that are still arriving. Those after it wait in the live area.
    growing: Option<usize>,
    /// For the first entry that is not printed, once a part of it is.
    stream: Option<Stream>,
    /// Whether entries came before those that were last printed anew.
    has_gap: bool,
}

impl Transcript {
    pub(super) fn push(&mut self, seq: u64, entry: Entry) {
        self.entries.push((seq, entry));
    }

    pub(super) fn grow(&mut self, seq: u64, more: &str) {
        if self.growing.is_none() {
            self.growing = Some(self.entries.len());
            self.push(seq, Entry::Words(String::new()));
        }
        self.words().into_iter().for_each(|words| words.push_str(more));
    }

    /// Ends the words under way as `whole`. What has been printed cannot be taken back, so words
    /// that began otherwise are followed by the right ones.
    pub(super) fn finish(&mut self, seq: u64, whole: String) {
        let is_begun = self.growing == Some(self.printed) && self.stream.is_some();
        match self.words() {
            Some(words) if !is_begun || whole.starts_with(&**words) => *words = whole,
            _ => self.push(seq, Entry::Words(whole)),
        }
        self.growing = None;
    }

    /// Ends the words under way where they are.
    pub(super) fn break_off(&mut self) {
        self.growing = None;
    }

    fn words(&mut self) -> Option<&mut String> {
        match self.entries.get_mut(self.growing?)? {
            (_, Entry::Words(words)) => Some(words),
            _ => None,
        }
    }

    /// Forgets what came at the record `seq` or later.
    pub(super) fn rewind(&mut self, seq: u64) {
        self.entries.retain(|(at, _)| *at < seq);
        (self.printed, self.growing, self.stream) =
            (self.printed.min(self.entries.len()), None, None);
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = &Call> {
        self.entries.iter().filter_map(|(_, entry)| match entry {
            Entry::Call(call) => Some(&**call),
            _ => None,
        })
    }

    /// Whether an entry that is added now goes straight into the scrollback.
    pub(super) fn is_at_rest(&self) -> bool {
        self.growing.is_none()
    }

    /// Has the last entries printed again, up to the one that passes `most` rows.
    pub(super) fn reprint(&mut self, most: usize, width: usize) {
        let (mut first, mut rows) = (self.entries.len(), 0);
        while first > 0 && rows < most {
            first -= 1;
            rows += self.entries[first].1.rows(width).len();
        }
        self.printed = first.min(self.growing.unwrap_or(first));
        (self.stream, self.has_gap) = (None, self.printed > 0);
    }

    /// The rows that are new for the scrollback, and those that are not ready for it.
    pub(super) fn print(&mut self, width: usize) -> [Vec<Row>; 2] {
        let gap = "… `troupe sessions show` has what came before";
        let mut settled =
            Vec::from_iter(std::mem::take(&mut self.has_gap).then(|| row(FAINT, gap)));
        while let Some((_, entry)) = self.entries.get(self.printed) {
            let is_whole = self.growing != Some(self.printed);
            if let Entry::Words(words) = entry {
                let (was_begun, mut stream) =
                    (self.stream.is_some(), self.stream.take().unwrap_or_default());
                let [fresh, mut open] = stream.advance(words, is_whole, width);
                self.stream =
                    Some(stream).filter(|_| !is_whole && (was_begun || !fresh.is_empty()));
                settled.extend(fresh);
                if !is_whole {
                    let waiting = &self.entries[self.printed + 1..];
                    open.extend(waiting.iter().flat_map(|(_, entry)| entry.rows(width)));
                    return [settled, open];
                }
            } else {
                let before = self.entries[..self.printed].last();
                let is_run =
                    entry.is_brief(width) && before.is_some_and(|(_, it)| it.is_brief(width));
                settled.extend(entry.rows(width).into_iter().skip(is_run.into()));
            }
            self.printed += 1;
        }
        [settled, Vec::new()]
    }
}
