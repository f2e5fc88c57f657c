//! A model behind an HTTP API.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use aws_credential_types::Credentials;
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, Request, Response, Url};
use troupe_core::model::{Api, Profile};
use troupe_core::rules::ModelOutput;
use troupe_core::{CacheCheck, Failure, ModelName, Reply, Secrets, Transcript, Usage, text};
use troupe_journal::SessionFiles;

use crate::aws::Signer;
use crate::aws::event_stream::Unframer;
use crate::body::Body;
use crate::http::Http;
use crate::problem::{Cause, Problem};
use crate::stream::{
    FailedAttempt, root_cause, {self},
};
use crate::{Attempt, Conversation, Delta, Live, Model, api, optional};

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
    /// The variable that may hold more of them.
    pub(crate) headers_variable: Option<&'static str>,
    /// Whether its responses are AWS event streams.
    pub(crate) is_framed: bool,
    /// The betas that the user lists for such an endpoint, which takes them in the body.
    pub(crate) body_betas: Vec<String>,
    /// Whether the server has refused the API's [optional feature](optional).
    pub(crate) refuses_optional: AtomicBool,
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

    fn output(&self, setup: &troupe_core::Setup, profile: &Profile) -> ModelOutput {
        crate::body::model_output(api::dialect(self.api), setup, profile)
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
        let body = Bytes::from(body);
        let had_refused = self.refuses_optional.load(Ordering::Relaxed);
        let mut result = self.send_once(body.clone(), beta, !had_refused, live).await?;
        if let Err(failed) = &mut result
            && failed.problem.cause == Cause::OptionalFeature
            && !had_refused
            && optional::removed_from(self.api, &body).is_some()
        {
            self.refuses_optional.store(true, Ordering::Relaxed);
            if failed.usage == Usage::default() {
                result = self.send_once(body, beta, false, live).await?;
            } else {
                // What it cost must be journalled, so the next attempt is left to the supervisor.
                failed.problem.cause = Cause::Unusable;
            }
        }
        match result {
            Ok(reply) => {
                let cost = self.cost(reply.usage);
                Ok(reply.priced(cost))
            }
            Err(FailedAttempt { problem, usage, .. }) if usage == Usage::default() => {
                Err(self.explain(problem))
            }
            Err(FailedAttempt { problem, usage, cost_usd }) => {
                Err(self.explain(problem).spent(usage, cost_usd.or(self.cost(usage))))
            }
        }
    }

    /// The outer error is that of a request which reached no server.
    async fn send_once(
        &self,
        body: Bytes,
        beta: Option<&'static str>,
        with_optional: bool,
        live: &Live,
    ) -> Result<Result<Reply, FailedAttempt>, Failure> {
        let mut betas = Vec::from_iter(beta);
        if with_optional && self.is_framed {
            betas.push(optional::EAGER_INPUT_BETA);
        }
        let body = match with_optional && !self.is_framed {
            true => body,
            false => optional::removed_from(self.api, &body).map_or(body, Bytes::from),
        };
        let (response, signed) = self.exchange(Method::POST, &self.url, body, &betas).await?;
        live(Delta::Bytes);

        let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let is_document = kind.is_some_and(|kind| kind.contains("/json") || kind.contains("/html"));
        if !response.status().is_success() || is_document {
            let mut problem = self.refusal(response).await;
            if let (Cause::BadKey, Some((signer, refused))) =
                (problem.cause, self.signer.as_ref().zip(signed))
                && signer.chain.replace(&refused).await
            {
                problem.cause = Cause::Passing;
            }
            return Ok(Err(problem.into()));
        }
        let mut unframer = self.is_framed.then(Unframer::new);
        let chunks = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(std::io::Error::other)?;
            unframer.as_mut().map_or(Ok(chunk.clone()), |unframer| unframer.push(&chunk))
        });
        let mut chunks = chunks.fuse();
        let result = stream::read(self.api, &mut chunks, live).await;
        if result.is_ok() {
            // The connection returns to the pool only once its body has been read to the end.
            tokio::spawn(tokio::time::timeout(LINGER, chunks.take(16).count()));
        }
        Ok(result)
    }

    /// Sends one request. With its response come the AWS credentials that signed it, if any did.
    pub(crate) async fn exchange(
        &self,
        method: Method,
        url: &Url,
        mut body: Bytes,
        betas: &[&'static str],
    ) -> Result<(Response, Option<Credentials>), Failure> {
        let client = self.http.client(url);
        let client = client.map_err(|error| self.explain(Problem::new(Cause::Denied, error)))?;
        let mut request = Request::new(method, url.clone());
        *request.headers_mut() = self.headers.clone();
        if self.is_framed {
            body = self.with_betas(body, betas);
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
        let signed = match &self.signer {
            Some(signer) => Some(signer.sign(&mut request).await.map_err(|it| self.explain(it))?),
            None => None,
        };
        let response = client.execute(request).await.map_err(|error| self.unsent(&error))?;
        Ok((response, signed))
    }

    /// Bedrock takes betas in the body, in one list with the user's own.
    fn with_betas(&self, body: Bytes, betas: &[&str]) -> Bytes {
        let mut all = Vec::from_iter(self.body_betas.iter().map(String::as_str));
        all.retain(|own| !betas.contains(own));
        all.extend(betas);
        match body.strip_prefix(b"{") {
            Some(fields) if fields != b"}" && !all.is_empty() => {
                let opening = format!(r#"{{"anthropic_beta":{},"#, serde_json::json!(all));
                [opening.as_bytes(), fields].concat().into()
            }
            _ => body,
        }
    }

    fn unsent(&self, error: &reqwest::Error) -> Failure {
        let Some(obstacle) = self.http.obstacle(&self.url, error) else {
            let cause = if error.is_connect() { Cause::Unreachable } else { Cause::Passing };
            return self.explain(Problem::new(cause, root_cause(error).to_string()));
        };
        let cause = if obstacle.is_lasting { Cause::Denied } else { Cause::Unreachable };
        let (provider, place) = (self.name.provider(), self.origin());
        let message = format!("cannot reach {provider} at {place}: {}", obstacle.message);
        Problem { cause, message, wait: None }.into()
    }

    pub(crate) fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    fn cost(&self, usage: Usage) -> Option<f64> {
        // No request is free of input, so none reported means that the server does not say.
        self.profile.prices.filter(|_| usage != Usage::default()).map(|prices| prices.cost(usage))
    }

    /// What is wrong, by a response that is no stream.
    pub(crate) async fn refusal(&self, mut response: Response) -> Problem {
        if let (407, Ok(Some(proxy))) =
            (response.status().as_u16(), self.http.proxies.route(&self.url))
        {
            return Problem::new(Cause::Denied, proxy.wants_login());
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
        Problem::from_status(response.status().as_u16(), response.headers(), &body)
    }
}
