//! Sends requests to the collector, as OTLP over HTTP.

use std::error::Error;
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use reqwest::{Client, StatusCode};
use serde::Serialize;
use tokio::time::{sleep, timeout};

use crate::last_error::LastExportError;
use crate::settings::Destination;

/// The delays between attempts, unless the collector names its own. There are few, so that a
/// collector that is down does not keep an exporter alive for long after each short run.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

/// These errors hold nothing that the collector wrote, because that may quote a key.
#[derive(Debug, thiserror::Error)]
enum SendError {
    #[error("could not be reached: {0}")]
    Unreachable(String),
    #[error("answered {status}")]
    Status { status: StatusCode, retry_after: Option<Duration> },
    #[error("did not take it within {0:?}")]
    Timeout(Duration),
    #[error("was sent nothing: {0}")]
    Encoding(#[from] serde_json::Error),
}

pub(super) struct Collector<'a> {
    client: &'a Client,
    destination: &'a Destination,
    last_error: &'a LastExportError,
}

impl<'a> Collector<'a> {
    pub(super) fn new(
        client: &'a Client,
        destination: &'a Destination,
        last_error: &'a LastExportError,
    ) -> Self {
        Self { client, destination, last_error }
    }

    /// Sends `request`, and stores the error if that fails.
    pub(super) async fn send(&self, request: &(impl prost::Message + Serialize)) {
        let time_limit = self.destination.timeout;
        let sent = timeout(time_limit, self.post_with_retries(request)).await;
        if let Err(error) = sent.unwrap_or(Err(SendError::Timeout(time_limit))) {
            // Only the origin is named, because the rest of a URL may hold a key.
            let origin = self.destination.url.origin().ascii_serialization();
            self.last_error.store(format!("the collector at {origin} {error}"));
        }
    }

    async fn post_with_retries(
        &self,
        request: &(impl prost::Message + Serialize),
    ) -> Result<(), SendError> {
        let (media_type, body) = if self.destination.is_json {
            ("application/json", serde_json::to_vec(request)?)
        } else {
            ("application/x-protobuf", request.encode_to_vec())
        };

        for delay in RETRY_DELAYS {
            let retry_after = match self.post(media_type, body.clone()).await {
                Err(SendError::Unreachable(_)) => None,
                Err(SendError::Status { status, retry_after }) if is_retryable(status) => {
                    retry_after
                }
                result => return result,
            };
            let jittered_delay = delay.mul_f64(0.75 + fastrand::f64() / 2.0);
            sleep(retry_after.unwrap_or(jittered_delay)).await;
        }
        self.post(media_type, body).await
    }

    async fn post(&self, media_type: &'static str, body: Vec<u8>) -> Result<(), SendError> {
        let mut headers = self.destination.headers.clone();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        let request = self.client.post(self.destination.url.clone()).headers(headers).body(body);
        let response = request
            .send()
            .await
            .map_err(|error| SendError::Unreachable(root_cause(&error.without_url())))?;
        if response.status().is_success() {
            return Ok(());
        }

        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        let retry_after = seconds.and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
        Err(SendError::Status { status: response.status(), retry_after })
    }
}

fn is_retryable(status: StatusCode) -> bool {
    matches!(status.as_u16(), 429 | 502..=504)
}

fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
