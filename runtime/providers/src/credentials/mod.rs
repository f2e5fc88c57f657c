//! Credentials that are fetched, and have to be renewed.
//!
//! A [`CredentialSource`] only knows how to get one. A [`CredentialCache`] decides when, for all
//! the sessions of a runtime.

mod cache;
pub(crate) mod entra;
pub(crate) mod google;
pub(crate) mod key_command;
mod program;
mod token;
mod token_service;
mod writable_folders;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;
use troupe_core::{Secrets, text};

pub(crate) use self::cache::{CachedCredential, CredentialCache, CredentialCaches};
pub(crate) use self::token::jwt_expiry;
pub(crate) use self::writable_folders::WritableFolders;
use crate::env::Env;
use crate::http::HttpClient;

/// How long before its expiry a credential is renewed.
pub(crate) const RENEWAL_MARGIN: Duration = Duration::from_mins(5);
/// The most that is read from a file, a program or a token service.
const MAX_INPUT_BYTES: usize = 64 * 1024;

/// A way to get a credential.
pub(crate) trait CredentialSource: Send + Sync {
    /// Gets a new credential. It must give up within a time limit of its own.
    fn fetch(&self) -> BoxFuture<'_, Result<Credential, FetchError>>;

    /// What messages call the credential, such as "your AWS credentials".
    fn name(&self) -> String;

    /// What the user can do if the provider rejects the credential.
    fn advice(&self) -> &'static str;
}

/// What a source may use of its runtime.
#[derive(Clone)]
pub(crate) struct SourceContext {
    pub(crate) env: Env,
    pub(crate) http: Arc<HttpClient>,
    pub(crate) secrets: Secrets,
    pub(crate) writable_folders: WritableFolders,
}

pub(crate) struct Credential {
    pub(crate) secret: Secret,
    pub(crate) expires_at: Option<SystemTime>,
    pub(crate) renew_at: Option<SystemTime>,
    /// On Google Cloud: the project to use, if the settings name none.
    pub(crate) project: Option<String>,
    /// On Google Cloud: the project whose quota is used.
    pub(crate) quota_project: Option<String>,
}

pub(crate) enum Secret {
    /// It is sent wherever the provider takes a key.
    Key(String),
    /// It is sent as a bearer token.
    Token(String),
    /// It signs the request.
    Aws(aws_credential_types::Credentials),
}

/// Why a source gave no credential.
#[derive(Clone, Debug)]
pub(crate) struct FetchError {
    pub(crate) message: String,
    /// Whether the cause is known to be one that passes, such as a token service that is down.
    pub(crate) is_transient: bool,
}

impl Credential {
    pub(crate) fn new(secret: Secret, expires_at: Option<SystemTime>) -> Self {
        // A credential that lives for less than the margin must not be renewed for every request.
        let renew_at = expires_at.map(|expiry| {
            let lifetime = expiry.duration_since(SystemTime::now()).unwrap_or_default();
            expiry - RENEWAL_MARGIN.min(lifetime / 2)
        });
        Self { secret, expires_at, renew_at, project: None, quota_project: None }
    }
}

impl Secret {
    /// What tells this secret from another of the same source.
    fn id(&self) -> &str {
        match self {
            Self::Key(text) | Self::Token(text) => text,
            Self::Aws(keys) => keys.access_key_id(),
        }
    }

    /// The texts that must never be shown.
    pub(crate) fn texts(&self) -> Vec<&str> {
        match self {
            Self::Key(text) | Self::Token(text) => vec![text],
            Self::Aws(keys) => {
                keys.session_token().into_iter().chain([keys.secret_access_key()]).collect()
            }
        }
    }
}

impl FetchError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), is_transient: false }
    }

    /// Puts `context` in front of the message.
    fn with_context(self, context: &str) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }
}

/// Fails if `variable`, which should name a file, seems to hold a credential itself. Other errors
/// quote the path, and would give the credential away.
fn require_path_in(variable: &str, env: &Env) -> Result<(), FetchError> {
    const MAX_NAME_BYTES: usize = 255;
    const MIN_TOKEN_BYTES: usize = 32;

    let value = env.var(variable).unwrap_or_default();
    let is_document = value.contains(['{', '\n']) || value.len() > MAX_NAME_BYTES;
    let is_token =
        value.len() >= MIN_TOKEN_BYTES && !value.contains('/') && !value.ends_with(".json");
    if (is_document || is_token) && !env.path(variable).is_some_and(|path| path.exists()) {
        return Err(FetchError::new(format!(
            "{variable} must be the path of a file, but seems to hold the file's content"
        )));
    }
    Ok(())
}

/// Reads a small text file. A pipe is refused, since reading it could block for ever.
fn read_file(path: &Path) -> Result<String, FetchError> {
    let read = || {
        let metadata = path.metadata()?;
        if !metadata.is_file() || metadata.len() > MAX_INPUT_BYTES as u64 {
            return Err(io::Error::other("it is not a regular file of at most 64 KiB"));
        }
        std::fs::read(path)
    };
    match read() {
        Ok(bytes) => Ok(text::decode(&bytes).trim_start_matches('\u{feff}').to_owned()),
        Err(error) => Err(FetchError::new(format!("cannot read {}: {error}", path.display()))),
    }
}
