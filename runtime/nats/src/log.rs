//! An append-only log with compare-and-set. Each write names the entry that it follows on its
//! subject, so of two writers that saw the same last entry, only one succeeds.

use std::sync::Arc;
use std::time::SystemTime;

use async_nats::jetstream::consumer::{DeliverPolicy, push};
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::{PublishMessage, StreamMessage};
use async_nats::jetstream::stream::{self, LastRawMessageErrorKind};
use async_nats::{Client, jetstream};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Result, cannot};
use crate::objects::ObjectStore;
use crate::retry::retry;

const SUBJECT_PREFIX: &str = "troupe.log.";

pub(crate) struct Log {
    client: Client,
    jetstream: jetstream::Context,
    stream: stream::Stream,
    objects: Arc<ObjectStore>,
}

/// An entry of the log, with its metadata.
pub struct LogMessage<T> {
    /// The entry's sequence number, which increases across all subjects.
    pub seq: u64,
    /// The subject that the entry was appended to.
    pub subject: String,
    /// When the server stored the entry.
    pub stored_at: SystemTime,
    /// The entry's content.
    pub entry: T,
}

/// Yields each entry once and in order: first the existing entries, and then new ones.
pub struct LogFollower<T> {
    /// Each entry comes with the number of entries that the server has yet to deliver.
    entries: BoxStream<'static, Result<(LogMessage<T>, u64)>>,
    /// The log's last sequence number when following began. `None` once that is reached.
    catch_up_to: Option<u64>,
}

impl Log {
    pub(crate) async fn open_stream(jetstream: &jetstream::Context) -> Result<stream::Stream> {
        let config = stream::Config {
            name: "TROUPE_LOG".into(),
            subjects: vec![format!("{SUBJECT_PREFIX}>")],
            // A log without its first entries is useless, so a full stream rejects new ones.
            discard: stream::DiscardPolicy::New,
            ..Default::default()
        };
        jetstream.get_or_create_stream(config).await.map_err(cannot("open the log"))
    }

    pub(crate) fn new(
        client: Client,
        jetstream: jetstream::Context,
        stream: stream::Stream,
        objects: Arc<ObjectStore>,
    ) -> Self {
        Self { client, jetstream, stream, objects }
    }

    pub(crate) async fn append(
        &self,
        subject: &str,
        after: u64,
        entry: &impl Serialize,
    ) -> Result<Option<u64>> {
        let payload = &self.objects.encode_payload(entry).await?;
        let publish = || async move {
            let message = PublishMessage::build()
                .payload(payload.clone())
                .expected_last_subject_sequence(after);
            match self.jetstream.send_publish(full_subject(subject), message).await?.await {
                Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => Ok(None),
                result => result.map(|ack| Some(ack.sequence)),
            }
        };
        if let Some(sequence) = retry(&self.client, "write to the log", publish).await? {
            return Ok(Some(sequence));
        }

        // The conflicting entry may be this same entry, from an attempt whose acknowledgement was lost.
        match self.last_message(subject).await? {
            Some(last) if last.sequence > after && last.payload == payload => {
                Ok(Some(last.sequence))
            }
            _ => Ok(None),
        }
    }

    pub(crate) async fn last_entry<T: DeserializeOwned>(
        &self,
        subject: &str,
    ) -> Result<Option<(u64, T)>> {
        let Some(last) = self.last_message(subject).await? else { return Ok(None) };
        Ok(Some((last.sequence, self.objects.decode_payload(&last.payload).await?)))
    }

    pub(crate) async fn last_sequence(&self, subject: &str) -> Result<u64> {
        Ok(self.last_message(subject).await?.map_or(0, |last| last.sequence))
    }

    async fn last_message(&self, subject: &str) -> Result<Option<StreamMessage>> {
        let subject = full_subject(subject);
        let read = || async {
            match self.stream.get_last_raw_message_by_subject(&subject).await {
                Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
                result => result.map(Some),
            }
        };
        retry(&self.client, "read the log", read).await
    }

    pub(crate) async fn subjects(&self, pattern: &str) -> Result<Vec<String>> {
        let list = || async {
            let subjects = self.stream.info_with_subjects(full_subject(pattern)).await?;
            subjects
                .map_ok(|(subject, _)| subject[SUBJECT_PREFIX.len()..].to_owned())
                .try_collect()
                .await
        };
        retry(&self.client, "read the log", list).await
    }

    pub(crate) async fn follow<T: DeserializeOwned + Send + 'static>(
        &self,
        pattern: &str,
    ) -> Result<LogFollower<T>> {
        let info = retry(&self.client, "read the log", || self.stream.get_info()).await?;
        let subscribe = || async {
            let config = push::OrderedConfig {
                deliver_subject: self.client.new_inbox(),
                filter_subject: full_subject(pattern),
                deliver_policy: DeliverPolicy::All,
                ..Default::default()
            };
            Ok::<_, async_nats::Error>(self.stream.create_consumer(config).await?.messages().await?)
        };
        let messages = retry(&self.client, "follow the log", subscribe).await?;

        // The consumer's errors are gaps and missed heartbeats. They are skipped, because it then
        // subscribes again by itself.
        let messages = messages.flat_map(futures_util::stream::iter);
        let objects = self.objects.clone();
        let entries = messages.then(move |message| decode_entry(objects.clone(), message));
        Ok(LogFollower { entries: entries.boxed(), catch_up_to: Some(info.state.last_sequence) })
    }
}

impl<T> LogFollower<T> {
    /// The next entry. This method is cancel safe.
    pub async fn next(&mut self) -> Result<LogMessage<T>> {
        let Some(next) = self.entries.next().await else {
            return Err(cannot("follow the log")("the connection is closed"));
        };
        let (logged, pending) = next?;
        if pending == 0 || self.catch_up_to.is_some_and(|end| logged.seq >= end) {
            self.catch_up_to = None;
        }
        Ok(logged)
    }

    /// Whether every entry that existed when following began has been returned.
    pub fn has_caught_up(&self) -> bool {
        self.catch_up_to.is_none()
    }
}

fn full_subject(subject: &str) -> String {
    format!("{SUBJECT_PREFIX}{subject}")
}

/// Returns the entry in `message`, and the number of entries that the server has yet to deliver.
async fn decode_entry<T: DeserializeOwned>(
    objects: Arc<ObjectStore>,
    message: jetstream::Message,
) -> Result<(LogMessage<T>, u64)> {
    let info = message.info().map_err(cannot("follow the log"))?;
    let logged = LogMessage {
        seq: info.stream_sequence,
        subject: message.subject.strip_prefix(SUBJECT_PREFIX).unwrap_or_default().into(),
        stored_at: info.published.into(),
        entry: objects.decode_payload(&message.payload).await?,
    };
    Ok((logged, info.pending))
}
