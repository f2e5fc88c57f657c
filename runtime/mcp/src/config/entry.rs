//! One server's entry in a config file, and its validation.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use reqwest::Url;
use reqwest::header::HeaderValue;
use serde::Deserialize;
use serde_json::Value;
use troupe_core::text;

use super::{Connector, HttpConfig, OAuthClient, ServerSpec, StdioConfig, Transport, Variables};

/// A variable or a header whose name ends with one of these holds a secret.
const CREDENTIAL_SUFFIXES: [&str; 6] =
    ["key", "token", "secret", "password", "auth", "authorization"];

/// A server's entry, as written in a config file.
#[derive(Clone)]
pub struct ServerEntry {
    /// The server's name.
    pub name: String,
    /// The file that holds the entry.
    pub file: PathBuf,
    fields: Value,
    connector: Option<Connector>,
}

/// Why a server cannot be started as it is written.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum EntryError {
    #[error("{0}")]
    Shape(String),
    #[error("it needs either a `command` or a `url`, as its `type` says if it has one")]
    NoCommandOrUrl,
    #[error("the `type` {0:?} is not known; use \"stdio\" or \"http\"")]
    UnknownType(String),
    #[error(
        "the old SSE transport is not supported; use \"type\": \"http\" with the server's \
         streamable URL, which often ends in /mcp"
    )]
    Sse,
    #[error("the variable {0} is not set")]
    Unset(String),
    #[error(
        "{0} holds a provider's key, which a project's servers are not given; to give it, list the \
         server in your own mcp.json"
    )]
    ProviderKey(String),
    #[error("its `url` must start with https:// or http://")]
    Url,
    #[error("the header {0:?} has a character that HTTP does not allow")]
    Header(String),
}

/// The keys that Troupe reads. Other keys are ignored, since they belong to other clients.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    args: Option<Vec<Value>>,
    env: Option<BTreeMap<String, Value>>,
    cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    headers: Option<BTreeMap<String, Value>>,
    #[serde(default)]
    oauth: Value,
    #[serde(rename = "disabled")]
    _disabled: Option<bool>,
    #[serde(alias = "excludeTools")]
    disabled_tools: Option<Vec<String>>,
    #[serde(alias = "includeTools")]
    enabled_tools: Option<Vec<String>>,
}

impl ServerEntry {
    /// The server `name`, which `fields` describe in `file`.
    pub fn new(name: String, file: &Path, fields: Value) -> Self {
        Self { name, file: file.into(), fields, connector: None }
    }

    /// The server `name`, which the embedding program serves itself.
    pub fn in_process(name: String, connector: Connector) -> Self {
        Self {
            name,
            file: PathBuf::new(),
            fields: serde_json::json!({}),
            connector: Some(connector),
        }
    }

    /// Whether the entry is disabled.
    pub fn is_disabled(&self) -> bool {
        self.fields["disabled"] == true || self.fields["enabled"] == false
    }

    /// The server's command line, or its URL without the query, which may hold a key. Variables are
    /// not expanded.
    pub fn command_or_url(&self) -> String {
        match self.parse_fields() {
            Ok(Fields { command: Some(command), args, .. }) => {
                let mut words = vec![command];
                words.extend(args.iter().flatten().map(as_text));
                words.join(" ")
            }
            Ok(Fields { url: Some(url), .. }) => url.split('?').next().unwrap_or_default().into(),
            _ => String::new(),
        }
    }

    /// Validates the entry and expands its variables.
    pub fn resolve(&self, variables: &Variables<'_>) -> Result<ServerSpec, EntryError> {
        let fields = self.parse_fields()?;
        let transport = match (fields.kind.as_deref(), &fields.command, &fields.url) {
            _ if let Some(connector) = &self.connector => Transport::Stream(connector.clone()),
            (Some("sse"), ..) => return Err(EntryError::Sse),
            (Some("stdio"), Some(command), _) | (None, Some(command), None) => {
                Transport::Stdio(fields.to_local(command, variables)?)
            }
            (Some("http" | "streamable-http" | "streamableHttp"), _, Some(url))
            | (None, None, Some(url)) => Transport::Http(fields.to_remote(url, variables)?),
            (None | Some("stdio" | "http"), ..) => return Err(EntryError::NoCommandOrUrl),
            (Some(other), ..) => return Err(EntryError::UnknownType(other.into())),
        };
        Ok(ServerSpec {
            name: self.name.clone(),
            transport,
            disabled_tools: fields.disabled_tools.unwrap_or_default(),
            enabled_tools: fields.enabled_tools,
        })
    }

