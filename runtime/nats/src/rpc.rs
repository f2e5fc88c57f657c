//! Requests and replies between live processes. Nothing is stored, so a request with no subscriber
//! gets no reply.

use std::time::Duration;

use async_nats::{Client, Request, Subject, Subscriber};
use futures_util::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Result, cannot};
use crate::json;

const SUBJECT_PREFIX: &str = "troupe.call.";

/// A subscription to the requests on one subject.
pub struct RpcSubscription {
    client: Client,
    subscriber: Subscriber,
}

/// Sends the reply to one request.
pub struct RpcResponder {
    client: Client,
    reply_subject: Subject,
}

pub(crate) async fn send_request<T: DeserializeOwned>(
    client: &Client,
    subject: &str,
    request: &impl Serialize,
    timeout: Duration,
) -> Option<T> {
    let payload = json::encode(request).ok()?;
    let request = Request::new().payload(payload.into()).timeout(Some(timeout));
    let reply = client.send_request(format!("{SUBJECT_PREFIX}{subject}"), request).await.ok()?;
    json::decode(&reply.payload).ok()
}

impl RpcSubscription {
    pub(crate) async fn subscribe(client: &Client, subject: &str) -> Result<Self> {
        let subject = format!("{SUBJECT_PREFIX}{subject}");
        let subscriber = client.subscribe(subject).await.map_err(cannot("subscribe"))?;
        Ok(Self { client: client.clone(), subscriber })
    }

    /// The next request, or `None` if the connection is closed. This method is cancel safe.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Option<(T, RpcResponder)> {
        loop {
            let message = self.subscriber.next().await?;
            if let Ok(request) = json::decode(&message.payload)
                && let Some(reply_subject) = message.reply
            {
                return Some((
                    request,
                    RpcResponder { client: self.client.clone(), reply_subject },
                ));
            }
        }
    }
}

impl RpcResponder {
    /// Sends `reply`. Errors are ignored, because a requester that gets no reply asks again.
    pub async fn reply(self, reply: &impl Serialize) {
        if let Ok(payload) = json::encode(reply) {
            let _ = self.client.publish(self.reply_subject, payload.into()).await;
        }
    }
}
