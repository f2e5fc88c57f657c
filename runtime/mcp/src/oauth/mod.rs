//! OAuth, following the protocol's chapter on authorization. Only `login` involves the user; a run
//! uses and refreshes the stored tokens.

mod callback;
mod discovery;
mod store;

use std::io;
use std::time::Duration;

use reqwest::header::{ACCEPT, HeaderMap, WWW_AUTHENTICATE};
use reqwest::{Client, Url};
use rmcp::transport::auth::OAuthClientConfig;
use rmcp::transport::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession,
};
use serde_json::{Value, json};
pub use store::mask_stored_tokens;
use troupe_core::text;
use troupe_process::deadline::timeout;
use troupe_tools::HostEnv;

use self::callback::CallbackServer;
use self::discovery::{discover, new_manager};
use self::store::{StoredLogin, TokenStore};
use crate::McpError;
use crate::config::{HttpConfig, OAuthClient};
use crate::transport::http;

/// How long the user has to log in.
const LOGIN_TIMEOUT: Duration = Duration::from_mins(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// Why logging in or out failed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum LoginError {
    #[error("it has an Authorization header, which is used instead")]
    HasAuthorizationHeader,
    #[error("{}; if it takes only clients that it knows, set `oauth.clientId` for it", describe_error(.0))]
    Registration(AuthError),
    #[error(
        "its authorization server {advertised} calls itself {published}; if you trust that issuer, \
         add \"oauth\": {{\"trustedIssuer\": {published}}} to the server's entry"
    )]
    UntrustedIssuer { advertised: String, published: String },
    #[error(
        "its authorization server's issuer is {published}, but `oauth.trustedIssuer` is {trusted}"
    )]
    OtherIssuer { trusted: String, published: String },
    #[error("its login page is not a web page")]
    InvalidLoginPage,
    #[error("the login was refused: {0}")]
    Refused(String),
    #[error("nobody logged in within {}", humantime::format_duration(LOGIN_TIMEOUT))]
    Timeout,
    #[error("{}", describe_error(.0))]
    Auth(#[from] AuthError),
    #[error(transparent)]
    Server(#[from] McpError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Runs the login flow and stores the tokens. `show` is given the URL that the user must open.
pub async fn login(
    remote: &HttpConfig,
    host_env: &HostEnv,
    show: impl FnOnce(&str),
) -> Result<(), LoginError> {
    if remote.has_authorization_header() {
        return Err(LoginError::HasAuthorizationHeader);
    }

    let config = &remote.oauth;
    let client = http::build_client(host_env)?;
    let mut store = TokenStore::new(host_env, &remote.url);
    store.refresh_params.challenge = fetch_challenge(remote, &client).await?;
    let (mut manager, advertised_issuer) =
        discover(remote, &client, store.refresh_params.challenge.as_deref()).await?;
    store.refresh_params.advertised_issuer = advertised_issuer;

    let callback = CallbackServer::listen(config).await?;
    let scopes = login_scopes(config, &manager, &store).await;
    let client_id = match &config.client_id {
        Some(client_id) => client_id.clone(),
        None => {
            let scopes = Vec::from_iter(scopes.iter().map(String::as_str));
            let client = manager.register_client("Troupe", callback.url(), &scopes).await;
            let client = client.map_err(LoginError::Registration)?;
            store.refresh_params.client_secret = client.client_secret;
            client.client_id
        }
    };

    let mut request = AuthorizationRequest::new(callback.url())
        .with_preregistered_client(client_id)
        .with_initial_scope_selection()
        .with_scopes(scopes);
    request.client_secret =
        store.refresh_params.client_secret.clone().or(config.client_secret.clone());
    manager.set_credential_store(store);
    let session = AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?;

    // The URL is passed to the system's opener, so only web pages are allowed.
    let page = Url::parse(session.get_authorization_url()).ok();
    let page = page
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or(LoginError::InvalidLoginPage)?;
    show(page.as_str());
    let redirect = timeout(LOGIN_TIMEOUT, callback.wait_for_redirect(&page))
        .await
        .or(Err(LoginError::Timeout))??;
    session.handle_callback_url(redirect.as_str()).await?;
    Ok(())
}

/// The configured scopes or else the server's defaults, plus any that the server has demanded.
async fn login_scopes(
    config: &OAuthClient,
    manager: &AuthorizationManager,
    store: &TokenStore,
) -> Vec<String> {
    let mut scopes = match &config.scopes {
        Value::String(text) => text.split_whitespace().map(Into::into).collect(),
        Value::Array(list) => list.iter().filter_map(Value::as_str).map(Into::into).collect(),
        _ => manager.select_initial_scopes(&[]).await,
    };
    // A damaged file is ignored, since logging in again is how the user repairs it.
    for scope in store.read().unwrap_or_default().wanted_scopes {
        if !scopes.contains(&scope) {
            scopes.push(scope);
        }
    }
    scopes
}

/// Deletes the server's stored tokens, and returns whether there were any.
pub fn logout(remote: &HttpConfig, host_env: &HostEnv) -> Result<bool, LoginError> {
    Ok(TokenStore::new(host_env, &remote.url).remove()?)
}

/// Creates the manager that adds a token to each request, if the user has logged in.
pub(crate) async fn authorization_manager(
    remote: &HttpConfig,
    host_env: &HostEnv,
    client: &Client,
) -> Result<AuthorizationManager, McpError> {
    let store = TokenStore::new(host_env, &remote.url);
    let manager = restore_login(remote, client, store).await;
    manager.map_err(|error| McpError::Unreachable(error.to_string()))
}

async fn restore_login(
    remote: &HttpConfig,
    client: &Client,
    mut store: TokenStore,
) -> Result<AuthorizationManager, LoginError> {
    let login = store.read().ok().filter(|_| !remote.has_authorization_header());
    let Some(StoredLogin { credentials: Some(credentials), refresh_params, .. }) = login else {
        return Ok(new_manager(remote, client).await?);
    };

    let (mut manager, advertised_issuer) =
        discover(remote, client, refresh_params.challenge.as_deref()).await?;
    // Any host can publish a trusted issuer's name, so the tokens stay with the one that did so at
    // the login.
    let has_moved =
        advertised_issuer.is_some() && advertised_issuer != refresh_params.advertised_issuer;
    store.refresh_params = refresh_params.clone();
    manager.set_credential_store(store);
    if has_moved || !manager.initialize_from_store().await? {
        // The tokens are from an issuer that the server does not name any more.
        return Ok(new_manager(remote, client).await?);
    }

    let mut config = OAuthClientConfig::new(credentials.client_id, remote.url.as_str());
    config.client_secret = refresh_params.client_secret.or(remote.oauth.client_secret.clone());
    manager.configure_client(config)?;
    Ok(manager)
}

/// Records a scope that the server has demanded, so that the next login asks for it.
pub(crate) async fn remember_scope(remote: &HttpConfig, host_env: &HostEnv, scope: &str) {
    // If this fails, the next login only asks for the same scopes as the last.
    let _ = TokenStore::new(host_env, &remote.url).request_scope(scope).await;
}

/// The server's `WWW-Authenticate` header for a client with no token. Many servers send it only for
/// a POST.
async fn fetch_challenge(remote: &HttpConfig, client: &Client) -> Result<Option<String>, McpError> {
    let request = client
        .post(remote.url.clone())
        .headers(HeaderMap::from_iter(remote.headers.clone()))
        .header(ACCEPT, "application/json, text/event-stream")
        .json(&json!({"jsonrpc": "2.0", "id": 0, "method": "ping"}));
    let response = request
        .timeout(REQUEST_TIMEOUT)
        .send()
        .await
        .map_err(|error| McpError::from_connect_error(&error))?;
    Ok(response
        .headers()
        .get(WWW_AUTHENTICATE)
        .and_then(|value| value.to_str().ok())
        .map(Into::into))
}

fn describe_error(error: &AuthError) -> String {
    match error {
        AuthError::DiscoveryRequestFailed { .. } => McpError::from_connect_error(error).to_string(),
        // The error may quote a whole page.
        _ => text::first_line(&error.to_string(), 500),
    }
}
