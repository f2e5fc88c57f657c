//! A session as the fold of its journal.

use crate::{Record, State, Transcript};

/// All that is known of a session after some prefix of its journal.
#[derive(Debug, Default)]
pub struct Fold {
    /// What decisions are made from.
    pub state: State,
    /// What requests are made from.
    pub transcript: Transcript,
    /// The last record that it has had.
    pub seq: u64,
}

impl Fold {
    /// Folds in the next record.
    pub fn apply(&mut self, record: &Record) {
        self.state.apply(record);
        self.transcript.apply(&record.event, &self.state);
        self.seq = record.seq;
    }
}
