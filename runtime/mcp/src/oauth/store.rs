//! Stores tokens on disk, in a private file for each server URL. Every token that is read or
//! written here is registered as a secret to mask.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use reqwest::Url;
use rmcp::transport::{AuthError, CredentialRefreshGuard, CredentialStore, StoredCredentials};
use serde::{Deserialize, Serialize};
use troupe_core::{Digest, Secrets};
use troupe_journal::disk;
use troupe_tools::HostEnv;

use crate::config::write_atomically;

const FOLDER: &str = "mcp-logins";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StoredLogin {
    pub(super) credentials: Option<StoredCredentials>,
    #[serde(flatten)]
    pub(super) refresh_params: RefreshParams,
    /// The scopes to ask for at the next login, because the server has demanded them.
    pub(super) wanted_scopes: Vec<String>,
}

/// The facts from a login that a token refresh needs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct RefreshParams {
    /// The secret that the client received when it registered.
    pub(super) client_secret: Option<String>,
    /// The server's `WWW-Authenticate` header, which may be the only source of its token issuer.
    pub(super) challenge: Option<String>,
    /// The authorization server that the server named, if its metadata gave a trusted other name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) advertised_issuer: Option<String>,
}

pub(super) struct TokenStore {
    file: PathBuf,
    secrets: Secrets,
    /// Saved together with the tokens.
    pub(super) refresh_params: RefreshParams,
}

/// Masks the stored tokens of every server, since an agent can read the files of servers that it
/// does not use.
pub fn mask_stored_tokens(host_env: &HostEnv) {
    for file in fs::read_dir(host_env.home().join(FOLDER)).into_iter().flatten().flatten() {
        let _ = read(&file.path(), &host_env.secrets);
    }
}

impl TokenStore {
    pub(super) fn new(host_env: &HostEnv, url: &Url) -> Self {
        let file = host_env.home().join(FOLDER).join(format!("{}.json", Digest::of(url.as_str())));
        Self { file, secrets: host_env.secrets.clone(), refresh_params: RefreshParams::default() }
    }

    pub(super) fn read(&self) -> io::Result<StoredLogin> {
        read(&self.file, &self.secrets)
    }

    pub(super) fn remove(&self) -> io::Result<bool> {
        match fs::remove_file(&self.file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true),
        }
    }

    /// Makes the next login ask for `scope`, in addition to the scopes already granted.
    pub(super) async fn request_scope(&self, scope: &str) -> io::Result<()> {
        let _lock = self.lock().await?;
        let mut login = self.read()?;
        let granted =
            login.credentials.iter().flat_map(|credentials| credentials.granted_scopes.clone());
        login.wanted_scopes = granted.chain(scope.split_whitespace().map(Into::into)).collect();
        self.write(&login)
    }

    fn write(&self, login: &StoredLogin) -> io::Result<()> {
        login.mask(&self.secrets);
        self.make_folder()?;
        write_atomically(&self.file, &serde_json::to_vec_pretty(login)?, 0o600)
    }

    /// Locks the file across processes, because a refresh token may work only once.
    async fn lock(&self) -> io::Result<File> {
        self.make_folder()?;
        let lock = File::create(self.file.with_extension("lock"))?;
        tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await?
    }

    fn make_folder(&self) -> io::Result<()> {
        disk::make_private_folder(&self.file.with_file_name(""))
    }

    fn to_auth_error(&self) -> impl Fn(io::Error) -> AuthError {
        |error| AuthError::CredentialStoreError(format!("{}: {error}", self.file.display()))
    }
}

fn read(file: &Path, secrets: &Secrets) -> io::Result<StoredLogin> {
    let login = match fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => StoredLogin::default(),
        bytes => serde_json::from_slice(&bytes?)?,
    };
    login.mask(secrets);
    Ok(login)
}

impl StoredLogin {
    fn mask(&self, secrets: &Secrets) {
        let tokens = self.credentials.as_ref().map(|credentials| &credentials.token_response);
        let tokens = serde_json::to_value(tokens).unwrap_or_default();
        let tokens =
            ["access_token", "refresh_token", "id_token"].map(|field| tokens[field].as_str());
        secrets.add_keys(
            tokens.into_iter().flatten().chain(self.refresh_params.client_secret.as_deref()),
        );
    }
}

#[async_trait::async_trait]
impl CredentialStore for TokenStore {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().map_err(self.to_auth_error())?.credentials)
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let login = StoredLogin {
            credentials: Some(credentials),
            refresh_params: self.refresh_params.clone(),
            ..self.read().unwrap_or_default()
        };
        self.write(&login).map_err(self.to_auth_error())
    }

    /// Does nothing. rmcp calls this when a server names another issuer, which can appear to happen
    /// during an outage. Only the user may log out.
    async fn clear(&self) -> Result<(), AuthError> {
        Ok(())
    }

    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        Ok(Some(CredentialRefreshGuard::new(self.lock().await.map_err(self.to_auth_error())?)))
    }
}
