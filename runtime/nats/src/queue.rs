//! Work queues. Each message is leased to one worker at a time.

use std::sync::Arc;
use std::time::Duration;

use async_nats::Client;
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::{self, stream};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, future};
use serde::Serialize;
use tokio::time::sleep;

use crate::error::Result;
use crate::lease::Lease;
use crate::objects::ObjectStore;
use crate::retry::retry;

const CONSUMER: &str = "workers";
const DEFAULT_LEASE_DURATION: Duration = Duration::from_secs(30);
/// How long a request for work stays open.
const POLL_DURATION: Duration = Duration::from_secs(2);
const DELAY_AFTER_ERROR: Duration = Duration::from_millis(100);

/// A work queue, for both its producers and its workers.
#[derive(Clone)]
pub struct Queue {
    client: Client,
    jetstream: jetstream::Context,
    objects: Arc<ObjectStore>,
    subject: String,
    stream: Arc<stream::Stream>,
    consumer: Arc<PullConsumer>,
}

impl Queue {
    pub(crate) async fn open(
        client: &Client,
        jetstream: &jetstream::Context,
        objects: &Arc<ObjectStore>,
        name: &str,
        duplicate_window: Duration,
    ) -> Result<Self> {
        let subject = format!("troupe.queue.{name}");
        let config = stream::Config {
            name: format!("TROUPE_{}", name.to_uppercase()),
            subjects: vec![subject.clone()],
            retention: stream::RetentionPolicy::WorkQueue,
            discard: stream::DiscardPolicy::New,
            duplicate_window,
            ..Default::default()
        };
        let open_stream = || jetstream.get_or_create_stream(config.clone());
        let stream = retry(client, "open a queue", open_stream).await?;

        let open_consumer =
            || stream.get_or_create_consumer(CONSUMER, consumer_config(DEFAULT_LEASE_DURATION));
        let consumer = retry(client, "open a queue", open_consumer).await?;
        Ok(Self {
            client: client.clone(),
            jetstream: jetstream.clone(),
            objects: objects.clone(),
            subject,
            stream: stream.into(),
            consumer: consumer.into(),
        })
    }

    /// Adds `message`, unless a message with this `id` was already added.
    pub async fn add(&self, id: &str, message: &impl Serialize) -> Result<()> {
        let payload = &self.objects.encode_payload(message).await?;
        let publish = || async move {
            let message = PublishMessage::build().payload(payload.clone()).message_id(id);
            self.jetstream.send_publish(self.subject.clone(), message).await?.await
        };
        let ack = retry(&self.client, "add to a queue", publish).await?;
        tracing::debug!(
            queue = self.subject,
            id,
            seq = ack.sequence,
            duplicate = ack.duplicate,
            "message queued"
        );
        Ok(())
    }

    /// How long a lease lasts, as of when the queue was opened.
    pub fn lease_duration(&self) -> Duration {
        self.consumer.cached_info().config.ack_wait
    }

    /// Sets how long a lease lasts, for every worker.
    pub async fn set_lease_duration(&self, duration: Duration) -> Result<()> {
        let update = || self.stream.create_consumer(consumer_config(duration));
        retry(&self.client, "set the lease", update).await?;
        tracing::debug!(queue = self.subject, ?duration, "lease duration set");
        Ok(())
    }

    /// Whether any worker was waiting for a message, or held one, when the queue was opened.
    pub fn has_workers(&self) -> bool {
        let info = self.consumer.cached_info();
        info.num_waiting + info.num_ack_pending > 0
    }

    /// Leases up to `max_messages` messages as they arrive. The stream ends after a short poll.
    pub async fn poll_leases(&self, max_messages: usize) -> Result<BoxStream<'static, Lease>> {
        let poll =
            || self.consumer.batch().max_messages(max_messages).expires(POLL_DURATION).messages();
        let batch = retry(&self.client, "take from a queue", poll).await?;

        // Without this timeout, a request that the server lost in a restart would be awaited much longer.
        let batch = batch.take_until(sleep(POLL_DURATION + POLL_DURATION / 2));
        let messages = batch.then(async |message| {
            // A queue that does not exist yet fails at once, so the caller's loop must be slowed.
            if message.is_err() {
                sleep(DELAY_AFTER_ERROR).await;
            }
            message.ok()
        });

        let client = self.client.clone();
        let objects = self.objects.clone();
        let to_lease = move |message| Lease::new(client.clone(), objects.clone(), message);
        Ok(messages.filter_map(move |message| future::ready(message.and_then(&to_lease))).boxed())
    }
}

fn consumer_config(lease_duration: Duration) -> pull::Config {
    pull::Config {
        durable_name: Some(CONSUMER.into()),
        ack_wait: lease_duration,
        // The defaults would stop at 1,000 tasks and 512 workers.
        max_ack_pending: -1,
        max_waiting: 100_000,
        ..Default::default()
    }
}
