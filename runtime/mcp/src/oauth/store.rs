//! Tokens on disk: a private file for each URL. Whatever is read or written here is masked from then on.

use std::fs::{
    File, {self},
};
use std::io::{
    ErrorKind, {self},
};
use std::path::{Path, PathBuf};

use reqwest::Url;
use rmcp::transport::{AuthError, CredentialRefreshGuard, CredentialStore, StoredCredentials};
use serde::{Deserialize, Serialize};
use troupe_core::{Digest, Secrets};
use troupe_journal::disk;
use troupe_tools::Machine;

use crate::config::replace;

const FOLDER: &str = "mcp-logins";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Login {
    pub(super) credentials: Option<StoredCredentials>,
    #[serde(flatten)]
    pub(super) terms: Terms,
    /// What the server has since found missing.
    pub(super) wanted_scopes: Vec<String>,
}

/// What a refresh needs to know of the login.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Terms {
    /// What the server gave the client when it registered.
    pub(super) client_secret: Option<String>,
    /// The server's `WWW-Authenticate`, which may be all that says who issues its tokens.
    pub(super) challenge: Option<String>,
}

pub(super) struct Store {
    file: PathBuf,
    secrets: Secrets,
    /// To be saved with the tokens.
    pub(super) terms: Terms,
}

/// Masks the tokens of every server, since an agent can read the files of those that it does not use.
pub fn mask_stored_tokens(machine: &Machine) {
    for file in fs::read_dir(machine.home().join(FOLDER)).into_iter().flatten().flatten() {
        let _ = read(&file.path(), &machine.secrets);
    }
}

impl Store {
    pub(super) fn new(machine: &Machine, url: &Url) -> Self {
        let file = machine.home().join(FOLDER).join(format!("{}.json", Digest::of(url.as_str())));
        Self { file, secrets: machine.secrets.clone(), terms: Terms::default() }
    }

    pub(super) fn read(&self) -> io::Result<Login> {
        read(&self.file, &self.secrets)
    }

    pub(super) fn remove(&self) -> io::Result<bool> {
        match fs::remove_file(&self.file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true),
        }
    }

    /// Has the next login ask for `scope`, beside all that this one has.
    pub(super) async fn want(&self, scope: &str) -> io::Result<()> {
        let (_lock, mut login) = (self.lock().await?, self.read()?);
        let granted = login.credentials.iter().flat_map(|it| it.granted_scopes.clone());
        login.wanted_scopes = granted.chain(scope.split_whitespace().map(Into::into)).collect();
        self.write(&login)
    }

    fn write(&self, login: &Login) -> io::Result<()> {
        login.mask(&self.secrets);
        self.make_folder()?;
        replace(&self.file, &serde_json::to_vec_pretty(login)?, 0o600)
    }

    /// A refresh token may work only once, so processes take turns.
    async fn lock(&self) -> io::Result<File> {
        self.make_folder()?;
        let lock = File::create(self.file.with_extension("lock"))?;
        tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await?
    }

    fn make_folder(&self) -> io::Result<()> {
        disk::make_private_folder(&self.file.with_file_name(""))
    }

    fn failed(&self) -> impl Fn(io::Error) -> AuthError {
        |error| AuthError::CredentialStoreError(format!("{}: {error}", self.file.display()))
    }
}

fn read(file: &Path, secrets: &Secrets) -> io::Result<Login> {
    let login = match fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Login::default(),
        bytes => serde_json::from_slice(&bytes?)?,
    };
    login.mask(secrets);
    Ok(login)
}

impl Login {
    fn mask(&self, secrets: &Secrets) {
        let tokens = self.credentials.as_ref().map(|it| &it.token_response);
        let tokens = serde_json::to_value(tokens).unwrap_or_default();
        let tokens = ["access_token", "refresh_token", "id_token"].map(|it| tokens[it].as_str());
        secrets.add(tokens.into_iter().flatten().chain(self.terms.client_secret.as_deref()));
    }
}

#[async_trait::async_trait]
impl CredentialStore for Store {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().map_err(self.failed())?.credentials)
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let (credentials, terms) = (Some(credentials), self.terms.clone());
        let login = Login { credentials, terms, ..self.read().unwrap_or_default() };
        self.write(&login).map_err(self.failed())
    }

    /// rmcp asks for this when a server names another issuer, as it seems to during an outage. Only
    /// the user logs out.
    async fn clear(&self) -> Result<(), AuthError> {
        Ok(())
    }

    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        Ok(Some(CredentialRefreshGuard::new(self.lock().await.map_err(self.failed())?)))
    }
}
