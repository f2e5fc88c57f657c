use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use mime::Mime;
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, LOCATION};
use reqwest::{RequestBuilder, Url};
use schemars::JsonSchema;
use serde::Deserialize;
use troupe_config::network::Proxies;
use troupe_core::{PermissionDecision, text};
use troupe_permissions::PermissionRequest;
use troupe_process::deadline::timeout;
use troupe_process::resources::{WorkKind, retry_blocking};

use crate::documents::{looks_binary, pdf};
use crate::editing::MAX_FILE_BYTES;
use crate::error::ToolError;
use crate::toolbox::{Access, Context, Tool, ToolOutput, permission};
use crate::web::expected_urls::{ExpectedUrls, links_in};
use crate::web::html;

const MAX_BYTES: usize = 2 << 20;
const MAX_REDIRECTS: usize = 10;
/// The timeout for each request, up to its last byte.
const TIMEOUT: Duration = Duration::from_secs(30);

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
    const CHECKS_OWN_PERMISSIONS: bool = true;

    async fn run(&self, input: Input, context: Context) -> Result<ToolOutput<String>, ToolError> {
        let url = Url::parse(input.url.trim()).map_err(|error| {
            ToolError::Input(format!("`url` must start with https:// or http:// ({error})"))
        })?;
        let load =
            |context: &Context| Ok(Arc::new(ExpectedUrls::for_workspace(&context.workspace)));
        let expected = context.clone().run_blocking(WorkKind::FileTool, load).await?;

        let fetching = Box::pin(fetch(url, &expected, &context));
        let fetched = context.cancel.run_until_cancelled(fetching).await;
        let Page { content_type, bytes, is_cut, url } = fetched.ok_or(ToolError::Cancelled)??;
        let summary = format!("{} bytes from {}", bytes.len(), url.host_str().unwrap_or_default());

        let pdf_text = if is_pdf(&bytes, content_type.as_ref()) {
            Some(Box::pin(read_pdf(&bytes, is_cut, &url, &context)).await?)
        } else {
            None
        };
        let convert = move |context: &Context| {
            let text = match pdf_text {
                Some(text) => text,
                None => to_text(&bytes, content_type.as_ref(), &url, context)?,
            };
            // If the links cannot be stored, following one of them just needs an approval.
            let _ = expected.add_links(&url, &links_in(&text, &url));
            Ok(text)
        };
        let mut text = context.run_blocking(WorkKind::FileTool, convert).await?;
        if is_cut {
            text += &format!("\n[Cut here: only the first {} MiB were fetched.]", MAX_BYTES >> 20);
        }
        Ok(ToolOutput::new(text, summary))
    }
}

struct Page {
    url: Url,
    content_type: Option<Mime>,
    bytes: Vec<u8>,
    is_cut: bool,
}

enum Fetched {
    Page(Page),
    Redirect(Url),
}

/// Fetches `url`, checking permissions again for each redirect.
async fn fetch(
    mut url: Url,
    expected: &Arc<ExpectedUrls>,
    context: &Context,
) -> Result<Page, ToolError> {
    let host_env = &context.workspace.host_env;
    let proxies = Proxies::from_env(|name| host_env.var(name)?.to_str());
    for _ in 0..=MAX_REDIRECTS {
        let request = permitted_request(&url, &proxies, expected, context).await?;
        let _permit = host_env.resources.acquire(WorkKind::Connection).await;
        let fetched = timeout(TIMEOUT, send(request, &url, &proxies)).await;
        match fetched.map_err(|elapsed| failed(&url, &elapsed))?? {
            Fetched::Page(page) => return Ok(page),
            Fetched::Redirect(next) => {
                let expected = expected.clone();
                let follow = move |_: &Context| {
                    let _ = expected.add_links(&url, std::slice::from_ref(&next));
                    Ok(next)
                };
                url = context.clone().run_blocking(WorkKind::FileTool, follow).await?;
            }
        }
    }
    Err(ToolError::Failed(format!("There were over {MAX_REDIRECTS} redirects, the last to {url}.")))
}

