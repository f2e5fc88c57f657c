//! Where the server is, and how to log in to it.

use std::path::{Path, PathBuf};

use async_nats::{ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;
use troupe_core::text;
use troupe_journal::disk;
use url::Url;

use crate::error::{NatsError, Result};

/// A NATS server, with what the `nats` command would be given for it.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Server {
    /// One URL, or several with commas. It may have `USER:PASSWORD@` or `TOKEN@`.
    pub url: String,
    /// A user's name, or with no password a token.
    pub user: Option<String>,
    /// That user's password.
    pub password: Option<String>,
    /// A file with a JWT and its seed.
    pub creds: Option<PathBuf>,
    /// A file with an NKey's seed.
    pub nkey: Option<PathBuf>,
    /// The authority that signed the server's certificate, if not one of the system's.
    pub ca: Option<PathBuf>,
    /// A certificate for the client, and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Server {
    /// The one at `url`.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    /// Its URLs without their credentials.
    pub fn shown(&self) -> String {
        let bare = |mut url: Url| {
            let _ = (url.set_username(""), url.set_password(None));
            url.to_string()
        };
        Vec::from_iter(self.urls().unwrap_or_default().into_iter().map(bare)).join(",")
    }

    /// Its password or token, which agents must not learn.
    pub fn secret(&self) -> Option<String> {
        let (user, password) = self.login();
        password.or(user)
    }

    /// The files that agents must not read.
    pub fn private_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.creds.iter().chain(&self.nkey).chain(self.identity.iter().map(|it| &it.1))
    }

    fn urls(&self) -> Result<Vec<Url>> {
        let parse = |given: &str| {
            let scheme = if given.contains("://") { "" } else { "nats://" };
            let url = Url::parse(&format!("{scheme}{given}")).ok()?;
            (["nats", "tls"].contains(&url.scheme()) && url.has_host()).then_some(url)
        };
        let wrong = "a NATS server is named like nats://HOST:4222 or tls://HOST:4222, and several with commas";
        let urls = self.url.split(',').map(|it| parse(it.trim()));
        urls.collect::<Option<_>>().ok_or(NatsError::Setting(wrong.into()))
    }

    /// The client takes no credentials from a URL by itself.
    fn login(&self) -> (Option<String>, Option<String>) {
        let decoded = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        match self.urls().unwrap_or_default().iter().find(|it| !it.username().is_empty()) {
            Some(url) => (Some(decoded(url.username())), url.password().map(decoded)),
            None => (self.user.clone(), self.password.clone()),
        }
    }

    pub(crate) fn addresses(&self) -> Result<Vec<ServerAddr>> {
        let address =
            |url| ServerAddr::from_url(url).map_err(|it| NatsError::Setting(it.to_string()));
        self.urls()?.into_iter().map(address).collect()
    }

    pub(crate) fn options(&self) -> Result<ConnectOptions> {
        let mut options = match self.login() {
            (Some(user), Some(password)) => ConnectOptions::with_user_and_password(user, password),
            (Some(token), None) => ConnectOptions::with_token(token),
            (None, _) => ConnectOptions::new(),
        };
        if let Some(path) = &self.creds {
            options = options.credentials(&read(path)?).map_err(|error| wrong(path, error))?;
        }
        if let Some(path) = &self.nkey {
            let text = read(path)?;
            let seed = text.split_whitespace().find(|it| it.starts_with("SU"));
            options =
                options.nkey(seed.ok_or_else(|| wrong(path, "it has no user's seed, SU…"))?.into());
        }
        if let Some(path) = &self.ca {
            options = read(path).map(|_| options.add_root_certificates(path.clone()))?;
        }
        if let Some((certificate, key)) = &self.identity {
            read(certificate).and(read(key))?;
            options = options.add_client_certificate(certificate.clone(), key.clone());
        }
        // Whoever names a certificate does not mean to log in over plain text.
        Ok(options.require_tls(self.ca.is_some() || self.identity.is_some()))
    }
}

fn read(path: &Path) -> Result<String> {
    let bytes = disk::read(path).map_err(|error| wrong(path, error))?;
    Ok(text::decode(&bytes).replace("\r\n", "\n"))
}

fn wrong(path: &Path, problem: impl std::fmt::Display) -> NatsError {
    NatsError::Setting(format!("cannot use {}: {problem}", path.display()))
}
