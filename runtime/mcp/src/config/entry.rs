//! One server, as it is written and as it is run.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::Value;
use tokio::io::DuplexStream;
use troupe_core::text;

use super::Variables;

/// A variable or a header whose name ends with one of these holds a secret.
const CREDENTIALS: [&str; 6] = ["key", "token", "secret", "password", "auth", "authorization"];

const SCRIPT_EXTENSIONS: [&str; 9] = ["js", "mjs", "cjs", "ts", "py", "rb", "sh", "php", "jar"];

/// A server, as a file has it.
#[derive(Clone)]
pub struct Entry {
    /// Its key there.
    pub name: String,
    /// The file.
    pub file: PathBuf,
    fields: Value,
    dial: Option<Dial>,
}

/// Opens a new stream to a server in this process. Two are equal only if they are one.
#[derive(Clone)]
pub struct Dial(pub Arc<dyn Fn() -> DuplexStream + Send + Sync>);

impl PartialEq for Dial {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Dial {}

impl Hash for Dial {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// Why a server cannot be started as it is written.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum EntryError {
    #[error("{0}")]
    Shape(String),
    #[error("it needs either a `command` or a `url`, as its `type` says if it has one")]
    Target,
    #[error("the `type` {0:?} is not known; use \"stdio\" or \"http\"")]
    Kind(String),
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
    Key(String),
    #[error("its `url` must start with https:// or http://")]
    Url,
    #[error("the header {0:?} has a character that HTTP does not allow")]
    Header(String),
}

/// Keys that are not here are other clients'.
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

/// A server with its variables filled in. Sessions whose specs are equal share one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Spec {
    /// Its name in config.
    pub name: String,
    /// How it is reached.
    pub transport: Transport,
    disabled_tools: Vec<String>,
    enabled_tools: Option<Vec<String>>,
}

/// How a server is reached.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Transport {
    /// On the standard streams of a program.
    Stdio(Local),
    /// By streamable HTTP.
    Http(Remote),
    /// On a stream, with messages as for a program.
    Stream(Dial),
}

/// A program to start.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Local {
    pub(crate) command: String,
    pub(crate) args: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) cwd: PathBuf,
}

/// A URL to post to.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Remote {
    pub(crate) url: Url,
    pub(crate) headers: Vec<(HeaderName, HeaderValue)>,
    pub(crate) oauth: OAuthClient,
}

/// Who to log in as, where a server does not let clients register themselves.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OAuthClient {
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<String>,
    pub(crate) callback_port: u16,
    /// A list, or words in a string.
    pub(crate) scopes: Value,
}

impl Entry {
    /// The server `name`, which `fields` describe in `file`.
    pub fn new(name: String, file: &Path, fields: Value) -> Self {
        Self { name, file: file.into(), fields, dial: None }
    }

    /// The server `name`, which the embedding program serves itself.
    pub fn on_stream(name: String, dial: Dial) -> Self {
        Self { name, file: PathBuf::new(), fields: serde_json::json!({}), dial: Some(dial) }
    }

    /// Whether it is turned off.
    pub fn is_disabled(&self) -> bool {
        self.fields["disabled"] == true || self.fields["enabled"] == false
    }

    /// Its command line, or its URL without the query, which may hold a key. No variable is filled in.
    pub fn target(&self) -> String {
        match self.fields() {
            Ok(Fields { command: Some(command), args, .. }) => {
                args.iter().flatten().fold(command, |line, it| line + " " + &as_text(it))
            }
            Ok(Fields { url: Some(url), .. }) => url.split('?').next().unwrap_or_default().into(),
            _ => String::new(),
        }
    }

    /// Checks it, and fills in its variables.
    pub fn resolve(&self, variables: &Variables<'_>) -> Result<Spec, EntryError> {
        let fields = self.fields()?;
        let transport = match (fields.kind.as_deref(), &fields.command, &fields.url) {
            _ if let Some(dial) = &self.dial => Transport::Stream(dial.clone()),
            (Some("sse"), ..) => return Err(EntryError::Sse),
            (Some("stdio"), Some(command), _) | (None, Some(command), None) => {
                Transport::Stdio(fields.local(command, variables)?)
            }
            (Some("http" | "streamable-http" | "streamableHttp"), _, Some(url))
            | (None, None, Some(url)) => Transport::Http(fields.remote(url, variables)?),
            (None | Some("stdio" | "http"), ..) => return Err(EntryError::Target),
            (Some(other), ..) => return Err(EntryError::Kind(other.into())),
        };
        Ok(Spec {
            name: self.name.clone(),
            transport,
            disabled_tools: fields.disabled_tools.unwrap_or_default(),
            enabled_tools: fields.enabled_tools,
        })
    }

