//! Following a session. A slow follower catches up from the journal, so it neither holds the
//! session back nor misses a record.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::Stream;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;
use tokio::sync::broadcast::error::RecvError;
use tokio::task::JoinHandle;
use tokio_util::sync::ReusableBoxFuture;
use troupe_core::Record;
use troupe_journal::{JournalError, Reader, SessionFiles};

use crate::base::Error;

/// How many records are read from the journal at a time.
const PAGE_RECORDS: usize = 512;

/// Something that has happened in a session.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Update {
    /// A record was added to the journal.
    Record(Arc<Record>),
    /// More text of the response under way. It is void if that attempt fails, and a slow follower
    /// may miss some; the record of the response has it all.
    Text(Arc<str>),
    /// More reasoning of the response under way, with the same caveats as its text.
    Reasoning(Arc<str>),
}

/// Where in a session's journal to start following it. Except with `Now`, a response that is under way
/// is given from its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cursor {
    /// Starts with what happens next.
    Now,
    /// Starts with the first record.
    Start,
    /// Starts after the record that has this `seq`.
    After(u64),
    /// Starts with the last so many records. This is as quick in a long session as in a short one.
    Last(usize),
}

/// An update, and the journal's offset just after it.
pub(crate) type UpdateAtOffset = (Update, u64);

type LiveReceiver = broadcast::Receiver<UpdateAtOffset>;

/// The updates of one session, in order. This is a [`Stream`], which ends when the session is closed.
/// After an error, the next poll tries the same read again.
pub struct Updates {
    files: SessionFiles,
    /// The next live update. The future owns the receiver, and hands it back.
    live: ReusableBoxFuture<'static, (Result<UpdateAtOffset, RecvError>, LiveReceiver)>,
    /// Records that were read from the journal, and are yet to be given out.
    page: VecDeque<(Record, u64)>,
    backlog: Backlog,
    /// Where the subscription starts, until its first page has been read.
    start: Option<(Cursor, u64)>,
    /// The journal's offset after the last update that was given out.
    offset: u64,
    /// The text that a response had streamed before the subscription.
    pub(crate) streamed: Option<UpdateAtOffset>,
    /// Records up to this `seq` are skipped.
    after_seq: u64,
}

/// Where catching up from the journal stands.
enum Backlog {
    /// The next page is to be read from here.
    Unread(PageSource),
    Reading(JoinHandle<Result<Page, JournalError>>),
    CaughtUp,
}

enum PageSource {
    Cursor { cursor: Cursor, end: u64 },
    Offset(u64),
    Reader(Reader),
}

struct Page {
    /// The offset before the page's first record.
    start: u64,
    records: VecDeque<(Record, u64)>,
    /// The reader of the rest, unless the page reached the journal's end.
    rest: Option<Reader>,
}

impl Updates {
    /// `end` is the journal's offset now. Nothing is read until the stream is polled.
    pub(crate) fn new(live: LiveReceiver, files: &SessionFiles, end: u64, cursor: Cursor) -> Self {
        let backlog = match cursor {
            Cursor::Now => Backlog::CaughtUp,
            cursor => Backlog::Unread(PageSource::Cursor { cursor, end }),
        };
        Self {
            files: files.clone(),
            live: ReusableBoxFuture::new(receive(live)),
            page: VecDeque::new(),
            backlog,
            start: (cursor != Cursor::Now).then_some((cursor, end)),
            offset: if cursor == Cursor::Now { end } else { 0 },
            streamed: None,
            after_seq: if let Cursor::After(seq) = cursor { seq } else { 0 },
        }
    }

    /// The records that a session has now. This blocks to open the journal, so they can still be read
    /// if the session is then removed.
    pub(crate) fn stored(files: &SessionFiles, cursor: Cursor) -> Result<Self, JournalError> {
        let end = files.journal_info()?.end;
        let reader = PageSource::Cursor { cursor, end }.open(files)?;
        let (_, no_live_updates) = broadcast::channel(1);
        let mut updates = Self::new(no_live_updates, files, end, cursor);
        if cursor != Cursor::Now {
            updates.backlog = Backlog::Unread(PageSource::Reader(reader));
        }
        Ok(updates)
    }

