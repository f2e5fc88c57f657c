//! The APIs of Brave Search, SearXNG and Tavily.

use std::sync::Arc;

use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, RequestBuilder, StatusCode, Url};
use serde_json::{Value, json};
use troupe_config::WebSearchConfig;
use troupe_core::{Secrets, text};

use super::{MAX_RESULTS, SearchResult, read_body};
use crate::api::stream::root_cause;
use crate::api_error::{ApiError, ErrorKind};
use crate::env::Env;
use crate::http::HttpClient;

const JSON: &str = "application/json";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ServiceKind {
    Brave,
    Searxng,
    Tavily,
}

pub(super) struct ServiceClient {
    kind: ServiceKind,
    pub(super) url: Url,
    key: Option<String>,
    http: Arc<HttpClient>,
    secrets: Secrets,
}

impl ServiceClient {
    /// The error says what the user must configure.
    pub(super) fn new(
        kind: ServiceKind,
        config: &WebSearchConfig,
        env: &Env,
        http: Arc<HttpClient>,
        secrets: Secrets,
    ) -> Result<Self, String> {
        let (default_base, path) = match kind {
            ServiceKind::Brave => (Some("https://api.search.brave.com"), "res/v1/web/search"),
            ServiceKind::Searxng => (None, "search"),
            ServiceKind::Tavily => (Some("https://api.tavily.com"), "search"),
        };
        let base = config.base_url.as_deref().or(default_base).unwrap_or_default();
        let url = Url::parse(&format!("{}/{path}", base.trim().trim_end_matches('/'))).ok();
        let url = url
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or("`web_search.base_url` must be the service's http:// or https:// URL")?;

        let read_key = |variable| {
            let key = env.var(variable).map(str::to_owned);
            key.ok_or_else(|| format!("{variable} must hold the search service's key"))
        };
        let key = config.key_variable().map(read_key).transpose()?;
        Ok(Self { kind, url, key, http, secrets })
    }

    pub(super) async fn search(&self, query: &str) -> Result<Vec<SearchResult>, ApiError> {
        let client = self.http.client(&self.url);
        let client = client.map_err(|error| ApiError::new(ErrorKind::Denied, error))?;
        let sent = self.request(client, query).header(ACCEPT, JSON).send().await;
        let mut response = sent.map_err(|error| match self.http.diagnose(&self.url, &error) {
            Some(diagnosis) => ApiError::new(ErrorKind::Denied, diagnosis.message),
            None => ApiError::new(ErrorKind::Unreachable, root_cause(&error).to_string()),
        })?;

        let body = read_body(&mut response).await?;
        let status = response.status();
        if status == StatusCode::FORBIDDEN && self.kind == ServiceKind::Searxng {
            let advice = "HTTP 403. Its settings.yml must list `json` under `search.formats`";
            return Err(ApiError::new(ErrorKind::Denied, advice));
        }
        if !status.is_success() {
            // Secrets are masked before the text is shortened, which could leave half of one.
            let mut body = text::decode(&body).into_owned();
            self.secrets.mask(&mut body);
            return Err(ApiError::from_status(status.as_u16(), response.headers(), &body));
        }
        self.parse(&serde_json::from_slice(&body).unwrap_or_default())
    }

    fn request(&self, client: &Client, query: &str) -> RequestBuilder {
        let get = |parameters: &[(&str, &str)]| {
            let mut url = self.url.clone();
            url.query_pairs_mut().append_pair("q", query).extend_pairs(parameters);
            client.get(url)
        };
        let request = match self.kind {
            ServiceKind::Brave => {
                get(&[("count", &MAX_RESULTS.to_string()), ("text_decorations", "false")])
            }
            ServiceKind::Searxng => get(&[("format", "json")]),
            ServiceKind::Tavily => {
                let body = json!({"query": query, "max_results": MAX_RESULTS});
                client.post(self.url.clone()).header(CONTENT_TYPE, JSON).body(body.to_string())
            }
        };
        match (&self.key, self.kind) {
            (Some(key), ServiceKind::Brave) => request.header("x-subscription-token", key),
            (Some(key), _) => request.bearer_auth(key),
            (None, _) => request,
        }
    }

    fn parse(&self, body: &Value) -> Result<Vec<SearchResult>, ApiError> {
        let (results, snippet_field) = match self.kind {
            // Brave leaves out `web` when it has found no page.
            ServiceKind::Brave if body["type"] == "search" && body["web"].is_null() => {
                return Ok(Vec::new());
            }
            ServiceKind::Brave => (&body["web"]["results"], "description"),
            ServiceKind::Searxng | ServiceKind::Tavily => (&body["results"], "content"),
        };
        let Some(results) = results.as_array() else {
            let problem = "the answer has no list of results; check `web_search.base_url`";
            return Err(ApiError::new(ErrorKind::WrongServer, problem));
        };
        // SearXNG answers with success even when the engines behind it have turned it away.
        if results.is_empty() && !body["unresponsive_engines"][0].is_null() {
            let problem = format!("these engines did not answer: {}", body["unresponsive_engines"]);
            return Err(ApiError::new(ErrorKind::Denied, problem));
        }
        Ok(results.iter().map(|result| SearchResult::from_json(result, snippet_field)).collect())
    }
}
