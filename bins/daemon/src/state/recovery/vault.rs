//! The secrets that recovery records refer to, kept in this daemon's memory.

use std::io;

use dashmap::DashMap;

pub(super) struct SecretVault {
    salt: String,
    secrets_by_digest: DashMap<String, String>,
}

impl SecretVault {
    pub(super) fn new() -> io::Result<Self> {
        let salt = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self { salt: salt.to_string(), secrets_by_digest: DashMap::new() })
    }

    pub(super) fn salt(&self) -> &str {
        &self.salt
    }

    /// Keeps `secret`, and returns its digest.
    pub(super) fn insert(&self, secret: &str) -> String {
        let digest = salted_digest(&self.salt, secret);
        self.secrets_by_digest.entry(digest.clone()).or_insert_with(|| secret.into());
        digest
    }

    pub(super) fn get(&self, digest: &str) -> Option<String> {
        self.secrets_by_digest.get(digest).map(|secret| secret.clone())
    }
}

pub(super) fn salted_digest(salt: &str, text: &str) -> String {
    blake3::Hasher::new().update(salt.as_bytes()).update(text.as_bytes()).finalize().to_string()
}
