//! Notices to all workers. They are kept in a key-value store, so that a worker that was
//! disconnected still receives them.

use std::time::{Duration, SystemTime};

use async_nats::Client;
use async_nats::jetstream::kv::{self, Operation, Watch};
use async_nats::jetstream::{self, stream};
use futures_util::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Result, cannot};
use crate::json;
use crate::retry::retry;

const BUCKET: &str = "TROUPE_NOTICES";
/// By this age, a notice's recipient has read it, or has lost the lease that it was about.
const MAX_AGE: Duration = Duration::from_hours(24);

pub(crate) struct NoticeStore {
    client: Client,
    bucket: kv::Store,
}

/// The latest value of one key.
pub struct Notice<T> {
    /// The notice's content.
    pub value: T,
    /// How long ago the notice was posted, if that was before the watch began. This is the only
    /// value in this crate that compares two machines' clocks.
    pub age: Option<Duration>,
}

/// A watch that yields the existing notices, and then new ones as they are posted.
pub struct NoticeWatcher {
    watch: Watch,
    first_new_revision: u64,
}

impl NoticeStore {
    pub(crate) async fn open(client: &Client, jetstream: &jetstream::Context) -> Result<Self> {
        // The bucket's stream is created directly, because the client's own function for that cannot
        // read the account of a server older than 2.10.
        let config = stream::Config {
            name: format!("KV_{BUCKET}"),
            subjects: vec![format!("$KV.{BUCKET}.>")],
            max_messages_per_subject: 1,
            max_age: MAX_AGE,
            discard: stream::DiscardPolicy::New,
            allow_rollup: true,
            deny_delete: true,
            allow_direct: true,
            ..Default::default()
        };
        jetstream.get_or_create_stream(config).await.map_err(cannot("open the notices"))?;
        let bucket = jetstream.get_key_value(BUCKET).await.map_err(cannot("open the notices"))?;
        Ok(Self { client: client.clone(), bucket })
    }

    pub(crate) async fn post(&self, key: &str, value: &impl Serialize) -> Result<()> {
        let value = json::encode(value)?;
        retry(&self.client, "post a notice", || self.bucket.put(key, value.clone().into())).await?;
        Ok(())
    }

    pub(crate) async fn watch(&self) -> Result<NoticeWatcher> {
        let status = retry(&self.client, "read the notices", || self.bucket.status()).await?;
        let start_watch = || self.bucket.watch_all_from_revision(1);
        let watch = retry(&self.client, "read the notices", start_watch).await?;
        Ok(NoticeWatcher { watch, first_new_revision: status.info.state.last_sequence + 1 })
    }
}

impl NoticeWatcher {
    /// The next notice that parses as a `T`, or `None` if the connection is closed.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Option<Notice<T>> {
        loop {
            let Ok(entry) = self.watch.next().await? else { continue };
            if entry.operation != Operation::Put {
                continue;
            }
            let Ok(value) = json::decode(&entry.value) else { continue };

            let predates_watch = entry.revision < self.first_new_revision;
            let age = SystemTime::from(entry.created).elapsed().unwrap_or_default();
            return Some(Notice { value, age: predates_watch.then_some(age) });
        }
    }
}
