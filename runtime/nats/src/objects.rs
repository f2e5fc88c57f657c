//! The object store. It also holds the payloads that are too large for a message.

use std::time::Duration;

use async_nats::jetstream::object_store::{self, GetErrorKind, InfoErrorKind};
use async_nats::{Client, jetstream};
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::AsyncReadExt;
use troupe_core::Digest;

use crate::error::{Result, cannot};
use crate::json;
use crate::retry::retry;

const BUCKET: &str = "TROUPE_OBJECTS";
/// If an object is replaced while it is being read, the read stalls without an error.
const READ_TIMEOUT: Duration = Duration::from_secs(15);
/// Starts a payload that holds only the name of an object. No JSON starts with this character.
const REFERENCE_PREFIX: &str = "@";

pub(crate) struct ObjectStore {
    client: Client,
    bucket: object_store::ObjectStore,
}

impl ObjectStore {
    pub(crate) async fn open(client: &Client, jetstream: &jetstream::Context) -> Result<Self> {
        let bucket = match jetstream.get_object_store(BUCKET).await {
            Ok(bucket) => bucket,
            Err(_) => {
                let config = object_store::Config { bucket: BUCKET.into(), ..Default::default() };
                jetstream.create_object_store(config).await.map_err(cannot("open the objects"))?
            }
        };
        Ok(Self { client: client.clone(), bucket })
    }

    pub(crate) async fn put(&self, name: &str, content: &[u8]) -> Result<()> {
        let put = || async move { self.bucket.put(name, &mut &*content).await };
        retry(&self.client, "store an object", put).await?;
        Ok(())
    }

    pub(crate) async fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let get = || async move {
            let mut object = match self.bucket.get(name).await {
                Err(error) if error.kind() == GetErrorKind::NotFound => return Ok(None),
                object => object?,
            };
            let mut content = Vec::new();
            while tokio::time::timeout(READ_TIMEOUT, object.read_buf(&mut content)).await?? > 0 {}
            Ok::<_, async_nats::Error>(Some(content))
        };
        retry(&self.client, "read an object", get).await
    }

    /// Stores `value` under a name that is derived from its content, and returns the name.
    pub(crate) async fn put_value(&self, value: &impl Serialize) -> Result<String> {
        self.put_by_digest(&json::encode(value)?).await
    }

    pub(crate) async fn get_value<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        match self.get(name).await? {
            Some(content) => json::decode(&content),
            None => Err(cannot("read an object")(format!("{name} is gone"))),
        }
    }

    /// Encodes `value` as a message payload. A large value is stored as an object, and the payload
    /// only refers to it.
    pub(crate) async fn encode_payload(&self, value: &impl Serialize) -> Result<Bytes> {
        let content = json::encode(value)?;
        if content.len() <= self.client.server_info().max_payload / 4 {
            return Ok(content.into());
        }
        let name = self.put_by_digest(&content).await?;
        Ok(format!("{REFERENCE_PREFIX}{name}").into())
    }

    /// Decodes a payload made by [`Self::encode_payload`].
    pub(crate) async fn decode_payload<T: DeserializeOwned>(&self, payload: &[u8]) -> Result<T> {
        match payload.strip_prefix(REFERENCE_PREFIX.as_bytes()) {
            Some(name) => self.get_value(&String::from_utf8_lossy(name)).await,
            None => json::decode(payload),
        }
    }

    async fn put_by_digest(&self, content: &[u8]) -> Result<String> {
        let name = format!("shared/{}", Digest::of(content));
        let exists = || async {
            match self.bucket.info(&name).await {
                Err(error) if error.kind() == InfoErrorKind::NotFound => Ok(false),
                result => result.map(|info| !info.deleted),
            }
        };
        if !retry(&self.client, "look for an object", exists).await? {
            self.put(&name, content).await?;
        }
        Ok(name)
    }
}
