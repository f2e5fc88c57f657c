//! Gathers a program's events, so that a tight loop cannot flood the host with them.

use std::collections::BTreeMap;

use crate::{Event, EventSink};

const BATCH_BYTES: usize = 64 * 1024;

pub(crate) struct Outbox {
    sink: EventSink,
    printed: String,
    stored: BTreeMap<String, String>,
}

impl Outbox {
    pub(crate) fn new(sink: EventSink) -> Self {
        Self { sink, printed: String::new(), stored: BTreeMap::new() }
    }

    pub(crate) fn print(&mut self, line: &str) {
        self.printed.extend([line, "\n"]);
        if self.printed.len() >= BATCH_BYTES {
            self.flush();
        }
    }

    pub(crate) fn store(&mut self, key: String, json: String) {
        self.stored.insert(key, json);
    }

    /// Sends `event`, after all that came before it.
    pub(crate) fn send(&mut self, event: Event) {
        self.flush();
        (self.sink)(event);
    }

    fn flush(&mut self) {
        if !self.printed.is_empty() {
            (self.sink)(Event::Print(std::mem::take(&mut self.printed)));
        }
        for (key, json) in std::mem::take(&mut self.stored) {
            (self.sink)(Event::Store { key, json });
        }
    }
}
