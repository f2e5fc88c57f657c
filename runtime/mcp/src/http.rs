//! A server that is reached by streamable HTTP.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, ErrorCode, JsonRpcMessage};
use rmcp::transport::common::client_side_sse::{BoxedSseResponse, ExponentialBackoff};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse,
};
use troupe_tools::Machine;

use crate::Failure;
use crate::config::Remote;
use crate::failure::cause;

const MOST_REDIRECTS: usize = 5;
/// A server that answers in plain JSON holds one for each call, and sessions share them.
const REQUESTS_AT_ONCE: usize = 256;
/// Attempts to take up a stream that was cut. Its call fails after the last.
const RESUMPTIONS: usize = 4;

impl Remote {
    /// Whether the user has seen to its authorization.
    pub(crate) fn has_own_token(&self) -> bool {
        self.headers.iter().any(|(name, _)| name == AUTHORIZATION)
    }

    pub(crate) fn settings(&self) -> StreamableHttpClientTransportConfig {
        let mut settings = StreamableHttpClientTransportConfig::with_uri(self.url.as_str())
            .custom_headers(self.headers.iter().cloned().collect())
            .max_concurrent_requests(REQUESTS_AT_ONCE);
        let mut retries = ExponentialBackoff::default();
        (retries.max_times, retries.base_duration) =
            (Some(RESUMPTIONS), Duration::from_millis(125));
        settings.retry_config = Arc::new(retries);
        settings
    }
}

pub(crate) fn client(machine: &Machine) -> Result<Client, Failure> {
    let builder = (machine.web)().map_err(Failure::Unreachable)?;
    let client = builder.redirect(Policy::custom(within_origin)).build();
    client.map_err(|error| Failure::Unreachable(cause(&error)))
}

/// Servers often redirect `/mcp` to `/mcp/`. Another origin must not be sent the headers.
fn within_origin(attempt: Attempt<'_>) -> reqwest::redirect::Action {
    let keeps_body =
        matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    let earlier = attempt.previous();
    let stays = earlier.iter().all(|it| it.origin() == attempt.url().origin());
    match keeps_body && stays && earlier.len() <= MOST_REDIRECTS {
        true => attempt.follow(),
        false => attempt.stop(),
    }
}

/// A server that turns a request away, as many do with a 400 once they have been restarted, sends an
/// error without the request's id. rmcp would drop that, and leave the call waiting.
#[derive(Clone)]
pub(crate) struct Correlating(pub(crate) Client);

type Headers = HashMap<HeaderName, HeaderValue>;
type Sent<T> = Result<T, StreamableHttpError<reqwest::Error>>;

impl StreamableHttpClient for Correlating {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        url: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Sent<StreamableHttpPostResponse> {
        let id =
            if let JsonRpcMessage::Request(it) = &message { Some(it.id.clone()) } else { None };
        let mut response = self.0.post_message(url, message, session, token, headers).await?;
        if let StreamableHttpPostResponse::Json(JsonRpcMessage::Error(it), _) = &mut response
            && id.is_some()
            && it.id != id
        {
            if it.error.code != ErrorCode::INTERNAL_ERROR {
                // rmcp does not pass on which status it was.
                let refusal = format!("HTTP 4xx: {}", it.error.message);
                return Err(StreamableHttpError::UnexpectedServerResponse(refusal.into()));
            }
            it.id = id;
        }
        Ok(response)
    }

    async fn delete_session(
        &self,
        url: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Sent<()> {
        self.0.delete_session(url, session, token, headers).await
    }

    async fn get_stream(
        &self,
        url: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Sent<BoxedSseResponse> {
        self.0.get_stream(url, session, last_event, token, headers).await
    }
}
