//! A model behind an HTTP API.

mod explain;
pub(crate) mod probe;
mod renewal;
mod web_search;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, Request, Response, Url};
use troupe_core::model::{Api, Profile};
use troupe_core::rules::OutputCapacity;
use troupe_core::{
    CacheCheck, Failure, ModelName, ModelResponse, RequestPrefix, Secrets, Transcript, Usage, text,
};
use troupe_journal::SessionFiles;

use self::explain::{explain, mask_short_key};
use crate::api::body::{self, BodyEncoder, EncodeContext};
use crate::api::optional;
use crate::api::stream::{self, FailedAttempt, root_cause};
use crate::api_error::{ApiError, ErrorKind};
use crate::aws::event_stream::FrameDecoder;
use crate::credentials::CachedCredential;
use crate::hosts::{ApiKey, Authenticator};
use crate::http::{HttpClient, read_limited_body};
use crate::{AttemptFuture, Conversation, Delta, DeltaSink, Model, api};

const MAX_ERROR_BYTES: usize = 64 * 1024;
/// How long to wait for the rest of a body once the outcome is known.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct RemoteModel {
    pub(crate) name: ModelName,
    pub(crate) api: Api,
    pub(crate) url: Url,
    /// The config key or variable that sets the URL.
    pub(crate) url_setting: String,
    /// A URL that checks the key at no cost.
    pub(crate) key_check: Option<Url>,
    pub(crate) key: Option<ApiKey>,
    /// Takes the place of `key` if the credential is fetched.
    pub(crate) authenticator: Option<Authenticator>,
    pub(crate) headers: HeaderMap,
    /// The environment variable that may hold more headers.
    pub(crate) headers_variable: Option<&'static str>,
    /// Whether its responses are AWS event streams.
    pub(crate) uses_event_stream: bool,
    /// The user's betas, for an event-stream endpoint, which takes them in the body.
    pub(crate) body_betas: Vec<String>,
    /// Whether the server has refused the API's [optional feature](optional).
    pub(crate) optional_feature_rejected: AtomicBool,
    pub(crate) profile: Profile,
    pub(crate) raw_tools: bool,
    pub(crate) late_tools: bool,
    pub(crate) http: Arc<HttpClient>,
    pub(crate) secrets: Secrets,
}

impl Model for RemoteModel {
    fn start_conversation(self: Arc<Self>, files: SessionFiles) -> Box<dyn Conversation> {
        Box::new(RemoteConversation { remote: self, files, encoder: BodyEncoder::default() })
    }

    fn output_limits(&self, setup: &RequestPrefix, profile: &Profile) -> OutputCapacity {
        body::model_output(api::dialect(self.api), setup, profile)
    }

    fn supports_late_tools(&self) -> bool {
        self.late_tools && self.profile.late_tools == Some(self.api)
    }
}

struct RemoteConversation {
    remote: Arc<RemoteModel>,
    files: SessionFiles,
    encoder: BodyEncoder,
}

impl Conversation for RemoteConversation {
    fn request(&mut self, transcript: &Transcript, on_delta: DeltaSink) -> AttemptFuture {
        let dialect = api::dialect(self.remote.api);
        let (body, check) = match self.remote.encode_context(&self.files, transcript) {
            Some(context) => self.encoder.encode(dialect, context, transcript),
            None => (Vec::new(), None),
        };
        self.attempt(body, check, transcript, on_delta)
    }

    fn renew_cache(&mut self, transcript: &Transcript) -> Option<AttemptFuture> {
        let context = self.remote.encode_context(&self.files, transcript)?;
        let body =
            self.encoder.encode_renewal(api::dialect(self.remote.api), context, transcript)?;
        Some(self.attempt(body, None, transcript, Arc::new(drop)))
    }
}

impl RemoteConversation {
    fn attempt(
        &self,
        body: Vec<u8>,
        check: Option<CacheCheck>,
        transcript: &Transcript,
        on_delta: DeltaSink,
    ) -> AttemptFuture {
        let remote = self.remote.clone();
        let declares_late = transcript.setup().is_some_and(|setup| setup.declares_found_tools());
        let beta = api::dialect(remote.api).late_tools_beta().filter(|_| declares_late);
        async move {
            let mut reply = remote.send(body, beta, &on_delta).await?;
            reply.cache = check;
            Ok(reply)
        }
        .boxed()
    }
}

