//! A server's resolved configuration: all that is needed to start or reach it.

use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::Value;
use tokio::io::DuplexStream;

const SCRIPT_EXTENSIONS: [&str; 9] = ["js", "mjs", "cjs", "ts", "py", "rb", "sh", "php", "jar"];

/// A server's configuration, with its variables expanded. Sessions with equal specs share one
/// server.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ServerSpec {
    /// The server's name in the config.
    pub name: String,
    /// How the server is reached.
    pub transport: Transport,
    pub(super) disabled_tools: Vec<String>,
    pub(super) enabled_tools: Option<Vec<String>>,
}

/// How a server is reached.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Transport {
    /// On the standard streams of a program.
    Stdio(StdioConfig),
    /// By streamable HTTP.
    Http(HttpConfig),
    /// On an in-process stream, with the same framing as stdio.
    Stream(Connector),
}

/// A server that runs as a child process.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct StdioConfig {
    pub(crate) command: String,
    pub(crate) args: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) cwd: PathBuf,
}

/// A server that is reached over HTTP.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct HttpConfig {
    pub(crate) url: Url,
    pub(crate) headers: Vec<(HeaderName, HeaderValue)>,
    pub(crate) oauth: OAuthClient,
}

/// The OAuth client to log in as, for servers without dynamic client registration.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OAuthClient {
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<String>,
    pub(crate) callback_port: u16,
    /// The only issuer to accept, even from metadata that was looked up under another name.
    pub(crate) trusted_issuer: Option<String>,
    /// A list of scopes, or a string of scopes separated by spaces.
    pub(crate) scopes: Value,
}

/// Opens a new stream to a server in this process. Only clones of the same value are equal.
#[derive(Clone)]
pub struct Connector(pub Arc<dyn Fn() -> DuplexStream + Send + Sync>);

impl PartialEq for Connector {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Connector {}

impl Hash for Connector {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl ServerSpec {
    /// Adapts a stdio server for an agent that works in `project`, a copy of the folder `original`.
    /// `map` rewrites the paths in a text to their counterparts in the copy. Returns `None` if nothing
    /// changes.
    pub fn relocate(
        &self,
        original: &Path,
        project: &Path,
        map: impl Fn(&str) -> String,
    ) -> Option<Self> {
        let Transport::Stdio(local) = &self.transport else { return None };
        let relocated = local.relocate(original, project, map);
        if relocated == *local {
            return None;
        }
        Some(Self { transport: Transport::Stdio(relocated), ..self.clone() })
    }

    /// Whether the entry's lists of enabled and disabled tools allow `tool`.
    pub(crate) fn allows(&self, tool: &str) -> bool {
        let contains_tool = |names: &Vec<String>| names.iter().any(|name| name == tool);
        !contains_tool(&self.disabled_tools)
            && self.enabled_tools.as_ref().is_none_or(contains_tool)
    }
}

impl StdioConfig {
    fn relocate(&self, original: &Path, project: &Path, map: impl Fn(&str) -> String) -> Self {
        let cwd = match PathBuf::from(map(&self.cwd.to_string_lossy())) {
            mapped if mapped != self.cwd && mapped.is_dir() => mapped,
            _ if original.starts_with(&self.cwd) => project.to_owned(),
            _ => self.cwd.clone(),
        };

        // The server's own code stays the code that the user chose, and may not be in the copy.
        let command = if self.command.contains('/') {
            self.cwd.join(&self.command).to_string_lossy().into()
        } else {
            self.command.clone()
        };
        let args = self.args.iter().map(|arg| self.script_path(arg).unwrap_or_else(|| map(arg)));

        let env = self.env.iter().map(|(name, value)| (name.clone(), map(value)));
        Self { command, args: args.collect(), env: env.collect(), cwd }
    }

    /// The full path of `arg`, if it names an existing script.
    fn script_path(&self, arg: &str) -> Option<String> {
        let file = self.cwd.join(arg);
        let extension = file.extension()?;
        let is_script = SCRIPT_EXTENSIONS.iter().any(|listed| extension == *listed);
        (is_script && file.is_file()).then(|| file.to_string_lossy().into_owned())
    }
}

impl HttpConfig {
    /// Whether the config supplies an `Authorization` header, which takes the place of OAuth.
    pub(crate) fn has_authorization_header(&self) -> bool {
        self.headers.iter().any(|(name, _)| name == AUTHORIZATION)
    }
}
