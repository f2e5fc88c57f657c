//! The object store, which also carries any message that is too large to be one.

use std::time::Duration;

use async_nats::jetstream::object_store::{GetErrorKind, InfoErrorKind};
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::AsyncReadExt;
use troupe_core::Digest;

use crate::Nats;
use crate::error::{Result, cannot};

/// An object that is replaced while it is being read just stops coming.
const SILENCE: Duration = Duration::from_secs(15);
/// Begins a message that only names an object. No JSON does.
const ELSEWHERE: &str = "@";

impl Nats {
    /// Stores `content` as `name`, in place of what was there.
    pub async fn put(&self, name: &str, content: &[u8]) -> Result<()> {
        let put = || async move { self.objects.put(name, &mut &*content).await };
        self.persist("store an object", put).await.map(drop)
    }

    /// The object called `name`, if there is one.
    pub async fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let get = || async move {
            let mut object = match self.objects.get(name).await {
                Err(error) if error.kind() == GetErrorKind::NotFound => return Ok(None),
                object => object?,
            };
            let mut content = Vec::new();
            while tokio::time::timeout(SILENCE, object.read_buf(&mut content)).await?? > 0 {}
            Ok::<_, async_nats::Error>(Some(content))
        };
        self.persist("read an object", get).await
    }

    /// Stores `value` under a name that comes from its content, and gives that name.
    pub async fn share(&self, value: &impl Serialize) -> Result<String> {
        self.share_json(&json(value)?).await
    }

    /// What was shared as `name`.
    pub async fn shared<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let content = self.get(name).await?;
        parse(&content.ok_or_else(|| cannot("read an object")(format!("{name} is gone")))?)
    }

    async fn share_json(&self, json: &[u8]) -> Result<String> {
        let name = format!("shared/{}", Digest::of(json));
        let is_there = || async {
            match self.objects.info(&name).await {
                Err(error) if error.kind() == InfoErrorKind::NotFound => Ok(false),
                info => info.map(|it| !it.deleted),
            }
        };
        if !self.persist("look for an object", is_there).await? {
            self.put(&name, json).await?;
        }
        Ok(name)
    }

    /// `value` as a message that the server takes, whatever its size.
    pub(crate) async fn pack(&self, value: &impl Serialize) -> Result<Bytes> {
        match json(value)? {
            json if json.len() <= self.client.server_info().max_payload / 4 => Ok(json.into()),
            json => Ok(format!("{ELSEWHERE}{}", self.share_json(&json).await?).into()),
        }
    }

    pub(crate) async fn unpack<T: DeserializeOwned>(&self, message: &[u8]) -> Result<T> {
        match message.strip_prefix(ELSEWHERE.as_bytes()) {
            Some(name) => self.shared(&String::from_utf8_lossy(name)).await,
            None => parse(message),
        }
    }
}

pub(crate) fn json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(cannot("take a message"))
}

pub(crate) fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(cannot("give a message that this Troupe can read"))
}
