//! A model behind an HTTP API.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::{FutureExt, StreamExt};
use reqwest::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use reqwest::{Response, Url};
use troupe_core::config::{Api, Profile};
use troupe_core::journal::SessionFiles;
use troupe_core::{CacheCheck, Failure, ModelName, Reply, Transcript, Usage, text};

use crate::body::Body;
use crate::http::Http;
use crate::problem::{Cause, Problem};
use crate::stream::{self, root_cause};
use crate::{Attempt, Conversation, Delta, Live, Model, api};

const MAX_ERROR_BYTES: usize = 64 * 1024;
/// How long to wait for the end of a body that has nothing more to tell us.
const LINGER: Duration = Duration::from_secs(2);

pub(crate) struct Remote {
    pub(crate) name: ModelName,
    pub(crate) api: Api,
    pub(crate) url: Url,
    /// The config key or variable that sets the URL.
    pub(crate) url_setting: String,
    pub(crate) key: Option<Key>,
    pub(crate) headers: HeaderMap,
    pub(crate) profile: Profile,
    pub(crate) raw_tools: bool,
    pub(crate) late_tools: bool,
    pub(crate) http: Arc<Http>,
}

pub(crate) struct Key {
    pub(crate) variable: String,
    pub(crate) value: String,
}

impl Model for Remote {
    fn converse(self: Arc<Self>, files: SessionFiles) -> Box<dyn Conversation> {
        Box::new(RemoteConversation { remote: self, files, body: Body::default() })
    }

    fn takes_late_tools(&self) -> bool {
        self.late_tools && self.profile.late_tools == Some(self.api)
    }
}

struct RemoteConversation {
    remote: Arc<Remote>,
    files: SessionFiles,
    body: Body,
}

impl Conversation for RemoteConversation {
    fn request(&mut self, transcript: &Transcript, live: Live) -> Attempt {
        let (body, check) = self.body.encode(&self.remote, &self.files, transcript);
        self.attempt(body, check, transcript, live)
    }

    fn renew(&mut self, transcript: &Transcript) -> Option<Attempt> {
        let body = self.body.again(&self.remote, &self.files, transcript)?;
        Some(self.attempt(body, None, transcript, Arc::new(drop)))
    }
}

impl RemoteConversation {
    fn attempt(
        &self,
        body: Vec<u8>,
        check: Option<CacheCheck>,
        transcript: &Transcript,
        live: Live,
    ) -> Attempt {
        let remote = self.remote.clone();
        let declares_late = transcript.setup().is_some_and(|it| it.declares_late());
        let beta = api::dialect(remote.api).late_tools_beta().filter(|_| declares_late);
        async move {
            let mut reply = remote.send(body, beta, &live).await?;
            reply.cache = check;
            Ok(reply)
        }
        .boxed()
    }
}

impl Remote {
    async fn send(
        &self,
        body: Vec<u8>,
        beta: Option<&'static str>,
        live: &Live,
    ) -> Result<Reply, Failure> {
        let client = self.http.client(&self.url);
        let client = client.map_err(|error| self.explain(Problem::new(Cause::Rejected, error)))?;
        let request = client.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        let mut request = request.headers(self.headers.clone());
        if let Some(beta) = beta {
            request = request.header("anthropic-beta", beta);
        }
        let response = request.body(body).send().await;
        let response = response.map_err(|error| self.explain(transport_problem(&error)))?;
        live(Delta::Bytes);

        let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let is_document = kind.is_some_and(|kind| kind.contains("/json") || kind.contains("/html"));
        if !response.status().is_success() || is_document {
            return Err(self.refusal(response).await);
        }
        let mut chunks = response.bytes_stream().fuse();
        match stream::read(self.api, &mut chunks, live).await {
            Ok(reply) => {
                // The connection returns to the pool only once its body has been read to the end.
                tokio::spawn(tokio::time::timeout(LINGER, chunks.take(16).count()));
                let cost = self.cost(reply.usage);
                Ok(reply.priced(cost))
            }
            Err((problem, usage)) if usage == Usage::default() => Err(self.explain(problem)),
            Err((problem, usage)) => Err(self.explain(problem).spent(usage, self.cost(usage))),
        }
    }

    fn cost(&self, usage: Usage) -> Option<f64> {
        // No request is free of input, so none reported means that the server does not say.
        self.profile.prices.filter(|_| usage != Usage::default()).map(|prices| prices.cost(usage))
    }

    async fn refusal(&self, mut response: Response) -> Failure {
        let mut body = Vec::new();
        let _ = tokio::time::timeout(LINGER, async {
            while let (Ok(Some(chunk)), ..MAX_ERROR_BYTES) = (response.chunk().await, body.len()) {
                body.extend(chunk);
            }
        })
        .await;
        let mut problem = Problem::from_status(response.status().as_u16(), &text::decode(&body));
        let advice = response.headers().get("x-should-retry").map(|value| value.as_bytes());
        match (advice, problem.cause) {
            (Some(b"true"), Cause::Rejected) => problem.cause = Cause::Passing,
            (Some(b"false"), Cause::Passing | Cause::Throttled) => problem.cause = Cause::Rejected,
            _ => {}
        }
        self.explain(problem).retrying_after(retry_after(response.headers()))
    }

    /// Adds who failed, and what the user can do about it.
    fn explain(&self, Problem { cause, message }: Problem) -> Failure {
        let (provider, setting) = (self.name.provider(), &self.url_setting);
        let place = format!("{}{}", self.url.origin().ascii_serialization(), self.url.path());
        let said = message.trim_end_matches('.');
        let mut message = match (cause, &self.key) {
            (Cause::Unreachable, _) => format!(
                "cannot reach {provider} at {place}: {said}. Check that it is running, your \
                 network, and {setting}"
            ),
            (Cause::WrongServer, _) => {
                format!("cannot use {place} as a model server: {said}. Check {setting}")
            }
            (Cause::BadKey, Some(key)) => {
                format!("{provider} rejected the API key: {said}. Check {}", key.variable)
            }
            (Cause::BadKey, None) => format!(
                "{provider} wants an API key: {said}. Name its variable in \
                 providers.{provider}.api_key_env"
            ),
            (Cause::NotFound, _) => format!(
                "{provider} does not know the model `{}` at {place}: {said}. Check the name given \
                 to -m, and {setting}",
                self.name.model()
            ),
            (Cause::Quota, _) => {
                format!(
                    "the {provider} account is out of quota: {said}. Add credit or raise its limit"
                )
            }
            (Cause::Overflow, _) => format!("the request does not fit the model's window: {said}"),
            (Cause::Passing | Cause::Throttled | Cause::StaleReasoning | Cause::Rejected, _) => {
                format!("{provider}: {said}")
            }
        };
        // Some servers quote the key back. One too short to be a secret could match anything.
        if let Some(key) = self.key.as_ref().filter(|key| key.value.len() >= 8) {
            message = message.replace(&key.value, "[key]");
        }
        Problem { cause, message }.into()
    }
}

fn transport_problem(error: &reqwest::Error) -> Problem {
    let root = root_cause(error).to_string();
    let cause = match error.is_connect() {
        true if root.contains("certificate") => Cause::WrongServer,
        true => Cause::Unreachable,
        false => Cause::Passing,
    };
    Problem::new(cause, root)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let seconds =
        |text: &str, unit: f64| Duration::try_from_secs_f64(text.parse::<f64>().ok()? * unit).ok();
    header("retry-after-ms").and_then(|text| seconds(text, 1e-3)).or_else(|| {
        let text = header(RETRY_AFTER.as_str())?;
        let date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
        seconds(text, 1.0).or_else(date)
    })
}
