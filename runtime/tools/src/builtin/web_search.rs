use std::any::Any;
use std::time::Duration;

use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::oneshot;
use troupe_core::{Autonomy, Event, Failure, FailureKind, PermissionDecision, Spend, Usage, text};
use troupe_permissions::PermissionRequest;
use troupe_process::deadline::timeout;
use troupe_process::resources::WorkKind;
use troupe_providers::{PageAccess, SearchAnswer, SearchResult};

use crate::error::ToolError;
use crate::toolbox::{Access, CallSignal, Context, Tool, ToolOutput, permission};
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
        let results = Box::pin(search(&query, &host, access, &context)).await?;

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

/// Searches, and tries again after a failure that may pass.
async fn search(
    query: &str,
    host: &str,
    access: PageAccess,
    context: &Context,
) -> Result<Vec<SearchResult>, ToolError> {
    let failed = |cause: &str| ToolError::Failed(format!("The search at {host} failed: {cause}"));
    let mut pauses = RETRY_PAUSES.into_iter();
    loop {
        let Failure { kind, message, retry_after, .. } =
            match attempt(query, access, context).await? {
                Attempt::Answered(answer) => return Ok(answer.results),
                Attempt::Failed(failure) => *failure,
                Attempt::TimedOut(cause) => return Err(failed(&cause)),
                Attempt::Cancelled => return Err(ToolError::Cancelled),
            };
        let may_pass = matches!(kind, FailureKind::Passing | FailureKind::Throttled);
        match pauses.next().map(|pause| retry_after.unwrap_or(pause)) {
            Some(pause) if may_pass && pause <= MAX_RETRY_PAUSE => {
                unless_cancelled(tokio::time::sleep(pause), context).await?;
            }
            _ => return Err(failed(&message)),
        }
    }
}

/// How a search that was sent has ended.
enum Attempt {
    Answered(SearchAnswer),
    Failed(Box<Failure>),
    TimedOut(String),
    Cancelled,
}

/// Sends one search if the budgets can pay for it, and journals what it cost.
async fn attempt(query: &str, access: PageAccess, context: &Context) -> Result<Attempt, ToolError> {
    let searcher = &context.toolbox.web_searcher;
    let estimate = searcher.estimate();
    let reservation = match estimate {
        Some(estimate) => Some(reserve(estimate, context).await?),
        None => None,
    };
    let resources = &context.workspace.host_env.resources;
    let permit = unless_cancelled(resources.acquire(WorkKind::Connection), context).await?;
    context.check_cancelled()?;

    let sending = timeout(TIMEOUT, searcher.search(query, access));
    let attempt = match context.cancel.run_until_cancelled(sending).await {
        Some(Ok(Ok(answer))) => Attempt::Answered(answer),
        Some(Ok(Err(failure))) => Attempt::Failed(failure.into()),
        Some(Err(elapsed)) => Attempt::TimedOut(elapsed.to_string()),
        None => Attempt::Cancelled,
    };
    drop(permit);

    let Spend { usage, cost_usd, .. } = match &attempt {
        Attempt::Answered(answer) if answer.usage != Usage::default() => {
            Spend::new(0, answer.usage, answer.cost_usd)
        }
        Attempt::Failed(failure) => Spend::new(0, failure.usage, failure.cost_usd),
        // The provider also bills a search that is cut off, or whose usage it does not report.
        _ => estimate.unwrap_or_default(),
    };
    if usage != Usage::default() {
        let recorded = context.record(Event::ToolSpent { call: context.call, usage, cost_usd });
        recorded.await.or(Err(ToolError::Cancelled))?;
    }
    if let Some(reservation) = reservation {
        (context.signal)(CallSignal::Release(reservation));
    }
    Ok(attempt)
}

/// Waits until every budget has room for `estimate`.
async fn reserve(estimate: Spend, context: &Context) -> Result<Box<dyn Any + Send>, ToolError> {
    let (sender, receiver) = oneshot::channel();
    (context.signal)(CallSignal::Reserve(estimate.into(), sender));
    let decision = unless_cancelled(receiver, context).await?.or(Err(ToolError::Cancelled))?;
    decision.map_err(|refusal| ToolError::Failed(format!("The search was not sent: {refusal}.")))
}

async fn unless_cancelled<T>(
    waiting: impl Future<Output = T>,
    context: &Context,
) -> Result<T, ToolError> {
    context.cancel.run_until_cancelled(waiting).await.ok_or(ToolError::Cancelled)
}
