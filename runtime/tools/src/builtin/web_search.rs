use std::time::Duration;

use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;
use troupe_core::{Autonomy, Event, Failure, FailureKind, PermissionDecision, Usage, text};
use troupe_permissions::PermissionRequest;
use troupe_process::deadline::timeout;
use troupe_process::resources::WorkKind;
use troupe_providers::{PageAccess, SearchAnswer, SearchResult};

use crate::error::ToolError;
use crate::toolbox::{Access, Context, Tool, ToolOutput, permission};
use crate::web::expected_urls::ExpectedUrls;

/// The limit of Brave and Tavily. It also bounds what one query can carry out.
const MAX_QUERY_CHARS: usize = 400;
/// The timeout for each attempt. A provider's model reads the pages before it answers.
const TIMEOUT: Duration = Duration::from_secs(120);
/// The pauses before further attempts, unless the server asks for others.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(30);

pub(super) struct WebSearch;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    query: String,
}

impl Tool for WebSearch {
    type Input = Input;
    type Value = Vec<SearchResult>;
    const NAME: &'static str = "WebSearch";
    const DESCRIPTION: &'static str = include_str!("web_search.md");
    const ACCESS: Access = Access::Reads;
    const ON_DEMAND: bool = true;
    const CHECKS_OWN_PERMISSIONS: bool = true;

    async fn run(
        &self,
        input: Input,
        context: Context,
    ) -> Result<ToolOutput<Self::Value>, ToolError> {
        let query = input.query.trim().to_owned();
        if !(1..=MAX_QUERY_CHARS).contains(&query.chars().count()) {
            let problem = format!("`query` must have 1 to {MAX_QUERY_CHARS} characters");
            return Err(ToolError::Input(problem));
        }

        let (host, access) = authorize(&context).await?;
        let searching = Box::pin(search(&query, &host, access, &context));
        let searched = context.cancel.run_until_cancelled(searching).await;
        let results = searched.ok_or(ToolError::Cancelled)??;

        let links = Vec::from_iter(results.iter().filter_map(|page| Url::parse(&page.url).ok()));
        let store_links = move |context: &Context| {
            // If the links cannot be stored, following one of them just needs an approval.
            let expected = ExpectedUrls::for_workspace(&context.workspace);
            let _ = expected.add_search_results(&query, &links);
            Ok(())
        };
        context.run_blocking(WorkKind::FileTool, store_links).await?;
        let summary = format!("{} from {host}", text::count(results.len(), "result"));
        Ok(ToolOutput::new(results, summary))
    }

    fn render(results: Self::Value) -> String {
        if results.is_empty() {
            return "Nothing was found.".into();
        }
        let entries = results.iter().map(|SearchResult { title, url, snippet }| {
            format!("{title}\n{url}\n{snippet}").trim().to_owned()
        });
        Vec::from_iter(entries).join("\n\n")
    }
}

/// Requires permission to search, and returns the host that the query goes to. The user chose that
/// host and the model cannot change it, so only a rule stands in the way.
async fn authorize(context: &Context) -> Result<(String, PageAccess), ToolError> {
    let mut requests = vec![PermissionRequest::Level(Autonomy::ReadOnly)];
    let url = match context.toolbox.web_searcher.destination() {
        Ok(url) => url,
        Err(problem) => {
            permission::require(context, requests).await?;
            return Err(ToolError::Failed(format!("The web cannot be searched: {problem}.")));
        }
    };
    let host = url.host_str().unwrap_or_default().to_owned();
    let port = url.port_or_known_default().unwrap_or_default();
    requests.push(PermissionRequest::Fetch { host: host.clone(), port, addresses: Vec::new() });
    permission::require(context, requests).await?;

    // A provider that opens pages could be made to request any URL, which `FetchUrl` may not.
    let any_url = PermissionRequest::FetchUnlisted { host: String::new(), port: 0 };
    let is_open = permission::check(context, &[any_url]).decision == PermissionDecision::Allow;
    Ok((host, if is_open { PageAccess::Live } else { PageAccess::IndexOnly }))
}

/// Searches, and tries again after a failure that may pass. Every attempt's cost is journalled.
async fn search(
    query: &str,
    host: &str,
    access: PageAccess,
    context: &Context,
) -> Result<Vec<SearchResult>, ToolError> {
    let failed = |cause: &str| ToolError::Failed(format!("The search at {host} failed: {cause}"));
    let mut pauses = RETRY_PAUSES.into_iter();
    loop {
        let permit = context.workspace.host_env.resources.acquire(WorkKind::Connection).await;
        let attempt = timeout(TIMEOUT, context.toolbox.web_searcher.search(query, access)).await;
        drop(permit);
        let failure = match attempt.map_err(|elapsed| failed(&elapsed.to_string()))? {
            Ok(SearchAnswer { results, usage, cost_usd }) => {
                record_spending(usage, cost_usd, context).await?;
                return Ok(results);
            }
            Err(failure) => failure,
        };

        let Failure { kind, message, retry_after, usage, cost_usd, .. } = failure;
        record_spending(usage, cost_usd, context).await?;
        let may_pass = matches!(kind, FailureKind::Passing | FailureKind::Throttled);
        match pauses.next().map(|pause| retry_after.unwrap_or(pause)) {
            Some(pause) if may_pass && pause <= MAX_RETRY_PAUSE => tokio::time::sleep(pause).await,
            _ => return Err(failed(&message)),
        }
    }
}

async fn record_spending(
    usage: Usage,
    cost_usd: Option<f64>,
    context: &Context,
) -> Result<(), ToolError> {
    if usage == Usage::default() {
        return Ok(());
    }
    let recorded = context.record(Event::ToolSpent { call: context.call, usage, cost_usd });
    recorded.await.or(Err(ToolError::Cancelled))
}
