//! Searches the web, through the model's provider or through a service that the user configured.

mod service;

use std::collections::HashSet;
use std::sync::Arc;

use reqwest::{Response, Url};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use troupe_config::{SearchService, WebSearchConfig};
use troupe_core::{Failure, Secrets, Spend, Usage, text};

use self::service::{ServiceClient, ServiceKind};
use crate::api::stream::root_cause;
use crate::api_error::{ApiError, ErrorKind};
use crate::env::Env;
use crate::http::{HttpClient, read_limited_body};
use crate::models::remote::RemoteModel;

const MAX_RESULTS: usize = 10;
const MAX_URL_BYTES: usize = 2000;
const TITLE_CHARS: usize = 200;
const SNIPPET_CHARS: usize = 600;
const MAX_RESPONSE_BYTES: usize = 8 << 20;
/// The providers whose search is used without any config.
const PROVIDERS_WITH_SEARCH: [&str; 2] = ["anthropic", "openai"];
const NOT_CONFIGURED: &str = "this model's provider has no search. The user can set \
    `web_search.service` to `brave`, `tavily` or `searxng`";

/// Sends queries to wherever the config says.
pub struct WebSearcher {
    /// The error says what the user must configure.
    backend: Result<SearchBackend, String>,
}

enum SearchBackend {
    Provider(Box<RemoteModel>),
    Service(Box<ServiceClient>),
}

/// Which pages a provider may read in order to answer a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageAccess {
    /// Only those in its index, so that a URL in the query reaches no server.
    IndexOnly,
    /// Any page on the web.
    Live,
}

// The doc comments of this type would be sent to the model.
#[allow(missing_docs)]
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct SearchResult {
    pub title: String,
    pub url: String,
    pub snippet: String,
}

/// The results of one search, and what it cost.
#[derive(Debug, Default)]
pub struct SearchAnswer {
    /// The pages, best first.
    pub results: Vec<SearchResult>,
    /// The tokens that a provider's search used. A service uses none.
    pub usage: Usage,
    /// The cost of those tokens and the provider's fee, in US dollars, if known.
    pub cost_usd: Option<f64>,
}

impl Default for WebSearcher {
    fn default() -> Self {
        Self { backend: Err(NOT_CONFIGURED.into()) }
    }
}

impl WebSearcher {
    /// `model` builds the session's model, if that is behind an HTTP API. It is called only if the
    /// search goes to `provider`, which is that model's.
    pub(crate) fn new(
        config: &WebSearchConfig,
        provider: &str,
        model: impl FnOnce() -> Option<RemoteModel>,
        env: &Env,
        http: &Arc<HttpClient>,
        secrets: Secrets,
    ) -> Self {
        let kind = match config.service {
            Some(SearchService::Brave) => ServiceKind::Brave,
            Some(SearchService::Searxng) => ServiceKind::Searxng,
            Some(SearchService::Tavily) => ServiceKind::Tavily,
            Some(SearchService::Provider) => return Self::through_provider(model()),
            // The user meant to send queries elsewhere, so they must not go to the provider.
            None if config.base_url.is_some() || config.api_key_env.is_some() => {
                return Self { backend: Err("`web_search.service` is not set".into()) };
            }
            None if PROVIDERS_WITH_SEARCH.contains(&provider) => {
                return Self::through_provider(model());
            }
            None => return Self::default(),
        };
        let client = ServiceClient::new(kind, config, env, http.clone(), secrets);
        Self { backend: client.map(|client| SearchBackend::Service(client.into())) }
    }

    fn through_provider(model: Option<RemoteModel>) -> Self {
        match model.filter(RemoteModel::can_search) {
            Some(model) => Self { backend: Ok(SearchBackend::Provider(model.into())) },
            None => Self::default(),
        }
    }

    /// The URL that queries go to, or else what the user must configure.
    pub fn destination(&self) -> Result<&Url, &str> {
        match &self.backend {
            Ok(SearchBackend::Provider(model)) => Ok(&model.url),
            Ok(SearchBackend::Service(client)) => Ok(&client.url),
            Err(problem) => Err(problem),
        }
    }

    /// A high estimate of what one attempt spends, if it goes to the model's provider.
    pub fn estimate(&self) -> Option<Spend> {
        match &self.backend {
            Ok(SearchBackend::Provider(model)) => Some(model.estimate_search()),
            _ => None,
        }
    }

    /// Makes one attempt at a search. The caller decides about deadlines and retries.
    pub async fn search(&self, query: &str, access: PageAccess) -> Result<SearchAnswer, Failure> {
        let answer = match &self.backend {
            Ok(SearchBackend::Provider(model)) => model.search(query, access).await?,
            Ok(SearchBackend::Service(client)) => {
                SearchAnswer { results: client.search(query).await?, ..SearchAnswer::default() }
            }
            Err(problem) => return Err(ApiError::new(ErrorKind::Denied, problem).into()),
        };
        Ok(SearchAnswer { results: tidy(answer.results), ..answer })
    }
}

impl SearchResult {
    /// Reads an object that has a `url`, perhaps a `title`, and its text in `snippet_field`.
    pub(crate) fn from_json(object: &Value, snippet_field: &str) -> Self {
        let field = |name: &str| object[name].as_str().unwrap_or_default().to_owned();
        Self { title: field("title"), url: field("url"), snippet: field(snippet_field) }
    }
}

/// Keeps the first few distinct web pages, each with a short title and snippet on one line.
fn tidy(results: Vec<SearchResult>) -> Vec<SearchResult> {
    let one_line = |text: &str, chars| {
        let words = text.split(|letter: char| letter.is_whitespace() || letter.is_control());
        text::first_line(&Vec::from_iter(words.filter(|word| !word.is_empty())).join(" "), chars)
    };
    let mut seen = HashSet::new();
    let pages = results.into_iter().filter_map(|result| {
        let url = Url::parse(&result.url).ok()?;
        let is_usable =
            matches!(url.scheme(), "http" | "https") && url.as_str().len() <= MAX_URL_BYTES;
        (is_usable && seen.insert(url.clone())).then(|| SearchResult {
            title: one_line(&result.title, TITLE_CHARS),
            url: url.into(),
            snippet: one_line(&result.snippet, SNIPPET_CHARS),
        })
    });
    pages.take(MAX_RESULTS).collect()
}

/// Reads a response's whole body, unless it is too large.
pub(crate) async fn read_body(response: &mut Response) -> Result<Vec<u8>, ApiError> {
    let broken = |error: reqwest::Error| ApiError::broken_stream(root_cause(&error));
    let mut body = Vec::new();
    read_limited_body(response, &mut body, MAX_RESPONSE_BYTES).await.map_err(broken)?;
    if body.len() > MAX_RESPONSE_BYTES {
        let problem = format!("the response is over {} MiB", MAX_RESPONSE_BYTES >> 20);
        return Err(ApiError::new(ErrorKind::WrongServer, problem));
    }
    Ok(body)
}
