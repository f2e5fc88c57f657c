//! The stored form of a session's or a fleet's runtime and options.
//!
//! Any value that is not known to be harmless is stored as its salted digest. The value is found
//! again in this daemon's vault or, after a restart, in the context of a client that has the same
//! value.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs, io};

use serde::{Deserialize, Serialize};
use troupe_actors::{SessionId, SessionOptions};

use super::secrets::{self, Secrecy};
use super::vault::{SecretVault, salted_digest};
use crate::protocol::{Context, Fault, FaultKind, RunOutcome, Servers};
use crate::state::runtimes::{ProjectRuntime, RuntimeKey};

const FORMAT: u32 = 1;

/// Names a session or a fleet.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum WorkId {
    Session(SessionId),
    Fleet(String),
}

impl fmt::Display for WorkId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Session(id) => write!(formatter, "session {id}"),
            Self::Fleet(id) => write!(formatter, "fleet {id}"),
        }
    }
}

/// The next release's daemon reads these records, so fields may be added but not renamed or
/// removed.
#[derive(Serialize, Deserialize)]
pub(crate) struct RecoveryRecord {
    format: u32,
    work: WorkId,
    /// A session's options.
    #[serde(rename = "terms")]
    options: SessionOptions,
    /// How an evicted session's last run ended.
    #[serde(rename = "last")]
    last_run: Option<RunOutcome>,
    /// The id of the client that opened the session.
    #[serde(rename = "patron")]
    opened_by: u64,
    salt: String,
    folder: PathBuf,
    cwd: Option<PathBuf>,
    trust: bool,
    mcp_config: Vec<PathBuf>,
    env: Option<BTreeMap<String, StoredValue>>,
    settings: Vec<StoredValue>,
    servers: BTreeMap<String, StoredValue>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredValue {
    Plain(String),
    /// Work cannot resume without a secret that is `needed`.
    Secret {
        blake3: String,
        needed: bool,
    },
}

/// A record's runtime key, with its secrets put back.
pub(crate) struct RestoredKey {
    pub(crate) key: RuntimeKey,
    /// The variables and servers that are left out because their secrets were not found.
    pub(crate) omitted: Vec<String>,
}

impl RecoveryRecord {
    /// Puts the secrets of `project` into `vault`.
    pub(super) fn new(work: WorkId, project: &ProjectRuntime, vault: &SecretVault) -> Self {
        let RuntimeKey { context, folder, servers } = project.key();
        let store = |text: &str, secrecy| {
            let is_masked = project.runtime().mask_secrets(text) != text;
            let needed = is_masked || secrecy == Secrecy::Required;
            if !needed && secrecy == Secrecy::Plain {
                return StoredValue::Plain(text.into());
            }
            StoredValue::Secret { blake3: vault.insert(text), needed }
        };
        let store_variable = |(name, value): (&String, &String)| {
            (name.clone(), store(value, secrets::classify_variable(name, value)))
        };
        let store_setting = |setting: &String| store(setting, secrets::classify_setting(setting));

        let mut stored_servers = BTreeMap::new();
        for (name, entry) in servers {
            let mut stored = store(&entry.to_string(), secrets::classify_server(entry));
            // No `hello` carries a server's entry, so waiting for one would be futile.
            if let StoredValue::Secret { needed, .. } = &mut stored {
                *needed = false;
            }
            stored_servers.insert(name.clone(), stored);
        }

        Self {
            format: FORMAT,
            work,
            options: SessionOptions::default(),
            last_run: None,
            opened_by: 0,
            salt: vault.salt().into(),
            folder: folder.clone(),
            cwd: context.cwd.clone(),
            trust: context.trust,
            mcp_config: context.mcp_config.clone(),
            env: context.env.as_ref().map(|env| env.iter().map(store_variable).collect()),
            settings: context.settings.iter().map(store_setting).collect(),
            servers: stored_servers,
        }
    }

    /// Adds what only a session has.
    pub(crate) fn with_session(
        self,
        options: SessionOptions,
        opened_by: u64,
        last_run: Option<RunOutcome>,
    ) -> Self {
        Self { options, opened_by, last_run, ..self }
    }

