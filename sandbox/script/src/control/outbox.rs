//! Batches a program's events, so that a tight loop cannot flood the host.

use std::collections::BTreeMap;

use crate::{Event, EventSink};

const BATCH_BYTES: usize = 64 * 1024;

pub(crate) struct Outbox {
    /// `None` after the program's last event has been sent.
    sink: Option<EventSink>,
    printed: String,
    stored: BTreeMap<String, String>,
}

impl Outbox {
    pub(super) fn new(sink: EventSink) -> Self {
        Self { sink: Some(sink), printed: String::new(), stored: BTreeMap::new() }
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

    /// Sends any batched output and stored values, and then `event`.
    pub(crate) fn send(&mut self, event: Event) {
        self.flush();
        self.deliver(event);
    }

    pub(super) fn is_open(&self) -> bool {
        self.sink.is_some()
    }

    pub(super) fn close(&mut self) {
        self.sink = None;
    }

    fn flush(&mut self) {
        let printed = std::mem::take(&mut self.printed);
        if !printed.is_empty() {
            self.deliver(Event::Print(printed));
        }
        for (key, json) in std::mem::take(&mut self.stored) {
            self.deliver(Event::Store { key, json });
        }
    }

    fn deliver(&mut self, event: Event) {
        if let Some(sink) = &mut self.sink {
            sink(event);
        }
    }
}