    /// The secrets in its variables and headers, even if it is not to be started.
    pub fn secrets(&self, variables: &Variables<'_>) -> Vec<String> {
        let tables = ["env", "headers", "oauth"].map(|key| self.fields[key].as_object());
        let is_credential =
            |name: &str| CREDENTIALS.iter().any(|it| name.to_lowercase().ends_with(it));
        let values = tables.into_iter().flatten().flatten().filter(|(name, _)| is_credential(name));
        let values = values.filter_map(|(_, value)| variables.expand(value.as_str()?).ok());
        // The token alone is a secret too, without its scheme. A key's path is none, nor
        // is the line that ends a PEM file.
        let words = values.filter_map(|it| Some(it.split_whitespace().last()?.to_owned()));
        words.filter(|it| !it.starts_with(['/', '~', '.', '-']) && !it.ends_with("--")).collect()
    }

    fn fields(&self) -> Result<Fields, EntryError> {
        shaped(&self.fields)
    }
}

impl Fields {
    fn local(&self, command: &str, variables: &Variables<'_>) -> Result<Local, EntryError> {
        let path = |text: &str| match text.strip_prefix("~/") {
            Some(rest) => variables.expand(&format!("${{HOME}}/{rest}")),
            None => variables.expand(text),
        };
        let args = self.args.iter().flatten().map(|it| variables.expand(&as_text(it)));
        Ok(Local {
            command: path(command)?,
            args: args.collect::<Result<_, _>>()?,
            env: pairs(self.env.as_ref(), variables)?,
            cwd: variables.project.join(path(self.cwd.as_deref().unwrap_or_default())?),
        })
    }

    fn remote(&self, url: &str, variables: &Variables<'_>) -> Result<Remote, EntryError> {
        let url = Url::parse(variables.expand(url)?.trim()).ok();
        let url =
            url.filter(|it| matches!(it.scheme(), "http" | "https")).ok_or(EntryError::Url)?;
        let header = |(name, value): (String, String)| {
            let value = HeaderValue::from_str(value.trim()).ok();
            let (name, mut value) = name.parse().ok().zip(value).ok_or(EntryError::Header(name))?;
            value.set_sensitive(true);
            Ok((name, value))
        };
        let headers = pairs(self.headers.as_ref(), variables)?.into_iter().map(header);
        let mut oauth: OAuthClient =
            if self.oauth.is_object() { shaped(&self.oauth)? } else { OAuthClient::default() };
        for text in [&mut oauth.client_id, &mut oauth.client_secret].into_iter().flatten() {
            *text = variables.expand(text)?;
        }
        Ok(Remote { url, headers: headers.collect::<Result<_, _>>()?, oauth })
    }
}

impl Spec {
    /// The same program for an agent that works in `project`, a copy of the folder `original`, if that
    /// makes a difference. `map` gives the copy's counterpart of each path in a text.
    pub fn relocated(
        &self,
        original: &Path,
        project: &Path,
        map: impl Fn(&str) -> String,
    ) -> Option<Self> {
        let Transport::Stdio(local) = &self.transport else { return None };
        // Its own code stays what the user chose, and may not be in the copy at all.
        let own_code = |word: &str| {
            let file = local.cwd.join(word);
            let is_script = file.extension().is_some_and(|extension| {
                SCRIPT_EXTENSIONS.iter().any(|listed| extension == *listed)
            });
            (is_script && file.is_file()).then(|| file.to_string_lossy().into_owned())
        };
        let cwd = match PathBuf::from(map(&local.cwd.to_string_lossy())) {
            mapped if mapped != local.cwd && mapped.is_dir() => mapped,
            _ if original.starts_with(&local.cwd) => project.to_owned(),
            _ => local.cwd.clone(),
        };
        let relocated = Local {
            command: match local.command.contains('/') {
                true => local.cwd.join(&local.command).to_string_lossy().into(),
                false => local.command.clone(),
            },
            args: local
                .args
                .iter()
                .map(|word| own_code(word).unwrap_or_else(|| map(word)))
                .collect(),
            env: local.env.iter().map(|(name, value)| (name.clone(), map(value))).collect(),
            cwd,
        };
        (relocated != *local)
            .then(|| Self { transport: Transport::Stdio(relocated), ..self.clone() })
    }

    pub(crate) fn allows(&self, tool: &str) -> bool {
        let has_it = |names: &Vec<String>| names.iter().any(|it| it == tool);
        !has_it(&self.disabled_tools) && self.enabled_tools.as_ref().is_none_or(has_it)
    }
}

fn shaped<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, EntryError> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        // What was found may be a secret.
        let message = text::with_suggestion(&error.inner().to_string());
        EntryError::Shape(match (message.rsplit_once(", expected "), error.path().iter().next()) {
            (Some((_, expected)), Some(_)) => format!("`{}` must be {expected}", error.path()),
            (Some((_, expected)), None) => format!("it must have {expected}"),
            (None, _) => message,
        })
    })
}

fn pairs(
    table: Option<&BTreeMap<String, Value>>,
    variables: &Variables<'_>,
) -> Result<Vec<(String, String)>, EntryError> {
    let pairs = table.into_iter().flatten().filter(|(_, value)| !value.is_null());
    pairs.map(|(name, value)| Ok((name.clone(), variables.expand(&as_text(value))?))).collect()
}

/// A port or a switch is often written without quotes.
fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