    /// The next update, or `None` once the session is closed. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Result<Option<Update>, Error> {
        std::future::poll_fn(|context| self.poll_update(context)).await
    }

    fn poll_update(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Update>, Error>> {
        loop {
            if let Some(update) = self.next_from_page() {
                return Poll::Ready(Ok(Some(update)));
            }
            match self.backlog {
                Backlog::Unread(_) | Backlog::Reading(_) => {
                    ready!(self.poll_page(context))?;
                    continue;
                }
                Backlog::CaughtUp => {}
            }

            let (received, receiver) = ready!(self.live.poll(context));
            self.live.set(receive(receiver));
            match received {
                Ok((update, end)) => {
                    if let Some(update) = self.accept_live(update, end) {
                        return Poll::Ready(Ok(Some(update)));
                    }
                }
                Err(RecvError::Lagged(_)) => {
                    self.backlog = Backlog::Unread(PageSource::Offset(self.offset));
                }
                Err(RecvError::Closed) => return Poll::Ready(Ok(None)),
            }
        }
    }

    /// The next record that was read, or the streamed text once its place among them has come.
    fn next_from_page(&mut self) -> Option<Update> {
        loop {
            if let Some((text, _)) = self.streamed.take_if(|(_, end)| *end == self.offset) {
                return Some(text);
            }
            let (record, end) = self.page.pop_front()?;
            self.offset = end;
            if record.seq > self.after_seq {
                return Some(Update::Record(record.into()));
            }
        }
    }

    /// Reads a page on the blocking pool, since a store may be slow.
    fn poll_page(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let after_failure = Backlog::Unread(match self.start {
            Some((cursor, end)) => PageSource::Cursor { cursor, end },
            None => PageSource::Offset(self.offset),
        });
        let mut reading = match std::mem::replace(&mut self.backlog, after_failure) {
            Backlog::Reading(reading) => reading,
            Backlog::Unread(source) => {
                let files = self.files.clone();
                tokio::task::spawn_blocking(move || source.read_page(&files))
            }
            Backlog::CaughtUp => {
                self.backlog = Backlog::CaughtUp;
                return Poll::Ready(Ok(()));
            }
        };
        let Poll::Ready(joined) = Pin::new(&mut reading).poll(context) else {
            self.backlog = Backlog::Reading(reading);
            return Poll::Pending;
        };

        let page = joined.or(Err(Error::Gone))??;
        self.start = None;
        self.offset = page.start;
        self.page = page.records;
        self.backlog = match page.rest {
            Some(reader) => Backlog::Unread(PageSource::Reader(reader)),
            None => Backlog::CaughtUp,
        };
        Poll::Ready(Ok(()))
    }

    /// Returns `update`, unless the journal has given it already or the cursor skips it.
    fn accept_live(&mut self, update: Update, end: u64) -> Option<Update> {
        let is_old = match update {
            Update::Record(_) => end <= self.offset,
            _ => end < self.offset,
        };
        if is_old {
            return None;
        }
        self.offset = end;
        match &update {
            Update::Record(record) if record.seq <= self.after_seq => None,
            _ => Some(update),
        }
    }
}

impl Stream for Updates {
    type Item = Result<Update, Error>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll_update(context).map(Result::transpose)
    }
}

impl fmt::Debug for Updates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Updates").field("session", self.files.id()).finish_non_exhaustive()
    }
}

impl PageSource {
    fn open(self, files: &SessionFiles) -> Result<Reader, JournalError> {
        match self {
            Self::Reader(reader) => Ok(reader),
            Self::Offset(offset) => Reader::open_at(files, offset),
            Self::Cursor { cursor, end } => match cursor {
                Cursor::Now => Reader::open_at(files, end),
                Cursor::Start => Reader::open(files),
                Cursor::After(seq) => Reader::open_near(files, end, seq),
                Cursor::Last(count) => Reader::open_before(files, end, count),
            },
        }
    }

    fn read_page(self, files: &SessionFiles) -> Result<Page, JournalError> {
        let mut reader = self.open(files)?;
        let start = reader.offset();
        let mut records = VecDeque::new();
        while records.len() < PAGE_RECORDS {
            let Some(record) = reader.next().transpose()? else {
                return Ok(Page { start, records, rest: None });
            };
            records.push_back((record, reader.offset()));
        }
        Ok(Page { start, records, rest: Some(reader) })
    }
}

async fn receive(mut receiver: LiveReceiver) -> (Result<UpdateAtOffset, RecvError>, LiveReceiver) {
    (receiver.recv().await, receiver)
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, StreamExt};
    use troupe_core::{Event, Timestamp};
    use troupe_journal::{Journal, MemoryStore, Store};

    use super::*;

    #[tokio::test]
    async fn the_stream_gives_each_record_once_across_pages_lags_and_cancelled_polls() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::with_journals(home.path(), Arc::new(MemoryStore::default()));
        let files = store.create().unwrap();
        let (mut journal, _) = Journal::open(files.clone()).unwrap();
        let live = broadcast::Sender::new(4);
        let mut append = |count| {
            for _ in 0..count {
                let record = journal.append(Event::Asleep, Timestamp(1)).unwrap();
                let _ = live.send((Update::Record(record.into()), journal.offset()));
            }
            journal.offset()
        };
        let describe = |update: Result<Update, Error>| match update.unwrap() {
            Update::Record(record) => record.seq.to_string(),
            Update::Text(text) | Update::Reasoning(text) => text.to_string(),
        };

        let end = append(600);
        let mut updates = Updates::new(live.subscribe(), &files, end, Cursor::After(10));
        updates.streamed = Some((Update::Text("streamed".into()), end));
        let mut seen = Vec::new();
        while seen.len() < 591 {
            let polled_once = StreamExt::next(&mut updates).now_or_never().flatten();
            seen.extend(polled_once.map(describe));
            tokio::task::yield_now().await;
        }
        append(100);
        drop(live);
        seen.extend(updates.map(describe).collect::<Vec<_>>().await);

        let mut expected: Vec<_> = (11..=700).map(|seq| seq.to_string()).collect();
        expected.insert(590, "streamed".into());
        assert_eq!(seen, expected);
    }
}