async fn send(request: RequestBuilder, url: &Url, proxies: &Proxies) -> Result<Fetched, ToolError> {
    let mut response = request.send().await.map_err(|error| {
        match proxies.diagnose(url, &error).filter(|_| error.is_connect()) {
            Some(obstacle) => {
                ToolError::Failed(format!("{url} could not be fetched: {}.", obstacle.message))
            }
            None => failed(url, &error),
        }
    })?;

    let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
    if let Some(next) = header(LOCATION).filter(|_| response.status().is_redirection()) {
        return url.join(next).map(Fetched::Redirect).map_err(|error| failed(url, &error));
    }
    if !response.status().is_success() {
        return Err(ToolError::Failed(format!("{url} answered {}.", response.status())));
    }

    let content_type = header(CONTENT_TYPE).and_then(|content_type| content_type.parse().ok());
    // A part of a PDF is of no use, so it has the limit of a file.
    let limit_for = |bytes: &[u8]| {
        if is_pdf(bytes, Option::as_ref(&content_type)) { MAX_FILE_BYTES } else { MAX_BYTES }
    };
    let mut bytes = Vec::new();
    while bytes.len() <= limit_for(&bytes)
        && let Some(chunk) = response.chunk().await.map_err(|error| failed(url, &error))?
    {
        bytes.extend(chunk);
    }
    let limit = limit_for(&bytes);
    let is_cut = bytes.len() > limit;
    bytes.truncate(limit);
    Ok(Fetched::Page(Page { url: url.clone(), content_type, bytes, is_cut }))
}

/// Checks permissions for `url`, and builds its request. The host is looked up only once, and
/// without a proxy the request connects only to the addresses that were checked.
async fn permitted_request(
    url: &Url,
    proxies: &Proxies,
    expected: &Arc<ExpectedUrls>,
    context: &Context,
) -> Result<RequestBuilder, ToolError> {
    let ("http" | "https", Some(host), Some(port)) =
        (url.scheme(), url.host_str(), url.port_or_known_default())
    else {
        return Err(ToolError::Failed(format!("{url} is not an http:// or https:// URL.")));
    };
    let is_proxied = proxies.proxy_for(url).map_err(|error| failed(url, &error))?.is_some();
    let target = Target { url, host, port, is_proxied };
    let addresses = authorize(&target, expected, context).await?;

    let mut builder =
        (context.workspace.host_env.http_client_builder)().map_err(ToolError::Failed)?;
    if !is_proxied {
        builder = builder.no_proxy().resolve_to_addrs(host, &addresses);
    }
    let client = builder.build().map_err(|error| failed(url, &error))?;
    Ok(client
        .get(url.clone())
        .header(ACCEPT_ENCODING, "identity")
        .header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8"))
}

/// Where one request goes.
struct Target<'a> {
    url: &'a Url,
    host: &'a str,
    port: u16,
    is_proxied: bool,
}

/// Requires permission for the target's name and for its addresses, and returns the addresses.
async fn authorize(
    target: &Target<'_>,
    expected: &Arc<ExpectedUrls>,
    context: &Context,
) -> Result<Vec<SocketAddr>, ToolError> {
    let &Target { url, host, port, is_proxied } = target;
    let fetch_from = |addresses: &[SocketAddr]| PermissionRequest::Fetch {
        host: host.into(),
        port,
        addresses: addresses.iter().map(SocketAddr::ip).collect(),
    };
    let unlisted = PermissionRequest::FetchUnlisted { host: host.into(), port };
    let unlisted = unless_expected(unlisted, url, expected, context).await?;

    // A DNS lookup is itself a message to the name's server, so it waits for any approval.
    let mut by_name = Vec::from_iter(unlisted.clone());
    by_name.push(fetch_from(&[]));
    let is_local_lookup = url.domain().is_none_or(|name| name == "localhost");
    let checks_name_first = match permission::check(context, &by_name).decision {
        PermissionDecision::Allow => false,
        PermissionDecision::Ask => !is_local_lookup,
        _ => true,
    };
    if checks_name_first {
        permission::require(context, by_name).await?;
    }

    let addresses = match look_up(host, port, context).await {
        Ok(addresses) => addresses,
        // On some networks only the proxy can look up names.
        Err(_) if is_proxied => Vec::new(),
        Err(error) => return Err(failed(url, &error)),
    };
    let mut by_address = vec![fetch_from(&addresses)];
    if is_proxied && !is_verdict_valid_through_proxy(url, &addresses) {
        by_address.push(PermissionRequest::FetchViaProxy { host: host.into(), port });
    }

    let reason_for = |requests: &[PermissionRequest]| permission::check(context, requests).reason;
    if !checks_name_first {
        by_address.extend(unlisted);
        permission::require(context, by_address).await?;
    } else if reason_for(&by_address) != reason_for(&[fetch_from(&[])]) {
        // The addresses raise a concern that the user did not see when approving the name.
        permission::require(context, by_address).await?;
    }
    Ok(addresses)
}

