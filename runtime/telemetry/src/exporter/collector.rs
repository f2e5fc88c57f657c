//! OTLP over HTTP.

use std::error::Error;
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use reqwest::{Client, StatusCode};
use serde::Serialize;
use tokio::time::{sleep, timeout};

use crate::settings::Destination;
use crate::trouble::Trouble;

/// The waits between attempts, unless the collector names its own. They are few, so that a
/// collector that is down does not leave an exporter behind for long after each short run.
const WAITS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

/// These hold nothing that the collector wrote, which may quote a key.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("could not be reached: {0}")]
    Unreachable(String),
    #[error("answered {0}")]
    Refused(StatusCode, Option<Duration>),
    #[error("did not take it within {0:?}")]
    Slow(Duration),
    #[error("was sent nothing: {0}")]
    Encoding(#[from] serde_json::Error),
}

pub(super) struct Collector<'a> {
    client: &'a Client,
    to: &'a Destination,
    trouble: &'a Trouble,
}

impl<'a> Collector<'a> {
    pub(super) fn new(client: &'a Client, to: &'a Destination, trouble: &'a Trouble) -> Self {
        Self { client, to, trouble }
    }

    pub(super) async fn send(&self, request: &(impl prost::Message + Serialize)) {
        let sent = timeout(self.to.timeout, self.persist(request)).await;
        if let Err(failure) = sent.unwrap_or(Err(Failure::Slow(self.to.timeout))) {
            // The rest of an address may hold a key.
            let origin = self.to.url.origin().ascii_serialization();
            self.trouble.report(format!("the collector at {origin} {failure}"));
        }
    }

    async fn persist(&self, request: &(impl prost::Message + Serialize)) -> Result<(), Failure> {
        let (media_type, body) = match self.to.is_json {
            true => ("application/json", serde_json::to_vec(request)?),
            false => ("application/x-protobuf", request.encode_to_vec()),
        };
        for usual in WAITS {
            let asked = match self.post(media_type, body.clone()).await {
                Err(Failure::Unreachable(_)) => None,
                Err(Failure::Refused(status, asked))
                    if matches!(status.as_u16(), 429 | 502..=504) =>
                {
                    asked
                }
                settled => return settled,
            };
            sleep(asked.unwrap_or(usual.mul_f64(0.75 + fastrand::f64() / 2.0))).await;
        }
        self.post(media_type, body).await
    }

    async fn post(&self, media_type: &'static str, body: Vec<u8>) -> Result<(), Failure> {
        let mut headers = self.to.headers.clone();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        let sent = self.client.post(self.to.url.clone()).headers(headers).body(body).send().await;
        let response =
            sent.map_err(|error| Failure::Unreachable(root_cause(&error.without_url())))?;
        if response.status().is_success() {
            return Ok(());
        }
        let seconds = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok());
        let asked = seconds.and_then(|it| it.parse().ok()).map(Duration::from_secs);
        Err(Failure::Refused(response.status(), asked))
    }
}

fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
