//! Notices for every worker, in the key-value store, so that one who was away still gets them.

use std::time::{Duration, SystemTime};

use async_nats::jetstream::kv::{Operation, Watch};
use futures_util::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Nats;
use crate::error::Result;
use crate::objects::{json, parse};

/// The latest value of one key.
pub struct Notice<T> {
    /// What it says.
    pub value: T,
    /// How long ago it was posted, if that was before the watch began. Only this compares two clocks.
    pub age: Option<Duration>,
}

/// The notices that there are, then those that come.
pub struct Notices {
    watch: Watch,
    first_new: u64,
}

impl Nats {
    /// Posts `value`, in place of the last under `key`.
    pub async fn post(&self, key: &str, value: &impl Serialize) -> Result<()> {
        let value = json(value)?;
        self.persist("post a notice", || self.notices.put(key, value.clone().into()))
            .await
            .map(drop)
    }

    /// Begins to watch them all.
    pub async fn notices(&self) -> Result<Notices> {
        let status = self.persist("read the notices", || self.notices.status()).await?;
        let watch =
            self.persist("read the notices", || self.notices.watch_all_from_revision(1)).await?;
        Ok(Notices { watch, first_new: status.info.state.last_sequence + 1 })
    }
}

impl Notices {
    /// The next that can be read as a `T`, or `None` if the connection is closed.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Option<Notice<T>> {
        loop {
            let Ok(entry) = self.watch.next().await? else { continue };
            if let (Operation::Put, Ok(value)) = (entry.operation, parse(&entry.value)) {
                let age = SystemTime::from(entry.created).elapsed().unwrap_or_default();
                return Some(Notice {
                    value,
                    age: (entry.revision < self.first_new).then_some(age),
                });
            }
        }
    }
}
