//! A worker's lease on one message of a queue.

use std::sync::Arc;
use std::time::Duration;

use async_nats::Client;
use async_nats::jetstream::{self, AckKind};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::error::Result;
use crate::objects::ObjectStore;
use crate::retry::retry;

const RENEWAL_RETRY_DELAY: Duration = Duration::from_millis(100);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

/// A message taken from a queue. Unless the lease is renewed or completed in time, the server
/// delivers the message to another worker.
pub struct Lease {
    client: Client,
    objects: Arc<ObjectStore>,
    message: jetstream::Message,
    received: Instant,
    /// The message's sequence number in its queue.
    pub seq: u64,
    /// How many times the message has been delivered, including this time.
    pub delivery_count: u64,
}

impl Lease {
    /// Returns `None` for a message that has no JetStream metadata.
    pub(crate) fn new(
        client: Client,
        objects: Arc<ObjectStore>,
        message: jetstream::Message,
    ) -> Option<Self> {
        let info = message.info().ok()?;
        let seq = info.stream_sequence;
        let delivery = info.delivered as u64;
        let lease = Self {
            client,
            objects,
            message,
            received: Instant::now(),
            seq,
            delivery_count: delivery,
        };
        tracing::debug!(queue = lease.queue(), seq, delivery, "lease acquired");
        Some(lease)
    }

    /// Decodes the message.
    pub async fn read<T: DeserializeOwned>(&self) -> Result<T> {
        self.objects.decode_payload(&self.message.payload).await
    }

    /// Renews the lease three times per `duration`. Returns once the lease may have expired, or the
    /// sender of `duration` is dropped.
    ///
    /// Each period is counted from before its renewal was sent. So the lease expires here no later
    /// than on the server, and no two clocks are compared.
    pub async fn keep_alive(&self, mut duration: watch::Receiver<Duration>) {
        let mut expiry = self.received + *duration.borrow_and_update();
        loop {
            let interval = *duration.borrow() / 3;
            if let Ok(Err(_)) = timeout(interval, duration.changed()).await {
                tracing::debug!(queue = self.queue(), seq = self.seq, "lease renewal stopped");
                return;
            }

            match timeout_at(expiry, self.renew(interval / 2)).await {
                Ok(sent) if Instant::now() < expiry => {
                    expiry = sent + *duration.borrow();
                    tracing::trace!(queue = self.queue(), seq = self.seq, "lease renewed");
                }
                _ => {
                    tracing::info!(queue = self.queue(), seq = self.seq, "lease expired");
                    return;
                }
            }
        }
    }

    /// Removes the message from the queue permanently.
    pub async fn complete(&self) -> Result<()> {
        retry(&self.client, "finish with a message", || self.send_ack(AckKind::Ack)).await?;
        tracing::debug!(queue = self.queue(), seq = self.seq, "lease completed");
        Ok(())
    }

    /// Returns the message to the queue for another worker. If the server cannot be reached, the
    /// lease's expiry has the same effect.
    pub async fn release(&self) {
        let result = timeout(RELEASE_TIMEOUT, self.send_ack(AckKind::Nak(None))).await;
        let confirmed = matches!(result, Ok(Ok(())));
        tracing::debug!(queue = self.queue(), seq = self.seq, confirmed, "lease released");
    }

    /// Sends renewals until one is confirmed, and returns when that renewal was sent.
    async fn renew(&self, attempt_timeout: Duration) -> Instant {
        loop {
            let sent = Instant::now();
            if let Ok(Ok(())) = timeout(attempt_timeout, self.send_ack(AckKind::Progress)).await {
                return sent;
            }
            tracing::debug!(queue = self.queue(), seq = self.seq, "lease renewal failed; retrying");
            sleep(RENEWAL_RETRY_DELAY).await;
        }
    }

    /// Sends an acknowledgement and waits for its confirmation. The client's own method for that
    /// mistakes a "no responders" status for a confirmation.
    async fn send_ack(&self, kind: AckKind) -> Result<(), async_nats::Error> {
        let subject = self.message.reply.clone().ok_or("it is from no queue")?;
        self.client.request(subject, kind.into()).await?;
        Ok(())
    }

    fn queue(&self) -> &str {
        self.message.subject.as_str()
    }
}
