//! A model behind an HTTP API.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use futures_util::{FutureExt, StreamExt};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Method, Request, Response, Url};
use troupe_core::config::{Api, Profile};
use troupe_core::journal::SessionFiles;
use troupe_core::{CacheCheck, Failure, ModelName, Reply, Secrets, Transcript, Usage, text};

use crate::aws::Signer;
use crate::aws::event_stream::Unframer;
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
    /// Where the key can be tried for free.
    pub(crate) key_check: Option<Url>,
    pub(crate) key: Option<Key>,
    /// Takes the place of a key on AWS.
    pub(crate) signer: Option<Signer>,
    pub(crate) headers: HeaderMap,
    /// Whether its responses are AWS event streams.
    pub(crate) is_framed: bool,
    pub(crate) profile: Profile,
    pub(crate) raw_tools: bool,
    pub(crate) late_tools: bool,
    pub(crate) http: Arc<Http>,
    pub(crate) secrets: Secrets,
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
        let (response, signed) = self.exchange(Method::POST, &self.url, body, beta).await?;
        live(Delta::Bytes);

        let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let is_document = kind.is_some_and(|kind| kind.contains("/json") || kind.contains("/html"));
        if !response.status().is_success() || is_document {
            let (mut problem, wait) = self.refusal(response).await;
            if let (Cause::BadKey, Some((signer, refused))) =
                (problem.cause, self.signer.as_ref().zip(signed))
                && signer.chain.replace(&refused).await
            {
                problem.cause = Cause::Passing;
            }
            return Err(self.explain(problem).retrying_after(wait));
        }
        let mut unframer = self.is_framed.then(Unframer::new);
        let chunks = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(std::io::Error::other)?;
            unframer.as_mut().map_or(Ok(chunk.clone()), |unframer| unframer.push(&chunk))
        });
        let mut chunks = chunks.fuse();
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

    /// Sends one request. With its response come the AWS credentials that signed it, if any did.
    pub(crate) async fn exchange(
        &self,
        method: Method,
        url: &Url,
        mut body: Vec<u8>,
        beta: Option<&'static str>,
    ) -> Result<(Response, Option<Credentials>), Failure> {
        let client = self.http.client(url);
        let client = client.map_err(|error| self.explain(Problem::new(Cause::Rejected, error)))?;
        let mut request = Request::new(method, url.clone());
        *request.headers_mut() = self.headers.clone();
        match beta {
            // Bedrock takes betas in the body, where the user may have listed them already.
            Some(beta) if self.is_framed && !self.profile.body.contains_key("anthropic_beta") => {
                body.splice(1..1, format!(r#""anthropic_beta":["{beta}"],"#).into_bytes());
            }
            Some(beta) if !self.is_framed => {
                request.headers_mut().append("anthropic-beta", HeaderValue::from_static(beta));
            }
            _ => {}
        }
        if !body.is_empty() {
            let json = HeaderValue::from_static("application/json");
            request.headers_mut().entry(CONTENT_TYPE).or_insert(json);
            *request.body_mut() = Some(body.into());
        }
        let signed = match &self.signer {
            Some(signer) => Some(signer.sign(&mut request).await.map_err(|it| self.explain(it))?),
            None => None,
        };
        let response = client.execute(request).await.map_err(|error| self.unsent(&error))?;
        Ok((response, signed))
    }

    fn unsent(&self, error: &reqwest::Error) -> Failure {
        let Some(obstacle) = self.http.obstacle(&self.url, error) else {
            let cause = if error.is_connect() { Cause::Unreachable } else { Cause::Passing };
            return self.explain(Problem::new(cause, root_cause(error).to_string()));
        };
        let cause = if obstacle.is_lasting { Cause::Rejected } else { Cause::Unreachable };
        let (provider, place) = (self.name.provider(), self.origin());
        let message = format!("cannot reach {provider} at {place}: {}", obstacle.message);
        Problem { cause, message }.into()
    }

    pub(crate) fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    fn cost(&self, usage: Usage) -> Option<f64> {
        // No request is free of input, so none reported means that the server does not say.
        self.profile.prices.filter(|_| usage != Usage::default()).map(|prices| prices.cost(usage))
    }

    /// What is wrong, and how long the server asks us to wait.
    pub(crate) async fn refusal(&self, mut response: Response) -> (Problem, Option<Duration>) {
        if let (407, Ok(Some(proxy))) =
            (response.status().as_u16(), self.http.proxies.route(&self.url))
        {
            return (Problem::new(Cause::Rejected, proxy.wants_login()), None);
        }
        let mut body = Vec::new();
        let _ = tokio::time::timeout(LINGER, async {
            while let (Ok(Some(chunk)), ..MAX_ERROR_BYTES) = (response.chunk().await, body.len()) {
                body.extend(chunk);
            }
        })
        .await;
        // Before it is cut short, which could leave half a secret.
        let mut body = text::decode(&body).into_owned();
        self.secrets.mask(&mut body);
        let mut problem = Problem::from_status(response.status().as_u16(), &body);
        let advice = response.headers().get("x-should-retry").map(|value| value.as_bytes());
        match (advice, problem.cause) {
            (Some(b"true"), Cause::Rejected) => problem.cause = Cause::Passing,
            (Some(b"false"), Cause::Passing | Cause::Throttled) => problem.cause = Cause::Rejected,
            _ => {}
        }
        (problem, retry_after(response.headers()))
    }

    /// Adds who failed, and what the user can do about it.
    pub(crate) fn explain(&self, Problem { cause, message }: Problem) -> Failure {
        let (provider, setting) = (self.name.provider(), &self.url_setting);
        let place = format!("{}{}", self.origin(), self.url.path());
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
            (Cause::BadKey, None) if self.signer.is_some() => format!(
                "{provider} rejected your AWS credentials: {said}. Renew them, and see whose they \
                 are with `aws sts get-caller-identity`"
            ),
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
