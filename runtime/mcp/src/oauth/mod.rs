//! OAuth, as the protocol's authorization chapter has it. Only `login` involves a person; a run uses
//! and refreshes what that stored.

mod callback;
mod store;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{ACCEPT, HeaderMap, WWW_AUTHENTICATE};
use reqwest::{Client, Url};
use rmcp::transport::auth::OAuthClientConfig;
use rmcp::transport::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession,
    OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest,
};
use serde_json::{Value, json};
pub use store::mask_stored_tokens;
use troupe_core::text;
use troupe_process::deadline::timeout;
use troupe_tools::Machine;

use self::callback::Callback;
use self::store::{Login, Store, Terms};
use crate::config::Remote;
use crate::{Failure, http};

/// For a person to log in.
const PATIENCE: Duration = Duration::from_mins(10);
const REQUEST_TIME: Duration = Duration::from_secs(30);
const MOST_BYTES: usize = 1 << 20;

/// Why logging in or out failed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum LoginError {
    #[error("it has an Authorization header, which is used instead")]
    OwnToken,
    #[error("{}; if it takes only clients that it knows, set `oauth.clientId` for it", explain(.0))]
    Registration(AuthError),
    #[error("its login page is not a web page")]
    Page,
    #[error("the login was refused: {0}")]
    Refused(String),
    #[error("nobody logged in within {}", humantime::format_duration(PATIENCE))]
    Late,
    #[error("{}", explain(.0))]
    Auth(#[from] AuthError),
    #[error(transparent)]
    Server(#[from] Failure),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Has the user log in at the URL that `show` is given, and stores the tokens.
pub async fn login(
    remote: &Remote,
    machine: &Machine,
    show: impl FnOnce(&str),
) -> Result<(), LoginError> {
    if remote.has_own_token() {
        return Err(LoginError::OwnToken);
    }
    let (mut store, wanted) = (Store::new(machine, &remote.url), &remote.oauth);
    let client = http::client(machine)?;
    store.terms.challenge = challenge(remote, &client).await?;
    let mut manager = manager(remote, &client).await?;
    discover(&mut manager, &store.terms).await?;
    let callback = Callback::listen(wanted).await?;
    let mut scopes = match &wanted.scopes {
        Value::String(words) => words.split_whitespace().map(Into::into).collect(),
        Value::Array(list) => list.iter().filter_map(Value::as_str).map(Into::into).collect(),
        _ => manager.select_initial_scopes(&[]).await,
    };
    // A damaged file is what logging in again is for.
    for scope in store.read().unwrap_or_default().wanted_scopes {
        if !scopes.contains(&scope) {
            scopes.push(scope);
        }
    }
    let id = match &wanted.client_id {
        Some(id) => id.clone(),
        None => {
            let scopes = Vec::from_iter(scopes.iter().map(String::as_str));
            let client = manager.register_client("Troupe", callback.url(), &scopes).await;
            let client = client.map_err(LoginError::Registration)?;
            store.terms.client_secret = client.client_secret;
            client.client_id
        }
    };
    let mut request = AuthorizationRequest::new(callback.url())
        .with_preregistered_client(id)
        .with_initial_scope_selection()
        .with_scopes(scopes);
    request.client_secret = store.terms.client_secret.clone().or(wanted.client_secret.clone());
    manager.set_credential_store(store);
    let session = AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?;
    // It is about to be handed to whatever opens URLs.
    let page = Url::parse(session.get_authorization_url()).ok();
    let page = page.filter(|it| matches!(it.scheme(), "http" | "https")).ok_or(LoginError::Page)?;
    show(page.as_str());
    let answer = timeout(PATIENCE, callback.answer_to(&page)).await.or(Err(LoginError::Late))??;
    session.handle_callback_url(answer.as_str()).await?;
    Ok(())
}

/// Forgets the server's tokens, and tells whether there were any.
pub fn logout(remote: &Remote, machine: &Machine) -> Result<bool, LoginError> {
    Ok(Store::new(machine, &remote.url).remove()?)
}

/// What gives each request its token, if the user has logged in.
pub(crate) async fn tokens(
    remote: &Remote,
    machine: &Machine,
    client: &Client,
) -> Result<AuthorizationManager, Failure> {
    let mut store = Store::new(machine, &remote.url);
    let login = store.read().ok().filter(|_| !remote.has_own_token());
    let tokens = async {
        let mut tokens = manager(remote, client).await?;
        let Some(Login { credentials: Some(credentials), terms, .. }) = login else {
            return Ok(tokens);
        };
        discover(&mut tokens, &terms).await?;
        store.terms = terms.clone();
        tokens.set_credential_store(store);
        if !tokens.initialize_from_store().await? {
            // They were issued by someone whom the server no longer names.
            return manager(remote, client).await;
        }
        let mut client = OAuthClientConfig::new(credentials.client_id, remote.url.as_str());
        client.client_secret = terms.client_secret.or(remote.oauth.client_secret.clone());
        tokens.configure_client(client).map(|()| tokens)
    };
    tokens.await.map_err(|error| Failure::Unreachable(explain(&error)))
}

/// Notes a scope that the server has asked for, so that the next login does too.
pub(crate) async fn remember_scope(remote: &Remote, machine: &Machine, scope: &str) {
    // Without the note, the next login is merely like the last.
    let _ = Store::new(machine, &remote.url).want(scope).await;
}

async fn manager(remote: &Remote, client: &Client) -> Result<AuthorizationManager, AuthError> {
    let addresses = OAuthAddressPolicy::new(&remote.url).allowing_private_addresses();
    let web = Arc::new(Web { client: client.clone(), addresses });
    AuthorizationManager::new_with_oauth_http_client(remote.url.clone(), web).await
}

/// What the server says to a client with no token. Many say it only to a POST.
async fn challenge(remote: &Remote, client: &Client) -> Result<Option<String>, Failure> {
    let request = client
        .post(remote.url.clone())
        .headers(HeaderMap::from_iter(remote.headers.clone()))
        .header(ACCEPT, "application/json, text/event-stream")
        .json(&json!({"jsonrpc": "2.0", "id": 0, "method": "ping"}));
    let response =
        request.timeout(REQUEST_TIME).send().await.map_err(|it| Failure::unreachable(&it))?;
    Ok(response.headers().get(WWW_AUTHENTICATE).and_then(|it| it.to_str().ok()).map(Into::into))
}

async fn discover(manager: &mut AuthorizationManager, terms: &Terms) -> Result<(), AuthError> {
    let found = manager.resolve_metadata_from_challenge(terms.challenge.as_deref()).await?;
    manager.set_metadata(found.metadata);
    Ok(())
}

fn explain(error: &AuthError) -> String {
    match error {
        AuthError::DiscoveryRequestFailed { .. } => Failure::unreachable(error).to_string(),
        // It may quote a whole page.
        _ => text::first_line(&error.to_string(), 500),
    }
}

/// Sends rmcp's requests with the runtime's own certificates and proxy.
struct Web {
    client: Client,
    addresses: OAuthAddressPolicy,
}

impl OAuthHttpClient for Web {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let mut request = reqwest::Request::try_from(request.request)?;
            if !self.addresses.allows_url(request.url()) {
                return Err(format!("{} is not an address to log in at", request.url()).into());
            }
            *request.timeout_mut() = Some(REQUEST_TIME);
            let mut response =
                self.client.execute(request).await.map_err(reqwest::Error::without_url)?;
            let mut answer = ::http::Response::new(Vec::new());
            (*answer.status_mut(), *answer.headers_mut()) =
                (response.status(), response.headers().clone());
            while let Some(chunk) = response.chunk().await? {
                answer.body_mut().extend(chunk);
                if answer.body().len() > MOST_BYTES {
                    return Err("the answer is too long".into());
                }
            }
            Ok(answer)
        })
    }
}
