//! A journal, its fold and its followers, kept in step.

use std::sync::Arc;

use tokio::sync::broadcast;
use troupe_core::journal::{Journal, JournalError, SessionFiles};
use troupe_core::state::Phase;
use troupe_core::{Event, Record, State, Timestamp};

use crate::session::updates::UpdateAtOffset;
use crate::{Cursor, Update, Updates};

/// How far a follower may fall behind before it reads from the journal instead.
const LIVE_UPDATES: usize = 256;

pub(crate) struct SessionLog {
    journal: Journal,
    state: State,
    /// Since the opening.
    pub(crate) last_written: Option<Timestamp>,
    /// Made for the first follower, since most sessions of a fleet have none.
    followers: Option<broadcast::Sender<UpdateAtOffset>>,
    /// The text of the response under way, for those who come late.
    streamed: String,
}

impl SessionLog {
    pub(crate) fn new(journal: Journal, state: State) -> Self {
        Self { journal, state, last_written: None, followers: None, streamed: String::new() }
    }

    pub(crate) fn state(&self) -> &State {
        &self.state
    }

    pub(crate) fn files(&self) -> &SessionFiles {
        self.journal.files()
    }

    /// Nothing learns of an event until it is written.
    pub(crate) fn record(
        &mut self,
        event: Event,
        now: Timestamp,
    ) -> Result<Arc<Record>, JournalError> {
        if matches!(event, Event::Compacted { .. }) {
            self.journal.checkpoint(&self.state);
        }
        let record = Arc::new(self.journal.append(event, now)?);
        self.state.apply(&record);
        self.last_written = Some(record.at);
        self.publish(Update::Record(record.clone()));
        Ok(record)
    }

    pub(crate) fn publish(&mut self, update: Update) {
        match &update {
            Update::Text(text) => self.streamed += text,
            _ if !matches!(self.state.phase, Phase::Streaming(_)) => self.streamed = String::new(),
            _ => {}
        }
        if let Some(followers) = &self.followers {
            let _ = followers.send((update, self.journal.offset()));
        }
    }

    pub(crate) fn subscribe(&mut self, cursor: Cursor) -> Result<Updates, JournalError> {
        let followers = self.followers.get_or_insert_with(|| broadcast::Sender::new(LIVE_UPDATES));
        let end = self.journal.offset();
        let mut updates = Updates::new(followers.subscribe(), self.journal.files(), end, cursor)?;
        updates.streamed = (cursor != Cursor::Now && !self.streamed.is_empty())
            .then(|| (Update::Text(self.streamed.as_str().into()), end));
        Ok(updates)
    }
}
