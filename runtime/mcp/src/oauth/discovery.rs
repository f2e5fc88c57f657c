//! Finds a server's authorization server, and decides whether its issuer is accepted.
//!
//! RFC 8414 requires the metadata's `issuer` to be the name that the metadata was looked up under,
//! and rmcp allows no exception. So for an issuer that the user trusts, rmcp is shown the name that
//! it expects, and the published name is put back for the checks that follow.

use std::sync::Arc;

use reqwest::Client;
use rmcp::transport::{
    AuthError, AuthorizationManager, OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientFuture,
    OAuthHttpRequest,
};
use serde_json::Value;
use troupe_core::text;

use super::{LoginError, REQUEST_TIMEOUT};
use crate::config::HttpConfig;

const MAX_RESPONSE_BYTES: usize = 1 << 20;
const MAX_QUOTED_CHARS: usize = 500;

/// The two names of an authorization server whose metadata does not match.
#[derive(Clone)]
struct IssuerAlias {
    advertised: String,
    published: String,
}

/// Returns a manager that has the metadata. If the issuer was accepted only because the user trusts
/// it, this also returns the name that the server advertised.
pub(super) async fn discover(
    remote: &HttpConfig,
    client: &Client,
    challenge: Option<&str>,
) -> Result<(AuthorizationManager, Option<String>), LoginError> {
    let trusted = remote.oauth.trusted_issuer.as_deref();
    let mut manager = new_manager(remote, client).await?;
    let alias = match manager.resolve_metadata_from_challenge(challenge).await {
        Ok(resolved) => {
            require_trusted(trusted, resolved.metadata.issuer.as_deref())?;
            manager.set_metadata(resolved.metadata);
            return Ok((manager, None));
        }
        Err(AuthError::AuthorizationServerMismatch { expected_issuer, received_issuer }) => {
            IssuerAlias { advertised: expected_issuer, published: received_issuer }
        }
        Err(error) => return Err(error.into()),
    };
    if trusted.is_none() {
        let (advertised, published) = (quote(&alias.advertised), quote(&alias.published));
        return Err(LoginError::UntrustedIssuer { advertised, published });
    }
    require_trusted(trusted, Some(&alias.published))?;

    let mut manager = manager_with_alias(remote, client, Some(alias.clone())).await?;
    let mut metadata = manager.resolve_metadata_from_challenge(challenge).await?.metadata;
    metadata.issuer = Some(alias.published);
    manager.set_metadata(metadata);
    Ok((manager, Some(alias.advertised)))
}

fn require_trusted(trusted: Option<&str>, published: Option<&str>) -> Result<(), LoginError> {
    match trusted {
        Some(trusted) if published != Some(trusted) => Err(LoginError::OtherIssuer {
            trusted: quote(trusted),
            published: published.map_or("missing".into(), quote),
        }),
        _ => Ok(()),
    }
}

/// An issuer as JSON, which is safe to print and ready to paste.
fn quote(issuer: &str) -> String {
    Value::from(text::head(issuer, MAX_QUOTED_CHARS)).to_string()
}

/// A manager that has neither metadata nor tokens.
pub(super) async fn new_manager(
    remote: &HttpConfig,
    client: &Client,
) -> Result<AuthorizationManager, AuthError> {
    manager_with_alias(remote, client, None).await
}

async fn manager_with_alias(
    remote: &HttpConfig,
    client: &Client,
    alias: Option<IssuerAlias>,
) -> Result<AuthorizationManager, AuthError> {
    let addresses = OAuthAddressPolicy::new(&remote.url).allowing_private_addresses();
    let transport = Arc::new(OAuthTransport { client: client.clone(), addresses, alias });
    AuthorizationManager::new_with_oauth_http_client(remote.url.clone(), transport).await
}

impl IssuerAlias {
    /// Renames the issuer in `body`, if that is metadata with the published name.
    fn apply(&self, body: &mut Vec<u8>) {
        if let Ok(mut metadata) = serde_json::from_slice::<Value>(body)
            && metadata["issuer"] == self.published
        {
            metadata["issuer"] = self.advertised.as_str().into();
            *body = metadata.to_string().into();
        }
    }
}

/// Sends rmcp's requests with the runtime's own certificates and proxy.
struct OAuthTransport {
    client: Client,
    addresses: OAuthAddressPolicy,
    alias: Option<IssuerAlias>,
}

impl OAuthHttpClient for OAuthTransport {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let mut request = reqwest::Request::try_from(request.request)?;
            if !self.addresses.allows_url(request.url()) {
                return Err(format!("{} is not an address to log in at", request.url()).into());
            }
            *request.timeout_mut() = Some(REQUEST_TIMEOUT);
            let mut response =
                self.client.execute(request).await.map_err(reqwest::Error::without_url)?;
            let mut converted = ::http::Response::new(Vec::new());
            *converted.status_mut() = response.status();
            *converted.headers_mut() = response.headers().clone();
            while let Some(chunk) = response.chunk().await? {
                converted.body_mut().extend(chunk);
                if converted.body().len() > MAX_RESPONSE_BYTES {
                    return Err("the answer is too long".into());
                }
            }
            if let Some(alias) = &self.alias {
                alias.apply(converted.body_mut());
            }
            Ok(converted)
        })
    }
}