    /// The secrets in the entry's variables and headers, even if the server will not be started.
    pub fn secrets(&self, variables: &Variables<'_>) -> Vec<String> {
        let tables = ["env", "headers", "oauth"].map(|key| self.fields[key].as_object());
        let mut secrets = Vec::new();
        for (name, value) in tables.into_iter().flatten().flatten() {
            let name = name.to_lowercase();
            if CREDENTIAL_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
                && let Some(value) = value.as_str()
                && let Ok(value) = variables.expand(value)
                && let Some(secret) = secret_part(&value)
            {
                secrets.push(secret.to_owned());
            }
        }
        secrets
    }

    fn parse_fields(&self) -> Result<Fields, EntryError> {
        deserialize(&self.fields)
    }
}

impl Fields {
    fn to_local(
        &self,
        command: &str,
        variables: &Variables<'_>,
    ) -> Result<StdioConfig, EntryError> {
        let expand_path = |text: &str| match text.strip_prefix("~/") {
            Some(rest) => variables.expand(&format!("${{HOME}}/{rest}")),
            None => variables.expand(text),
        };
        let args = self.args.iter().flatten().map(|arg| variables.expand(&as_text(arg)));
        Ok(StdioConfig {
            command: expand_path(command)?,
            args: args.collect::<Result<_, _>>()?,
            env: expand_table(self.env.as_ref(), variables)?,
            cwd: variables.project.join(expand_path(self.cwd.as_deref().unwrap_or_default())?),
        })
    }

    fn to_remote(&self, url: &str, variables: &Variables<'_>) -> Result<HttpConfig, EntryError> {
        let url = match Url::parse(variables.expand(url)?.trim()) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => url,
            _ => return Err(EntryError::Url),
        };
        let raw_headers = expand_table(self.headers.as_ref(), variables)?;

        let mut oauth: OAuthClient =
            if self.oauth.is_object() { deserialize(&self.oauth)? } else { OAuthClient::default() };
        let texts = [&mut oauth.client_id, &mut oauth.client_secret, &mut oauth.trusted_issuer];
        for text in texts.into_iter().flatten() {
            *text = variables.expand(text)?;
        }

        let mut headers = Vec::new();
        for (name, value) in raw_headers {
            let (Ok(header), Ok(mut value)) = (name.parse(), HeaderValue::from_str(value.trim()))
            else {
                return Err(EntryError::Header(name));
            };
            value.set_sensitive(true);
            headers.push((header, value));
        }
        Ok(HttpConfig { url, headers, oauth })
    }
}

fn deserialize<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, EntryError> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        // The message leaves out the value that was found, which may be a secret.
        let message = text::with_suggestion(&error.inner().to_string());
        EntryError::Shape(match (message.rsplit_once(", expected "), error.path().iter().next()) {
            (Some((_, expected)), Some(_)) => format!("`{}` must be {expected}", error.path()),
            (Some((_, expected)), None) => format!("it must have {expected}"),
            (None, _) => message,
        })
    })
}

fn expand_table(
    table: Option<&BTreeMap<String, Value>>,
    variables: &Variables<'_>,
) -> Result<Vec<(String, String)>, EntryError> {
    let pairs = table.into_iter().flatten().filter(|(_, value)| !value.is_null());
    pairs.map(|(name, value)| Ok((name.clone(), variables.expand(&as_text(value))?))).collect()
}

/// Accepts any JSON value as text, since ports and flags are often written without quotes.
fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// The last word of a credential, which is the token without its scheme. The path of a key file is
/// not a secret, nor is the line that ends a PEM file.
fn secret_part(value: &str) -> Option<&str> {
    let word = value.split_whitespace().last()?;
    if word.starts_with(['/', '~', '.', '-']) || word.ends_with("--") {
        return None;
    }
    Some(word)
}
