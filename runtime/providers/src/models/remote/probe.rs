//! Checks that a provider is reachable and accepts its key, without spending tokens.

use std::time::Duration;

use bytes::Bytes;
use reqwest::Method;

use super::RemoteModel;
use super::explain::explain;
use crate::api_error::ErrorKind;
use crate::credentials::CachedCredential;

const TIMEOUT: Duration = Duration::from_secs(20);

/// The result of a check, with a message for the user.
#[derive(Debug)]
pub enum ProbeResult {
    /// The check passed.
    Passed(String),
    /// The check was inconclusive.
    Inconclusive(String),
    /// The check failed. The message says how to fix the problem.
    Failed(String),
}

pub(crate) async fn probe(remote: &RemoteModel) -> ProbeResult {
    // A fetch has its own time limit, and its own words for reaching it.
    let credential = match remote.credential().await {
        Ok(credential) => credential,
        Err(failure) => return ProbeResult::Failed(failure.message),
    };
    let check = check_key(remote, credential.as_deref());
    if let Ok(result) = tokio::time::timeout(TIMEOUT, check).await {
        return result;
    }
    ProbeResult::Failed(format!(
        "no answer from {} in {} s. Check your network, and {}",
        remote.origin(),
        TIMEOUT.as_secs(),
        remote.url_setting
    ))
}

async fn check_key(remote: &RemoteModel, credential: Option<&CachedCredential>) -> ProbeResult {
    let sent = match &remote.key_check {
        Some(url) => remote.send_http(Method::GET, url, Bytes::new(), &[], credential).await,
        // A server checks the key before it rejects an empty request as invalid.
        None => remote.send_http(Method::POST, &remote.url, "{}".into(), &[], credential).await,
    };
    let response = match sent {
        Ok(response) => response,
        Err(failure) => return ProbeResult::Failed(failure.message),
    };

    let url = remote.origin();
    let works = ProbeResult::Passed(match (&remote.key, &remote.authenticator) {
        (Some(key), _) => format!("{url} accepts {}", key.variable),
        (None, Some(authenticator)) => {
            format!("{url} accepts {}", authenticator.cache.source.name())
        }
        (None, None) => format!("{url} answers"),
    });
    let content_type = response.headers().get(reqwest::header::CONTENT_TYPE);
    let is_html = content_type.is_some_and(|value| value.as_bytes().starts_with(b"text/html"));
    let status = response.status().as_u16();
    if response.status().is_success() && !is_html {
        return works;
    }

    let error = remote.read_error(response, credential).await;
    match (status, error.kind) {
        (400 | 422, ErrorKind::Rejected) if remote.key_check.is_none() => works,
        (404 | 405 | 501, _) if remote.key_check.is_some() => ProbeResult::Inconclusive(format!(
            "{url} answers, but lists no models (HTTP {status}), so neither the path nor the \
             key could be checked. If requests fail, check {}",
            remote.url_setting
        )),
        _ if error.message.contains("Missing scopes") => ProbeResult::Inconclusive(format!(
            "{url} knows the key but does not let it list models, so only a run can try it"
        )),
        (_, ErrorKind::Transient | ErrorKind::Throttled) => ProbeResult::Inconclusive(format!(
            "{}. Try again later",
            explain(remote, error).message
        )),
        (403, ErrorKind::Denied) => ProbeResult::Failed(format!(
            "{}. Check what your key or role is permitted",
            explain(remote, error).message
        )),
        _ => ProbeResult::Failed(explain(remote, error).message),
    }
}