impl RemoteModel {
    fn encode_context<'a>(
        &'a self,
        files: &'a SessionFiles,
        transcript: &'a Transcript,
    ) -> Option<EncodeContext<'a>> {
        EncodeContext::new(&self.profile, self.raw_tools, files, transcript)
    }

    /// Sends a request, and resends it once if the server rejects the optional feature.
    async fn send(
        &self,
        body: Vec<u8>,
        beta: Option<&'static str>,
        on_delta: &DeltaSink,
    ) -> Result<ModelResponse, Failure> {
        let body = Bytes::from(body);
        let was_rejected = self.optional_feature_rejected.load(Ordering::Relaxed);
        let send = |with_optional| {
            let body = &body;
            self.with_renewal(move |credential| {
                self.send_once(body.clone(), beta, with_optional, credential, on_delta)
            })
        };
        let mut result = send(!was_rejected).await?;
        if let Err(failed) = &mut result
            && failed.error.kind == ErrorKind::OptionalFeature
            && !was_rejected
            && optional::remove_feature(self.api, &body).is_some()
        {
            self.optional_feature_rejected.store(true, Ordering::Relaxed);
            if failed.usage == Usage::default() {
                result = send(false).await?;
            } else {
                // The attempt's cost must be journalled, so the retry is left to the supervisor.
                failed.error.kind = ErrorKind::Unusable;
            }
        }

        match result {
            Ok(reply) => {
                let cost = self.cost(reply.usage);
                Ok(reply.with_default_cost(cost))
            }
            Err(FailedAttempt { error, usage, .. }) if usage == Usage::default() => {
                Err(explain(self, error))
            }
            Err(FailedAttempt { error, usage, cost_usd }) => {
                Err(explain(self, error).with_usage(usage, cost_usd.or(self.cost(usage))))
            }
        }
    }

    /// Sends a request and reads its response. The outer error means that no server was reached.
    async fn send_once(
        &self,
        body: Bytes,
        beta: Option<&'static str>,
        with_optional: bool,
        credential: Option<Arc<CachedCredential>>,
        on_delta: &DeltaSink,
    ) -> Result<Result<ModelResponse, FailedAttempt>, Failure> {
        let credential = credential.as_deref();
        let mut betas = Vec::from_iter(beta);
        if with_optional && self.uses_event_stream {
            betas.push(optional::EAGER_INPUT_BETA);
        }
        let body = if with_optional && !self.uses_event_stream {
            body
        } else {
            optional::remove_feature(self.api, &body).map_or(body, Bytes::from)
        };
        let response = self.send_http(Method::POST, &self.url, body, &betas, credential).await?;
        on_delta(Delta::Bytes);

        let content_type =
            response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let is_document =
            content_type.is_some_and(|value| value.contains("/json") || value.contains("/html"));
        if !response.status().is_success() || is_document {
            return Ok(Err(self.read_error(response, credential).await.into()));
        }

        let mut frames = self.uses_event_stream.then(FrameDecoder::new);
        let chunks = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(std::io::Error::other)?;
            match &mut frames {
                Some(frames) => frames.push(&chunk),
                None => Ok(chunk),
            }
        });
        let mut chunks = chunks.fuse();
        let result = stream::read(self.api, &mut chunks, on_delta).await;
        if result.is_ok() {
            // The connection returns to the pool only once its body has been read to the end.
            tokio::spawn(tokio::time::timeout(DRAIN_TIMEOUT, chunks.take(16).count()));
        }
        Ok(result)
    }

    /// Sends one HTTP request.
    async fn send_http(
        &self,
        method: Method,
        url: &Url,
        mut body: Bytes,
        betas: &[&'static str],
        credential: Option<&CachedCredential>,
    ) -> Result<Response, Failure> {
        let client = self.http.client(url);
        let client =
            client.map_err(|error| explain(self, ApiError::new(ErrorKind::Denied, error)))?;
        let mut request = Request::new(method, url.clone());
        *request.headers_mut() = self.headers.clone();
        if self.uses_event_stream {
            body = self.add_betas_to_body(body, betas);
        } else {
            for beta in betas {
                request.headers_mut().append("anthropic-beta", HeaderValue::from_static(beta));
            }
        }
        if !body.is_empty() {
            let json = HeaderValue::from_static("application/json");
            request.headers_mut().entry(CONTENT_TYPE).or_insert(json);
            *request.body_mut() = Some(body.into());
        }

        if let Some((authenticator, cached)) = self.authenticator.as_ref().zip(credential) {
            let applied = authenticator.apply(&mut request, &cached.credential);
            applied.map_err(|error| explain(self, error))?;
        }
        client.execute(request).await.map_err(|error| self.connection_failure(&error))
    }

    /// Bedrock takes betas in the body, in one list with the user's own.
    fn add_betas_to_body(&self, body: Bytes, betas: &[&str]) -> Bytes {
        let mut all = Vec::from_iter(self.body_betas.iter().map(String::as_str));
        all.retain(|beta| !betas.contains(beta));
        all.extend(betas);
        match body.strip_prefix(b"{") {
            Some(fields) if fields != b"}" && !all.is_empty() => {
                let opening = format!(r#"{{"anthropic_beta":{},"#, serde_json::json!(all));
                [opening.as_bytes(), fields].concat().into()
            }
            _ => body,
        }
    }

    fn connection_failure(&self, error: &reqwest::Error) -> Failure {
        let Some(diagnosis) = self.http.diagnose(&self.url, error) else {
            let kind =
                if error.is_connect() { ErrorKind::Unreachable } else { ErrorKind::Transient };
            return explain(self, ApiError::new(kind, root_cause(error).to_string()));
        };
        let kind = if diagnosis.is_permanent { ErrorKind::Denied } else { ErrorKind::Unreachable };
        let provider = self.name.provider();
        let url = self.origin();
        let message = format!("cannot reach {provider} at {url}: {}", diagnosis.message);
        ApiError { kind, message, wait: None, status: None }.into()
    }

    fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    fn cost(&self, usage: Usage) -> Option<f64> {
        // Every request has input tokens, so zero usage means that the server did not report any.
        self.profile.prices.filter(|_| usage != Usage::default()).map(|prices| prices.cost(usage))
    }

    /// Classifies a response that is not an event stream.
    async fn read_error(
        &self,
        mut response: Response,
        credential: Option<&CachedCredential>,
    ) -> ApiError {
        if response.status().as_u16() == 407
            && let Ok(Some(proxy)) = self.http.proxies.proxy_for(&self.url)
        {
            return ApiError::new(ErrorKind::Denied, proxy.authentication_message());
        }
        let mut body = Vec::new();
        let reading = read_limited_body(&mut response, &mut body, MAX_ERROR_BYTES);
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, reading).await;
        // Secrets are masked before the text is shortened, which could leave half of one.
        let mut body = text::decode(&body).into_owned();
        self.secrets.mask(&mut body);
        for secret in credential.iter().flat_map(|cached| cached.credential.secret.texts()) {
            mask_short_key(&mut body, secret);
        }
        ApiError::from_status(response.status().as_u16(), response.headers(), &body)
    }
}