/// Returns the permission request `unlisted`, or `None` if `url` may be fetched without approval.
async fn unless_expected(
    unlisted: PermissionRequest,
    url: &Url,
    expected: &Arc<ExpectedUrls>,
    context: &Context,
) -> Result<Option<PermissionRequest>, ToolError> {
    // The journals need not be read where any URL is allowed.
    if permission::check(context, std::slice::from_ref(&unlisted)).decision
        == PermissionDecision::Allow
    {
        return Ok(Some(unlisted));
    }

    let url = url.clone();
    let expected = expected.clone();
    let check = move |_: &Context| Ok(expected.is_linked(&url) || expected.is_on_known_host(&url));
    let is_expected = context.clone().run_blocking(WorkKind::FileTool, check).await?;
    Ok((!is_expected).then_some(unlisted))
}

async fn look_up(host: &str, port: u16, context: &Context) -> std::io::Result<Vec<SocketAddr>> {
    let _permit = context.workspace.host_env.resources.acquire(WorkKind::Connection).await;
    let addresses = timeout(TIMEOUT, tokio::net::lookup_host(format!("{host}:{port}"))).await??;
    Ok(addresses.collect())
}

/// Whether a verdict on `addresses` is still valid after a proxy does its own lookup. The proxy may
/// get another address, but a server there cannot present the name's certificate.
fn is_verdict_valid_through_proxy(url: &Url, addresses: &[SocketAddr]) -> bool {
    url.domain().is_none() || url.scheme() == "https" && !addresses.is_empty()
}

fn failed(url: &Url, error: &(dyn std::error::Error + 'static)) -> ToolError {
    let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    ToolError::Failed(format!("{url} could not be fetched: {cause}."))
}

fn is_pdf(bytes: &[u8], content_type: Option<&Mime>) -> bool {
    pdf::is_pdf(bytes, content_type.map(Mime::essence_str) == Some("application/pdf"))
}

async fn read_pdf(
    bytes: &[u8],
    is_cut: bool,
    url: &Url,
    context: &Context,
) -> Result<String, ToolError> {
    if is_cut {
        let limit = MAX_FILE_BYTES >> 20;
        return Err(ToolError::Failed(format!("{url} is a PDF over the limit of {limit} MiB.")));
    }
    let reading = pdf::read_text(bytes, &context.workspace.host_env.resources, |_| false);
    let text = context.cancel.run_until_cancelled(reading).await.ok_or(ToolError::Cancelled)?;
    text.map_err(|error| ToolError::Failed(format!("{url} {error}.")))
}

fn to_text(
    bytes: &[u8],
    content_type: Option<&Mime>,
    url: &Url,
    context: &Context,
) -> Result<String, ToolError> {
    let charset = content_type.and_then(|content_type| content_type.get_param(mime::CHARSET));
    let encoding =
        charset.and_then(|charset| encoding_rs::Encoding::for_label(charset.as_str().as_bytes()));
    let (page, ..) = encoding.unwrap_or(encoding_rs::UTF_8).decode(bytes);
    match content_type.map(Mime::essence_str) {
        content_type
            if (encoding.is_none() && looks_binary(bytes))
                || text::head(&page, 2000).contains('\0') =>
        {
            Err(ToolError::Failed(format!(
                "{url} is {}, not text.",
                content_type.unwrap_or("binary")
            )))
        }
        Some("text/html" | "application/xhtml+xml") => {
            retry_blocking(&context.cancel, || html::to_markdown(&page)).map_err(ToolError::failed)
        }
        _ => Ok(page.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn through_a_proxy_only_an_address_or_a_certified_name_is_what_was_judged() {
        let addresses = ["11.0.0.1:1".parse().unwrap()];
        let holds =
            |url: &str, addresses| is_verdict_valid_through_proxy(&url.parse().unwrap(), addresses);
        assert!(holds("https://a.test", &addresses) && holds("http://11.0.0.1", &addresses));
        assert!(!holds("http://a.test", &addresses) && !holds("https://a.test", &[]));
    }
}