    pub(super) fn read(path: &Path) -> io::Result<Self> {
        let record: Self = serde_json::from_slice(&fs::read(path)?)?;
        if record.format > FORMAT {
            return Err(io::Error::other("a later release of Troupe wrote it"));
        }
        Ok(record)
    }

    pub(crate) fn work(&self) -> &WorkId {
        &self.work
    }

    pub(crate) fn options(&self) -> &SessionOptions {
        &self.options
    }

    pub(crate) fn last_run(&self) -> Option<&RunOutcome> {
        self.last_run.as_ref()
    }

    /// The id of the client that opened the session.
    pub(crate) fn opened_by(&self) -> u64 {
        self.opened_by
    }

    /// Fails if a needed secret is in neither `vault` nor `client_context`.
    pub(super) fn restore_key(
        &self,
        vault: Option<&SecretVault>,
        client_context: &Context,
    ) -> Result<RestoredKey, Fault> {
        let mut restorer = ValueRestorer::new(vault, &self.salt, client_context);
        let env = self.env.as_ref().map(|env| restorer.restore_named(env));
        let server_texts = restorer.restore_named(&self.servers);
        let settings = restorer.restore_settings(&self.settings);
        let omitted = restorer.finish()?;

        let mut servers = Servers::new();
        for (name, text) in server_texts {
            if let Ok(entry) = text.parse() {
                servers.insert(name, entry);
            }
        }
        let context = Arc::new(Context {
            cwd: self.cwd.clone(),
            env,
            settings,
            trust: self.trust,
            mcp_config: self.mcp_config.clone(),
        });
        let key = RuntimeKey { context, folder: self.folder.clone(), servers };
        Ok(RestoredKey { key, omitted })
    }
}

/// Turns stored values back into text, and lists those that it cannot find.
struct ValueRestorer<'a> {
    vault: Option<&'a SecretVault>,
    salt: &'a str,
    client_context: &'a Context,
    /// The client's variables and settings by their digests, computed when first needed.
    client_values: OnceCell<HashMap<String, &'a str>>,
    missing_optional: Vec<String>,
    missing_needed: Vec<String>,
}

impl<'a> ValueRestorer<'a> {
    fn new(vault: Option<&'a SecretVault>, salt: &'a str, client_context: &'a Context) -> Self {
        Self {
            vault,
            salt,
            client_context,
            client_values: OnceCell::new(),
            missing_optional: Vec::new(),
            missing_needed: Vec::new(),
        }
    }

    fn restore_named(
        &mut self,
        values: &BTreeMap<String, StoredValue>,
    ) -> BTreeMap<String, String> {
        let mut restored = BTreeMap::new();
        for (name, value) in values {
            if let Some(text) = self.find(value) {
                restored.insert(name.clone(), text);
            } else if matches!(value, StoredValue::Secret { needed: true, .. }) {
                self.missing_needed.push(format!("${name}"));
            } else {
                self.missing_optional.push(name.clone());
            }
        }
        restored
    }

    fn restore_settings(&mut self, settings: &[StoredValue]) -> Vec<String> {
        let restored: Vec<_> = settings.iter().filter_map(|setting| self.find(setting)).collect();
        if restored.len() < settings.len() {
            self.missing_needed.push("--set".into());
        }
        restored
    }

    /// Returns the names of the optional values that are missing.
    fn finish(self) -> Result<Vec<String>, Fault> {
        if self.missing_needed.is_empty() {
            return Ok(self.missing_optional);
        }
        let needed = self.missing_needed.join(", ");
        Err(FaultKind::Refused
            .with_message(format_args!("it waits for a client with the same {needed}")))
    }

    fn find(&self, value: &StoredValue) -> Option<String> {
        let digest = match value {
            StoredValue::Plain(text) => return Some(text.clone()),
            StoredValue::Secret { blake3, .. } => blake3,
        };
        if let Some(secret) = self.vault.and_then(|vault| vault.get(digest)) {
            return Some(secret);
        }

        let client_values = self.client_values.get_or_init(|| {
            let variables = self.client_context.env.iter().flat_map(BTreeMap::values);
            let texts = variables.chain(&self.client_context.settings);
            texts.map(|text| (salted_digest(self.salt, text), text.as_str())).collect()
        });
        client_values.get(digest).map(|text| text.to_string())
    }
}
