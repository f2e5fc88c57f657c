//! The methods of the daemon as a whole, and of a connection to it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use troupe_actors::fleet::FleetProgress;
use troupe_actors::{Node, Timestamp};

/// MCP servers by name, each as `mcpServers` has it. `{"type": "client", "id": "…"}` is one that the
/// client serves itself, through `mcp.message` and `mcp.send`.
pub type Servers = BTreeMap<String, Value>;

super::params! {
    /// Where a client stands. The sessions and fleets that it opens get this, and nothing of the
    /// daemon's. What is unset is taken from whoever asked for the token, or else from the daemon.
    #[derive(Default, PartialEq)]
    #[serde(default)]
    pub struct Context {
        /// The folder that sessions work in, and that relative paths start from.
        pub cwd: Option<PathBuf>,
        /// The whole environment, keys included.
        pub env: Option<BTreeMap<String, String>>,
        /// Config keys, each as `KEY=VALUE`.
        pub settings: Vec<String>,
        /// Whether projects' own config, hooks and MCP servers are used without `troupe trust`.
        pub trust: bool,
        /// Files of more MCP servers.
        pub mcp_config: Vec<PathBuf>,
    }

    /// Tells how the daemon stands. It needs no `hello`, in any version.
    pub struct DaemonStatus {}

    /// Describes every session in memory and every fleet that runs.
    pub struct DaemonInspect {}

    /// Makes a token for the WebSocket, which carries this client's context and lasts until the
    /// daemon stops. Only a client on the Unix socket may ask.
    pub struct DaemonToken {
        /// Gives a ticket instead, which `POST /token` takes once, within ten minutes, for a token.
        #[serde(default)]
        pub ticket: bool,
    }

    /// Stops the daemon. What was running goes on at its next start. It needs no `hello`, in any
    /// version.
    pub struct DaemonStop {
        /// Leaves that work interrupted instead.
        #[serde(default)]
        pub cancel: bool,
    }

    /// Lists the models that this client could name.
    pub struct ModelsList {
        /// The project whose config counts.
        pub cwd: Option<PathBuf>,
    }

    /// Starts a project's MCP servers, and tells how each stands.
    pub struct McpCheck {
        /// The project.
        pub cwd: Option<PathBuf>,
    }

    /// A message from a server that the client serves.
    pub struct McpSend {
        /// As `mcp.message` gave it.
        pub link: u64,
        /// The MCP message.
        pub message: Value,
    }

    /// Gives a text as a journal would have it, with this client's keys masked.
    pub struct TextMask {
        /// The text.
        pub text: String,
        /// The project whose config counts.
        pub cwd: Option<PathBuf>,
    }

    /// Ends a subscription. A `next` that waits on it is told that it has ended.
    pub struct SubscriptionClose {
        /// Its number.
        pub subscription: u64,
    }
}

impl Context {
    /// Makes a relative path start from the client's folder.
    pub(crate) fn resolve_path(&self, path: &Path) -> PathBuf {
        match &self.cwd {
            Some(cwd) => cwd.join(path),
            None => path.into(),
        }
    }

    /// Takes what is unset from `base`, and puts the settings and MCP files of `base` first.
    pub(crate) fn inherit(&mut self, base: &Self) {
        let Self { cwd, env, settings, trust, mcp_config } = base.clone();
        self.cwd = self.cwd.take().or(cwd);
        self.env = self.env.take().or(env);
        self.settings.splice(..0, settings);
        self.mcp_config.splice(..0, mcp_config);
        self.trust |= trust;
    }
}

super::results! {
    /// Comes first on every connection.
    pub struct Hello {
        /// The version of the protocol that the client speaks.
        pub protocol: u32,
        /// Where the client stands.
        #[serde(default)]
        pub context: Context,
    }

    /// Who answers.
    pub struct About {
        /// The version of the protocol.
        pub protocol: u32,
        /// Troupe's.
        pub version: String,
        /// The client's folder.
        pub cwd: PathBuf,
    }

    /// How a daemon stands.
    #[schemars(rename = "DaemonStanding")]
    pub struct Standing {
        /// The version of the protocol.
        pub protocol: u32,
        /// Troupe's.
        pub version: String,
        /// Its process.
        pub pid: u32,
        /// When it started.
        pub started: Timestamp,
        /// Where the page and the WebSocket are, as `HOST:PORT`.
        pub address: Option<String>,
        /// How many clients are connected.
        pub clients: usize,
        /// How many sessions are in memory, sub-agents and fleets' tasks aside.
        pub sessions: usize,
        /// How many of those are running.
        pub running: usize,
        /// How many fleets are.
        pub fleets: usize,
        /// Work of an earlier daemon that has not been taken up. Each `hello` tries again.
        pub waiting: Vec<Waiting>,
    }

    /// Work that could not go on.
    pub struct Waiting {
        /// Such as `session 4f2k9x7abc` or `fleet nightly`.
        pub work: String,
        /// Why not.
        pub reason: String,
    }

    /// All that a daemon has in memory.
    pub struct Tree {
        /// The sessions that clients have opened, the oldest first.
        pub sessions: Vec<Node>,
        /// The fleets that run.
        pub fleets: Vec<FleetBranch>,
    }

    /// A fleet that runs.
    pub struct FleetBranch {
        /// Its name.
        pub fleet_id: String,
        /// Its tasks in numbers.
        pub progress: FleetProgress,
        /// The sessions of those that run.
        pub agents: Vec<Node>,
    }

    /// A way in by the WebSocket.
    pub struct Pass {
        /// The token, or the ticket.
        pub token: String,
        /// Where to use it, as `HOST:PORT`.
        pub address: String,
    }

    /// What a stop cut short.
    pub struct Stopped {
        /// How many sessions were running.
        pub sessions: usize,
        /// How many fleets were.
        pub fleets: usize,
    }

    /// A subscription that has begun.
    pub struct Subscribed {
        /// Its number on this connection.
        pub subscription: u64,
        /// For a session: the `seq` of its last record so far.
        pub seq: u64,
    }

    /// What a subscription has had since it was last asked.
    #[schemars(rename = "{T}Batch")]
    pub struct Batch<T> {
        /// In order. There is at least one, unless it has ended.
        pub updates: Vec<T>,
        /// Whether no more will come. Then it is closed.
        pub ended: bool,
    }

    /// The one notification: a message for a server that the client serves.
    pub struct McpMessage {
        /// The server's `id`.
        pub server: String,
        /// Which connection to it this is, for `mcp.send`.
        pub link: u64,
        /// The MCP message.
        pub message: Value,
    }
}

impl McpMessage {
    /// What it is called on the wire.
    pub const NAME: &str = "mcp.message";
}
