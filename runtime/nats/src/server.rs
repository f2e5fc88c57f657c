//! The address of a server, and the credentials for it.

use std::path::{Path, PathBuf};

use async_nats::{ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;
use troupe_core::text;
use troupe_journal::disk;
use url::Url;

use crate::error::{NatsError, Result};

/// A NATS server's address and credentials. The fields match the options of the `nats` command.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct NatsServer {
    /// One URL, or several separated by commas. A URL may contain `USER:PASSWORD@` or `TOKEN@`.
    pub url: String,
    /// A user name, or a token if there is no password.
    pub user: Option<String>,
    /// The user's password.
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

impl NatsServer {
    /// The server at `url`, with no other settings.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    /// The server's URLs without their credentials, for messages.
    pub fn redacted_url(&self) -> String {
        let mut redacted = Vec::new();
        for mut url in self.urls().unwrap_or_default() {
            let _ = url.set_username("");
            let _ = url.set_password(None);
            redacted.push(url.to_string());
        }
        redacted.join(",")
    }

    /// The password or token, which must be hidden from agents.
    pub fn secret(&self) -> Option<String> {
        let (user, password) = self.user_and_password();
        password.or(user)
    }

    /// The files that agents must not read.
    pub fn private_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.creds.iter().chain(&self.nkey).chain(self.identity.iter().map(|(_, key)| key))
    }

    fn urls(&self) -> Result<Vec<Url>> {
        let parse = |given: &str| {
            let scheme = if given.contains("://") { "" } else { "nats://" };
            let url = Url::parse(&format!("{scheme}{given}")).ok()?;
            (["nats", "tls"].contains(&url.scheme()) && url.has_host()).then_some(url)
        };
        let advice = "a NATS server is named like nats://HOST:4222 or tls://HOST:4222, and \
                      several with commas";
        let urls = self.url.split(',').map(|url| parse(url.trim()));
        urls.collect::<Option<_>>().ok_or(NatsError::Setting(advice.into()))
    }

    /// The user name and password. Those in a URL win, and are extracted here because the client
    /// ignores them.
    fn user_and_password(&self) -> (Option<String>, Option<String>) {
        let decoded = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        match self.urls().unwrap_or_default().iter().find(|url| !url.username().is_empty()) {
            Some(url) => (Some(decoded(url.username())), url.password().map(decoded)),
            None => (self.user.clone(), self.password.clone()),
        }
    }

    pub(crate) fn addresses(&self) -> Result<Vec<ServerAddr>> {
        let address =
            |url| ServerAddr::from_url(url).map_err(|error| NatsError::Setting(error.to_string()));
        self.urls()?.into_iter().map(address).collect()
    }

    pub(crate) fn connect_options(&self) -> Result<ConnectOptions> {
        let mut options = match self.user_and_password() {
            (Some(user), Some(password)) => ConnectOptions::with_user_and_password(user, password),
            (Some(token), None) => ConnectOptions::with_token(token),
            (None, _) => ConnectOptions::new(),
        };
        if let Some(path) = &self.creds {
            options =
                options.credentials(&read_text(path)?).map_err(|error| file_error(path, error))?;
        }
        if let Some(path) = &self.nkey {
            let text = read_text(path)?;
            let seed = text.split_whitespace().find(|word| word.starts_with("SU"));
            options = options
                .nkey(seed.ok_or_else(|| file_error(path, "it has no user's seed, SU…"))?.into());
        }
        if let Some(path) = &self.ca {
            // Files are read first so that an error names the file.
            read_text(path)?;
            options = options.add_root_certificates(path.clone());
        }
        if let Some((certificate, key)) = &self.identity {
            read_text(certificate)?;
            read_text(key)?;
            options = options.add_client_certificate(certificate.clone(), key.clone());
        }
        // A user who gives a certificate does not intend to log in over plain text.
        Ok(options.require_tls(self.ca.is_some() || self.identity.is_some()))
    }
}

fn read_text(path: &Path) -> Result<String> {
    let bytes = disk::read(path).map_err(|error| file_error(path, error))?;
    Ok(text::decode(&bytes).replace("\r\n", "\n"))
}

fn file_error(path: &Path, problem: impl std::fmt::Display) -> NatsError {
    NatsError::Setting(format!("cannot use {}: {problem}", path.display()))
}
