//! A server that is reached by streamable HTTP.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, ErrorCode, JsonRpcMessage};
use rmcp::transport::common::client_side_sse::{BoxedSseResponse, ExponentialBackoff};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse,
};
use troupe_tools::HostEnv;

use crate::McpError;
use crate::config::HttpConfig;
use crate::error::root_cause;

const MAX_REDIRECTS: usize = 5;
/// A server that answers in plain JSON keeps a request open for each call, and sessions share the
/// limit.
const MAX_CONCURRENT_REQUESTS: usize = 256;
/// Attempts to resume an interrupted stream. Its call fails after the last attempt.
const MAX_RESUME_ATTEMPTS: usize = 4;

pub(crate) fn transport_config(remote: &HttpConfig) -> StreamableHttpClientTransportConfig {
    let mut backoff = ExponentialBackoff::default();
    backoff.max_times = Some(MAX_RESUME_ATTEMPTS);
    backoff.base_duration = Duration::from_millis(125);

    let mut config = StreamableHttpClientTransportConfig::with_uri(remote.url.as_str())
        .custom_headers(remote.headers.iter().cloned().collect())
        .max_concurrent_requests(MAX_CONCURRENT_REQUESTS);
    config.retry_config = Arc::new(backoff);
    config
}

pub(crate) fn build_client(host_env: &HostEnv) -> Result<Client, McpError> {
    let builder = (host_env.http_client_builder)().map_err(McpError::Unreachable)?;
    let client = builder.redirect(Policy::custom(follow_same_origin)).build();
    client.map_err(|error| McpError::Unreachable(root_cause(&error)))
}

/// Servers often redirect `/mcp` to `/mcp/`. Another origin must not be sent the headers.
fn follow_same_origin(attempt: Attempt<'_>) -> reqwest::redirect::Action {
    let keeps_body =
        matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    let earlier = attempt.previous();
    let is_same_origin = earlier.iter().all(|url| url.origin() == attempt.url().origin());
    if keeps_body && is_same_origin && earlier.len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

/// An HTTP client that matches errors to their requests. Many servers reject a request after a
/// restart with a 400 and an error that lacks the request's id. rmcp would drop that error, and
/// leave the call waiting.
#[derive(Clone)]
pub(crate) struct CorrelatingClient(pub(crate) Client);

type Headers = HashMap<HeaderName, HeaderValue>;
type HttpResult<T> = Result<T, StreamableHttpError<reqwest::Error>>;

impl StreamableHttpClient for CorrelatingClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        url: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> HttpResult<StreamableHttpPostResponse> {
        let id = if let JsonRpcMessage::Request(request) = &message {
            Some(request.id.clone())
        } else {
            None
        };
        let mut response = self.0.post_message(url, message, session, token, headers).await?;
        if let StreamableHttpPostResponse::Json(JsonRpcMessage::Error(reply), _) = &mut response
            && id.is_some()
            && reply.id != id
        {
            if reply.error.code != ErrorCode::INTERNAL_ERROR {
                // rmcp does not pass on which status it was.
                let rejection = format!("HTTP 4xx: {}", reply.error.message);
                return Err(StreamableHttpError::UnexpectedServerResponse(rejection.into()));
            }
            reply.id = id;
        }
        Ok(response)
    }

    async fn delete_session(
        &self,
        url: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> HttpResult<()> {
        self.0.delete_session(url, session, token, headers).await
    }

    async fn get_stream(
        &self,
        url: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> HttpResult<BoxedSseResponse> {
        self.0.get_stream(url, session, last_event, token, headers).await
    }
}
