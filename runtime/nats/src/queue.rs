//! Work queues. A message is one taker's for as long as it says that it is at work on it.

use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::{
    AckKind, stream, {self},
};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, future};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::Nats;
use crate::error::Result;

const CONSUMER: &str = "workers";
const USUAL_TERM: Duration = Duration::from_secs(30);
/// How long a request for work stays open.
const POLL: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(100);

/// One queue, for those who add to it and those who take from it.
#[derive(Clone)]
pub struct Queue {
    nats: Nats,
    subject: String,
    stream: Arc<stream::Stream>,
    consumer: Arc<PullConsumer>,
}

/// A message that has been taken. Unless it is kept or settled, it goes to another taker.
pub struct Lease {
    nats: Nats,
    message: jetstream::Message,
    received: Instant,
    /// Its place in the queue.
    pub seq: u64,
    /// How often it has been given out.
    pub delivery: u64,
}

impl Nats {
    /// Opens the queue called `name`, which remembers its messages' ids for `memory`.
    pub async fn queue(&self, name: &str, memory: Duration) -> Result<Queue> {
        let subject = format!("troupe.queue.{name}");
        let config = stream::Config {
            name: format!("TROUPE_{}", name.to_uppercase()),
            subjects: vec![subject.clone()],
            retention: stream::RetentionPolicy::WorkQueue,
            discard: stream::DiscardPolicy::New,
            duplicate_window: memory,
            ..Default::default()
        };
        let stream = self
            .persist("open a queue", || self.jetstream.get_or_create_stream(config.clone()))
            .await?;
        let open = || stream.get_or_create_consumer(CONSUMER, terms(USUAL_TERM));
        let consumer = self.persist("open a queue", open).await?.into();
        Ok(Queue { nats: self.clone(), subject, stream: stream.into(), consumer })
    }
}

fn terms(lease: Duration) -> pull::Config {
    pull::Config {
        durable_name: Some(CONSUMER.into()),
        ack_wait: lease,
        // The defaults would stop at 1,000 tasks and 512 workers.
        max_ack_pending: -1,
        max_waiting: 100_000,
        ..Default::default()
    }
}

impl Queue {
    /// Adds `message`, unless one with this `id` has been.
    pub async fn add(&self, id: &str, message: &impl Serialize) -> Result<()> {
        let payload = &self.nats.pack(message).await?;
        let add = || async move {
            let message = PublishMessage::build().payload(payload.clone()).message_id(id);
            self.nats.jetstream.send_publish(self.subject.clone(), message).await?.await
        };
        self.nats.persist("add to a queue", add).await.map(drop)
    }

    /// How long a lease lasts, as it was when the queue was opened.
    pub fn term(&self) -> Duration {
        self.consumer.cached_info().config.ack_wait
    }

    /// Changes that for every taker.
    pub async fn set_term(&self, term: Duration) -> Result<()> {
        self.nats
            .persist("set the lease", || self.stream.create_consumer(terms(term)))
            .await
            .map(drop)
    }

    /// Whether anyone was asking for work, or had some, when it was opened.
    pub fn has_takers(&self) -> bool {
        let info = self.consumer.cached_info();
        info.num_waiting + info.num_ack_pending > 0
    }

    /// Up to `most` messages, as they come within a moment.
    pub async fn take(&self, most: usize) -> Result<BoxStream<'static, Lease>> {
        let ask = || self.consumer.batch().max_messages(most).expires(POLL).messages();
        let (batch, nats) = (self.nats.persist("take from a queue", ask).await?, self.nats.clone());
        let lease = move |message: jetstream::Message| {
            let (seq, delivery) =
                message.info().ok().map(|it| (it.stream_sequence, it.delivered as u64))?;
            Some(Lease { nats: nats.clone(), message, received: Instant::now(), seq, delivery })
        };
        // A request that the server lost in a restart would be waited for much longer.
        let messages = batch.take_until(sleep(POLL + POLL / 2)).then(async |message| {
            // A queue that is not there yet says so at once.
            if message.is_err() {
                sleep(RETRY).await;
            }
            message.ok()
        });
        Ok(messages.filter_map(move |message| future::ready(message.and_then(&lease))).boxed())
    }
}

impl Lease {
    /// What the message says.
    pub async fn read<T: DeserializeOwned>(&self) -> Result<T> {
        self.nats.unpack(&self.message.payload).await
    }

    /// Renews it three times a `term`, and ends once it may have gone to another.
    ///
    /// Each term is counted from before its renewal was sent, so it ends here no later than at the
    /// server, and no two clocks are compared.
    pub async fn keep(&self, mut term: watch::Receiver<Duration>) {
        let mut end = self.received + *term.borrow_and_update();
        loop {
            let pause = *term.borrow() / 3;
            if let Ok(Err(_)) = timeout(pause, term.changed()).await {
                return;
            }
            let renew = async {
                loop {
                    let sent = Instant::now();
                    match timeout(pause / 2, self.say(AckKind::Progress)).await {
                        Ok(Ok(())) => return sent,
                        _ => sleep(RETRY).await,
                    }
                }
            };
            match timeout_at(end, renew).await {
                Ok(sent) if Instant::now() < end => end = sent + *term.borrow(),
                _ => return,
            }
        }
    }

    /// Takes the message out of the queue for good.
    pub async fn finish(&self) -> Result<()> {
        self.nats.persist("finish with a message", || self.say(AckKind::Ack)).await
    }

    /// Lets another have it now. If the server is away, the lease's end does the same.
    pub async fn give_back(&self) {
        let _ = timeout(POLL, self.say(AckKind::Nak(None))).await;
    }

    /// The client's own confirmed acknowledgement takes "nobody is listening" for a confirmation.
    async fn say(&self, word: AckKind) -> Result<(), async_nats::Error> {
        let subject = self.message.reply.clone().ok_or("it is from no queue")?;
        Ok(self.nats.client.request(subject, word.into()).await.map(drop)?)
    }
}
