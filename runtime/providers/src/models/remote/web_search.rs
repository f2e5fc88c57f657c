//! Has a model's provider search the web, in a request of its own.

use bytes::Bytes;
use reqwest::Method;
use serde_json::Value;
use troupe_core::model::Api;
use troupe_core::{Failure, Spend, Usage};

use super::RemoteModel;
use crate::api::web_search::{MAX_OUTPUT_TOKENS, SearchResponse, decode, encode};
use crate::web_search::{PageAccess, SearchAnswer, read_body};

/// What Anthropic and OpenAI both charge for one search, besides its tokens.
const SEARCH_FEE_USD: f64 = 0.01;
/// A high estimate of the pages that one search adds to the input. No request can limit them.
const ESTIMATED_INPUT_TOKENS: u64 = 20_000;

impl RemoteModel {
    /// Whether the model's API has a tool for searching the web.
    pub(crate) fn can_search(&self) -> bool {
        matches!(self.api, Api::Messages | Api::Responses) && !self.uses_event_stream
    }

    /// A high estimate of what one search spends.
    pub(crate) fn estimate_search(&self) -> Spend {
        let usage = Usage {
            input_tokens: ESTIMATED_INPUT_TOKENS,
            output_tokens: MAX_OUTPUT_TOKENS,
            ..Usage::default()
        };
        Spend::new(0, usage, self.cost(usage).map(|for_tokens| for_tokens + SEARCH_FEE_USD))
    }

    pub(crate) async fn search(
        &self,
        query: &str,
        access: PageAccess,
    ) -> Result<SearchAnswer, Failure> {
        let body = Value::from(encode(self.api, self.name.model(), &self.profile, query, access));
        let body = &Bytes::from(body.to_string());
        let sent = self.with_renewal(|credential| async move {
            let credential = credential.as_deref();
            let response =
                self.send_http(Method::POST, &self.url, body.clone(), &[], credential).await?;
            if response.status().is_success() {
                return Ok(Ok(response));
            }
            Ok(Err(self.read_error(response, credential).await.into()))
        });
        let mut response = sent.await?.map_err(|failed| Failure::from(failed.error))?;

        // The provider has accepted the search, and bills it even if its answer is lost.
        let body = read_body(&mut response).await.map_err(|error| {
            let estimate = self.estimate_search();
            Failure::from(error).with_usage(estimate.usage, estimate.cost_usd)
        })?;
        let body = serde_json::from_slice(&body).unwrap_or_default();
        let SearchResponse { results, usage, billed_searches, cost_usd } = decode(self.api, &body);
        let fees = SEARCH_FEE_USD * billed_searches as f64;
        let cost_usd = cost_usd.or(self.cost(usage).map(|for_tokens| for_tokens + fees));
        match results {
            Ok(results) => Ok(SearchAnswer { results, usage, cost_usd }),
            Err(error) => Err(Failure::from(error).with_usage(usage, cost_usd)),
        }
    }
}
