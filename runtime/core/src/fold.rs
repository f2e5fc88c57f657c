//! A session's state and transcript, built by applying its records in order.

use crate::{Record, State, Transcript};

/// Everything that is known about a session after some prefix of its journal.
#[derive(Debug, Default)]
pub struct SessionFold {
    /// The input of the turn loop and the rules.
    pub state: State,
    /// The conversation that requests are built from.
    pub transcript: Transcript,
    /// The sequence number of the last record that was applied.
    pub seq: u64,
}

impl SessionFold {
    /// Applies the next record.
    pub fn apply(&mut self, record: &Record) {
        self.state.apply(record);
        self.transcript.apply(&record.event, &self.state);
        self.seq = record.seq;
    }
}
