//! The log. Each write names the entry that it follows on its subject, so of two writers who knew
//! the same, one wins.

use std::time::SystemTime;

use async_nats::jetstream::consumer::{DeliverPolicy, push};
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::{PublishMessage, StreamMessage};
use async_nats::jetstream::stream::LastRawMessageErrorKind;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Nats;
use crate::error::{Result, cannot};

pub(crate) const PREFIX: &str = "troupe.log.";

/// An entry of the log.
pub struct Logged<T> {
    /// Its place, which only grows.
    pub seq: u64,
    /// Its subject.
    pub subject: String,
    /// When the server took it.
    pub at: SystemTime,
    /// What it says.
    pub entry: T,
}

/// Entries in order, each once: those that there are, then those that come.
pub struct Follower<T> {
    entries: BoxStream<'static, Result<(Logged<T>, u64)>>,
    /// The end of the log when it began, until it has come that far.
    behind: Option<u64>,
}

impl Nats {
    /// Writes `entry` if the last on `subject` is at `after`, or 0 for none. Gives its place if so.
    pub async fn append(
        &self,
        subject: &str,
        after: u64,
        entry: &impl Serialize,
    ) -> Result<Option<u64>> {
        let (subject, payload) = (&format!("{PREFIX}{subject}"), &self.pack(entry).await?);
        let append = || async move {
            let message = PublishMessage::build()
                .payload(payload.clone())
                .expected_last_subject_sequence(after);
            match self.jetstream.send_publish(subject.clone(), message).await?.await {
                Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => Ok(None),
                written => written.map(|it| Some(it.sequence)),
            }
        };
        if let Some(seq) = self.persist("write to the log", append).await? {
            return Ok(Some(seq));
        }
        // What is in the way may be this very entry, from a try whose answer was lost.
        let last = self.last_message(subject).await?;
        Ok(last.filter(|it| it.sequence > after && it.payload == payload).map(|it| it.sequence))
    }

    /// The last entry on `subject`, and its place.
    pub async fn last<T: DeserializeOwned>(&self, subject: &str) -> Result<Option<(u64, T)>> {
        let Some(last) = self.last_message(&format!("{PREFIX}{subject}")).await? else {
            return Ok(None);
        };
        Ok(Some((last.sequence, self.unpack(&last.payload).await?)))
    }

    /// The place of that entry alone, or 0.
    pub async fn head(&self, subject: &str) -> Result<u64> {
        Ok(self.last_message(&format!("{PREFIX}{subject}")).await?.map_or(0, |it| it.sequence))
    }

    async fn last_message(&self, subject: &str) -> Result<Option<StreamMessage>> {
        let last = || async {
            match self.log.get_last_raw_message_by_subject(subject).await {
                Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
                last => last.map(Some),
            }
        };
        self.persist("read the log", last).await
    }

    /// The subjects that fit `pattern` and have entries.
    pub async fn subjects(&self, pattern: &str) -> Result<Vec<String>> {
        let list = || async {
            let subjects = self.log.info_with_subjects(format!("{PREFIX}{pattern}")).await?;
            subjects.map_ok(|(subject, _)| subject[PREFIX.len()..].to_owned()).try_collect().await
        };
        self.persist("read the log", list).await
    }

    /// Follows the subjects that fit `pattern`, of which one must have an entry.
    pub async fn follow<T: DeserializeOwned + Send + 'static>(
        &self,
        pattern: &str,
    ) -> Result<Follower<T>> {
        let end = self.persist("read the log", || self.log.get_info()).await?.state.last_sequence;
        let subscribe = || async {
            let config = push::OrderedConfig {
                deliver_subject: self.client.new_inbox(),
                filter_subject: format!("{PREFIX}{pattern}"),
                deliver_policy: DeliverPolicy::All,
                ..Default::default()
            };
            Ok::<_, async_nats::Error>(self.log.create_consumer(config).await?.messages().await?)
        };
        // After a gap or a silence, which is what its errors are, it subscribes again by itself.
        let messages = self.persist("follow the log", subscribe).await?.flat_map(stream::iter);
        let nats = self.clone();
        let entries = messages.then(move |message| {
            let nats = nats.clone();
            async move {
                let info = message.info().map_err(cannot("follow the log"))?;
                let (seq, at, pending) =
                    (info.stream_sequence, info.published.into(), info.pending);
                let subject = message.subject.strip_prefix(PREFIX).unwrap_or_default().into();
                Ok((
                    Logged { seq, subject, at, entry: nats.unpack(&message.payload).await? },
                    pending,
                ))
            }
        });
        Ok(Follower { entries: entries.boxed(), behind: Some(end) })
    }
}

impl<T> Follower<T> {
    /// The next entry. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Result<Logged<T>> {
        let next = self.entries.next().await;
        let (logged, pending) =
            next.ok_or(cannot("follow the log")("the connection is closed"))??;
        self.behind.take_if(|end| pending == 0 || logged.seq >= *end);
        Ok(logged)
    }

    /// Whether it has given all that there was when it began.
    pub fn has_caught_up(&self) -> bool {
        self.behind.is_none()
    }
}
