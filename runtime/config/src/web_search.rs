//! Where `WebSearch` sends its queries.

use serde::Deserialize;

/// The `[web_search]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct WebSearchConfig {
    /// Who searches. Defaults to the model's provider, if that is known to have a search.
    pub service: Option<SearchService>,
    /// The URL that the service's path is added to.
    pub base_url: Option<String>,
    /// The environment variable that holds the service's key.
    pub api_key_env: Option<String>,
}

/// A service that searches the web.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SearchService {
    /// The search of the model's provider, whichever provider that is.
    Provider,
    /// The Brave Search API.
    Brave,
    /// A SearXNG server.
    Searxng,
    /// Tavily's search API.
    Tavily,
}

impl WebSearchConfig {
    /// The environment variable that holds the service's key, if it takes one.
    pub fn key_variable(&self) -> Option<&str> {
        let default = match self.service {
            Some(SearchService::Brave) => Some("BRAVE_API_KEY"),
            Some(SearchService::Tavily) => Some("TAVILY_API_KEY"),
            _ => None,
        };
        self.api_key_env.as_deref().or(default)
    }
}
