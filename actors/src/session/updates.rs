//! Following a session. A slow follower catches up from the journal, so it neither holds the
//! session back nor misses a record.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::{self, error::RecvError};
use troupe_core::Record;
use troupe_core::journal::{JournalError, Reader, SessionFiles};

use crate::Error;

/// News from a session.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Update {
    /// A line was added to the journal.
    Record(Arc<Record>),
    /// More text of the response under way. It is void if that attempt fails, and a slow follower
    /// may miss some; the record of the response has it all.
    Text(Arc<str>),
    /// The same for its reasoning.
    Reasoning(Arc<str>),
}

/// Where in a session's journal to start following it. But for `Now`, a response that is under way
/// is given from its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cursor {
    /// With what happens next.
    Now,
    /// With the first record.
    Start,
    /// With the record after the one that has this `seq`.
    After(u64),
    /// With the last so many records, which takes no longer in a long session than in a short one.
    Last(usize),
}

/// An update, and the journal's length just after it.
pub(crate) type UpdateAtOffset = (Update, u64);

/// The updates of one session, in order.
pub struct Updates {
    live: broadcast::Receiver<UpdateAtOffset>,
    files: SessionFiles,
    /// How much of the journal has been given out.
    offset: u64,
    backlog: Option<Reader>,
    /// What had been said of a response before the subscription.
    pub(crate) streamed: Option<UpdateAtOffset>,
    /// Records up to this one are passed over.
    after: u64,
}

impl Updates {
    /// `end` is the journal's length now.
    pub(crate) fn new(
        live: broadcast::Receiver<UpdateAtOffset>,
        files: &SessionFiles,
        end: u64,
        cursor: Cursor,
    ) -> Result<Self, JournalError> {
        let (backlog, after) = match cursor {
            Cursor::Now => (None, 0),
            Cursor::Start => (Some(Reader::open(files)?), 0),
            Cursor::After(seq) => (Some(Reader::open_near(files, end, seq)?), seq),
            Cursor::Last(count) => (Some(Reader::open_before(files, end, count)?), 0),
        };
        let offset = backlog.as_ref().map_or(end, Reader::offset);
        Ok(Self { live, files: files.clone(), offset, backlog, streamed: None, after })
    }

    /// The next update, or `None` once the session is closed. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Result<Option<Update>, Error> {
        loop {
            if let Some((text, _)) = self.streamed.take_if(|(_, end)| *end == self.offset) {
                return Ok(Some(text));
            }
            if let Some(reader) = &mut self.backlog {
                if let Some(record) = reader.next().transpose()? {
                    self.offset = reader.offset();
                    if record.seq > self.after {
                        return Ok(Some(Update::Record(record.into())));
                    }
                    tokio::task::consume_budget().await;
                    continue;
                }
                self.backlog = None;
            }
            match self.live.recv().await {
                Ok((Update::Record(_), end)) if end <= self.offset => {}
                Ok((_, end)) if end < self.offset => {}
                Ok((Update::Record(record), end)) if record.seq <= self.after => self.offset = end,
                Ok((update, end)) => {
                    self.offset = end;
                    return Ok(Some(update));
                }
                Err(RecvError::Lagged(_)) => {
                    self.backlog = Some(Reader::open_at(&self.files, self.offset)?);
                }
                Err(RecvError::Closed) => return Ok(None),
            }
        }
    }
}
