use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use mime::Mime;
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, LOCATION};
use reqwest::{RequestBuilder, Url};
use schemars::JsonSchema;
use serde::Deserialize;
use troupe_core::network::Proxies;
use troupe_core::{Leave, text};
use troupe_permissions::Demand;

use crate::deadline::timeout;
use crate::expected_urls::{ExpectedUrls, links_in};
use crate::resources::{WorkKind, retry_blocking};
use crate::{Access, Context, Done, Tool, ToolError, markdown};

const MAX_BYTES: usize = 2 << 20;
const MAX_REDIRECTS: usize = 10;
/// For each request, to its last byte.
const DEADLINE: Duration = Duration::from_secs(30);

pub(super) struct FetchUrl;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    url: String,
}

impl Tool for FetchUrl {
    type Input = Input;
    type Value = String;
    const NAME: &'static str = "FetchUrl";
    const DESCRIPTION: &'static str = include_str!("fetch_url.md");
    const ACCESS: Access = Access::Reads;
    const ON_DEMAND: bool = true;
    const ASKS_LEAVE: bool = true;

    async fn run(&self, input: Input, context: Context) -> Result<Done<String>, ToolError> {
        let url = Url::parse(input.url.trim());
        let url = url.map_err(|error| {
            ToolError::Input(format!("`url` must start with https:// or http:// ({error})"))
        })?;
        let read_lineage = |context: &Context| Ok(Arc::new(ExpectedUrls::of(&context.workspace)));
        let expected = context.clone().blocking(read_lineage).await?;
        let fetching = Box::pin(fetch(url, &expected, &context));
        let fetched = context.cancel.run_until_cancelled(fetching).await;
        let Page { kind, bytes, is_cut, url } = fetched.ok_or(ToolError::Cancelled)??;
        let summary = format!("{} bytes from {}", bytes.len(), url.host_str().unwrap_or_default());
        let convert = move |context: &Context| {
            let text = as_text(&bytes, kind.as_ref(), &url, context)?;
            // If the links cannot be kept, following one only takes an approval.
            let _ = expected.add_links(&url, &links_in(&text, &url));
            Ok(text)
        };
        let text = context.blocking(convert).await?;
        let note = if is_cut {
            format!("\n[Cut here: only the first {} MiB were fetched.]", MAX_BYTES >> 20)
        } else {
            String::new()
        };
        Ok(Done::new(text + &note, summary))
    }
}

struct Page {
    url: Url,
    kind: Option<Mime>,
    bytes: Vec<u8>,
    is_cut: bool,
}

enum Fetched {
    Page(Page),
    Redirect(Url),
}

async fn fetch(
    mut url: Url,
    expected: &Arc<ExpectedUrls>,
    context: &Context,
) -> Result<Page, ToolError> {
    let machine = &context.workspace.machine;
    let proxies = Proxies::from_env(|name| machine.var(name)?.to_str());
    for _ in 0..=MAX_REDIRECTS {
        let request = permitted_request(&url, &proxies, expected, context).await?;
        let _permit = machine.resources.acquire(WorkKind::Connection).await;
        let fetched = timeout(DEADLINE, send(request, &url, &proxies)).await;
        match fetched.map_err(|late| failed(&url, &late))?? {
            Fetched::Page(page) => return Ok(page),
            Fetched::Redirect(next) => {
                let expected = expected.clone();
                let follow = move |_: &Context| {
                    let _ = expected.add_links(&url, std::slice::from_ref(&next));
                    Ok(next)
                };
                url = context.clone().blocking(follow).await?;
            }
        }
    }
    Err(ToolError::Failed(format!("There were over {MAX_REDIRECTS} redirects, the last to {url}.")))
}

async fn send(request: RequestBuilder, url: &Url, proxies: &Proxies) -> Result<Fetched, ToolError> {
    let mut response = request.send().await.map_err(|error| {
        match proxies.obstacle(url, &error).filter(|_| error.is_connect()) {
            Some(obstacle) => {
                ToolError::Failed(format!("{url} could not be fetched: {}.", obstacle.message))
            }
            None => failed(url, &error),
        }
    })?;
    let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
    if let Some(next) = header(LOCATION).filter(|_| response.status().is_redirection()) {
        return url.join(next).map(Fetched::Redirect).map_err(|error| failed(url, &error));
    } else if !response.status().is_success() {
        return Err(ToolError::Failed(format!("{url} answered {}.", response.status())));
    }
    let kind = header(CONTENT_TYPE).and_then(|kind| kind.parse().ok());
    let mut bytes = Vec::new();
    while bytes.len() <= MAX_BYTES
        && let Some(chunk) = response.chunk().await.map_err(|error| failed(url, &error))?
    {
        bytes.extend(chunk);
    }
    let is_cut = bytes.len() > MAX_BYTES;
    bytes.truncate(MAX_BYTES);
    Ok(Fetched::Page(Page { url: url.clone(), kind, bytes, is_cut }))
}

