//! Questions to whoever answers them at the moment. Nothing of these is stored.

use std::time::Duration;

use async_nats::{Client, Request, Subject, Subscriber};
use futures_util::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Nats;
use crate::error::{Result, cannot};
use crate::objects::{json, parse};

const PREFIX: &str = "troupe.call.";

/// The questions on one subject.
pub struct Calls(Client, Subscriber);

/// One of them, to be answered.
pub struct Call(Client, Subject);

impl Nats {
    /// The answer to `question`, if one comes in `time`.
    pub async fn call<T: DeserializeOwned>(
        &self,
        subject: &str,
        question: &impl Serialize,
        time: Duration,
    ) -> Option<T> {
        let request = Request::new().payload(json(question).ok()?.into()).timeout(Some(time));
        parse(&self.client.send_request(format!("{PREFIX}{subject}"), request).await.ok()?.payload)
            .ok()
    }

    /// Begins to take the questions on `subject`.
    pub async fn calls(&self, subject: &str) -> Result<Calls> {
        let subscriber = self.client.subscribe(format!("{PREFIX}{subject}")).await;
        Ok(Calls(self.client.clone(), subscriber.map_err(cannot("subscribe"))?))
    }
}

impl Calls {
    /// The next question, or `None` if the connection is closed. Cancelling this loses nothing.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Option<(T, Call)> {
        loop {
            let message = self.1.next().await?;
            if let (Ok(question), Some(reply)) = (parse(&message.payload), message.reply) {
                return Some((question, Call(self.0.clone(), reply)));
            }
        }
    }
}

impl Call {
    /// An answer that is lost is asked for again.
    pub async fn answer(self, answer: &impl Serialize) {
        if let Ok(json) = json(answer) {
            let _ = self.0.publish(self.1, json.into()).await;
        }
    }
}