/// The name is looked up once, and without a proxy only the addresses that were judged are connected to.
async fn permitted_request(
    url: &Url,
    proxies: &Proxies,
    expected: &Arc<ExpectedUrls>,
    context: &Context,
) -> Result<RequestBuilder, ToolError> {
    let place = url
        .host_str()
        .zip(url.port_or_known_default())
        .filter(|_| matches!(url.scheme(), "http" | "https"));
    let (host, port) = place
        .ok_or_else(|| ToolError::Failed(format!("{url} is not an http:// or https:// URL.")))?;
    let demand = |found: &[SocketAddr]| Demand::Fetch {
        host: host.into(),
        port,
        addresses: found.iter().map(SocketAddr::ip).collect(),
    };
    let machine = &context.workspace.machine;
    let is_proxied = proxies.route(url).map_err(|bad| failed(url, &bad))?.is_some();
    let unlisted = Demand::FetchUnlisted { host: host.into(), port };
    let unlisted = unless_expected(unlisted, url, expected, context).await?;
    // A look-up is itself a message to whoever serves the name, so it waits for any approval.
    let by_name = Vec::from_iter(unlisted.clone().into_iter().chain([demand(&[])]));
    let is_looked_up_here = url.domain().is_none_or(|name| name == "localhost");
    let asks_first = match context.verdict(&by_name).leave {
        Leave::Allow => false,
        Leave::Ask => !is_looked_up_here,
        _ => true,
    };
    if asks_first {
        context.permit(by_name).await?;
    }
    let found = match look_up(host, port, context).await {
        Ok(found) => found,
        // On some networks only the proxy can look up names.
        Err(_) if is_proxied => Vec::new(),
        Err(error) => return Err(failed(url, &error)),
    };
    let unseen = (is_proxied && !holds_through_proxy(url, &found))
        .then(|| Demand::FetchUnseen { host: host.into(), port });
    let by_address = Vec::from_iter([demand(&found)].into_iter().chain(unseen));
    if !asks_first {
        context.permit(by_address.into_iter().chain(unlisted).collect()).await?;
    } else if context.verdict(&by_address).reason != context.verdict(&[demand(&[])]).reason {
        // The user approved the name without knowing this of its addresses.
        context.permit(by_address).await?;
    }
    let mut builder = (machine.web)().map_err(ToolError::Failed)?;
    if !is_proxied {
        builder = builder.no_proxy().resolve_to_addrs(host, &found);
    }
    let client = builder.build();
    let request = client.map_err(|error| failed(url, &error))?.get(url.clone());
    Ok(request
        .header(ACCEPT_ENCODING, "identity")
        .header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8"))
}

/// Gives the demand `unlisted` back, unless `url` is one that is fetched unasked.
async fn unless_expected(
    unlisted: Demand,
    url: &Url,
    expected: &Arc<ExpectedUrls>,
    context: &Context,
) -> Result<Option<Demand>, ToolError> {
    // The journals need not be read where any URL is allowed.
    if context.verdict(std::slice::from_ref(&unlisted)).leave == Leave::Allow {
        return Ok(Some(unlisted));
    }
    let url = url.clone();
    let expected = expected.clone();
    let check = move |_: &Context| Ok(expected.is_linked(&url) || expected.is_on_known_host(&url));
    let is_expected = context.clone().blocking(check).await?;
    Ok((!is_expected).then_some(unlisted))
}

async fn look_up(host: &str, port: u16, context: &Context) -> std::io::Result<Vec<SocketAddr>> {
    let _permit = context.workspace.machine.resources.acquire(WorkKind::Connection).await;
    let addresses = timeout(DEADLINE, tokio::net::lookup_host(format!("{host}:{port}"))).await??;
    Ok(addresses.collect())
}

/// Whether a verdict on `found` still stands once a proxy has looked the name up for itself. It may be
/// told another address, but whatever is there cannot show the name's certificate.
fn holds_through_proxy(url: &Url, found: &[SocketAddr]) -> bool {
    url.domain().is_none() || url.scheme() == "https" && !found.is_empty()
}

fn failed(url: &Url, error: &(dyn std::error::Error + 'static)) -> ToolError {
    let cause = std::iter::successors(Some(error), |it| it.source()).last().unwrap_or(error);
    ToolError::Failed(format!("{url} could not be fetched: {cause}."))
}

fn as_text(
    bytes: &[u8],
    kind: Option<&Mime>,
    url: &Url,
    context: &Context,
) -> Result<String, ToolError> {
    let label = kind.and_then(|it| it.get_param(mime::CHARSET));
    let encoding = label.and_then(|it| encoding_rs::Encoding::for_label(it.as_str().as_bytes()));
    let (page, ..) = encoding.unwrap_or(encoding_rs::UTF_8).decode(bytes);
    match kind.map(Mime::essence_str) {
        kind if kind == Some("application/pdf") || text::head(&page, 2000).contains('\0') => {
            Err(ToolError::Failed(format!("{url} is {}, not text.", kind.unwrap_or("binary"))))
        }
        Some("text/html" | "application/xhtml+xml") => {
            retry_blocking(&context.cancel, || markdown::from_html(&page))
                .map_err(ToolError::failed)
        }
        _ => Ok(page.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn through_a_proxy_only_an_address_or_a_certified_name_is_what_was_judged() {
        let found = ["11.0.0.1:1".parse().unwrap()];
        let holds = |url: &str, found| holds_through_proxy(&url.parse().unwrap(), found);
        assert!(holds("https://a.test", &found) && holds("http://11.0.0.1", &found));
        assert!(!holds("http://a.test", &found) && !holds("https://a.test", &[]));
    }
}
