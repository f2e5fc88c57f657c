//! The methods of the daemon as a whole, and of a connection to it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use troupe_actors::fleet::FleetProgress;
use troupe_actors::{AgentNode, Timestamp};

/// MCP servers by name, each in the format of `mcpServers`. The client itself serves a server given
/// as `{"type": "client", "id": "…"}`, through `mcp.message` and `mcp.send`.
pub type Servers = BTreeMap<String, Value>;

super::params! {
    /// A client's folder, environment and settings. The sessions and fleets that the client opens
    /// get these, and not the daemon's. An unset field comes from the client that asked for the
    /// token, or else from the daemon.
    #[derive(Default, PartialEq)]
    #[serde(default)]
    pub struct Context {
        /// The folder that sessions work in, and that relative paths start from.
        pub cwd: Option<PathBuf>,
        /// The whole environment, including API keys.
        pub env: Option<BTreeMap<String, String>>,
        /// Config keys, each as `KEY=VALUE`.
        pub settings: Vec<String>,
        /// Whether projects' own config, hooks and MCP servers are used without `troupe trust`.
        pub trust: bool,
        /// Files that define additional MCP servers.
        pub mcp_config: Vec<PathBuf>,
    }

    /// Returns the daemon's status. It needs no `hello`, in any version of the protocol.
    pub struct DaemonStatus {}

    /// Describes every session in memory and every fleet that runs.
    pub struct DaemonInspect {}

    /// Makes a token for the WebSocket, which carries this client's context and lasts until the
    /// daemon stops. Only a client on the Unix socket may ask.
    pub struct DaemonToken {
        /// Returns a ticket instead. `POST /token` exchanges a ticket for a token once, within ten
        /// minutes.
        #[serde(default)]
        pub ticket: bool,
    }

    /// Stops the daemon. Running work resumes at its next start. It needs no `hello`, in any
    /// version of the protocol.
    pub struct DaemonStop {
        /// Interrupts running work instead, so that it does not resume.
        #[serde(default)]
        pub cancel: bool,
    }

    /// Lists the models that this client can use.
    pub struct ModelsList {
        /// The project whose config applies. Defaults to the client's folder.
        pub cwd: Option<PathBuf>,
    }

    /// Starts a project's MCP servers, and returns the status of each.
    pub struct McpCheck {
        /// The project. Defaults to the client's folder.
        pub cwd: Option<PathBuf>,
    }

    /// Sends a message from an MCP server that the client serves.
    pub struct McpSend {
        /// The `link` of the `mcp.message` notifications for this connection to the server.
        pub link: u64,
        /// The MCP message.
        pub message: Value,
    }

    /// Masks this client's API keys in a text, as a journal would.
    pub struct TextMask {
        /// The text to mask.
        pub text: String,
        /// The project whose config applies. Defaults to the client's folder.
        pub cwd: Option<PathBuf>,
    }

    /// Ends a subscription. A `next` that is waiting returns a batch with `ended` set.
    pub struct SubscriptionClose {
        /// The subscription's number.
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
    /// Introduces the client. It must be the first request on a connection.
    pub struct Hello {
        /// The version of the protocol that the client speaks.
        pub protocol: u32,
        /// The client's folder, environment and settings.
        #[serde(default)]
        pub context: Context,
    }

    /// The daemon's reply to `hello`.
    pub struct DaemonInfo {
        /// The version of the protocol.
        pub protocol: u32,
        /// The version of Troupe.
        pub version: String,
        /// The client's folder.
        pub cwd: PathBuf,
    }

    /// A daemon's status.
    pub struct DaemonStatusReport {
        /// The version of the protocol.
        pub protocol: u32,
        /// The version of Troupe.
        pub version: String,
        /// The daemon's process id.
        pub pid: u32,
        /// When the daemon started.
        pub started: Timestamp,
        /// Where the page and the WebSocket are, as `HOST:PORT`.
        pub address: Option<String>,
        /// How many clients are connected.
        pub clients: usize,
        /// How many sessions are in memory, not counting sub-agents and fleets' tasks.
        pub sessions: usize,
        /// How many of the sessions in memory are running.
        pub running: usize,
        /// How many fleets are running.
        pub fleets: usize,
        /// Work that an earlier daemon left running, and that has not resumed. Each `hello` tries
        /// again.
        pub waiting: Vec<PendingRecovery>,
    }

    /// A session or a fleet that could not be resumed yet.
    pub struct PendingRecovery {
        /// Such as `session 4f2k9x7abc` or `fleet nightly`.
        pub work: String,
        /// Why the work has not resumed.
        pub reason: String,
    }

    /// The sessions and fleets that a daemon has in memory.
    pub struct DaemonTree {
        /// The sessions that clients have opened, the oldest first.
        pub sessions: Vec<AgentNode>,
        /// The running fleets.
        pub fleets: Vec<FleetNode>,
    }

    /// A running fleet and its agents.
    pub struct FleetNode {
        /// The fleet's name.
        pub fleet_id: String,
        /// How many tasks are in each state.
        pub progress: FleetProgress,
        /// The sessions of the running tasks.
        pub agents: Vec<AgentNode>,
    }

    /// The credentials for a WebSocket connection.
    pub struct WebCredentials {
        /// The token, or the ticket.
        pub token: String,
        /// The WebSocket's address, as `HOST:PORT`.
        pub address: String,
    }

    /// The work that was running when the daemon stopped.
    pub struct StopSummary {
        /// How many sessions were running.
        pub sessions: usize,
        /// How many fleets were running.
        pub fleets: usize,
    }

    /// A subscription that has begun.
    pub struct Subscribed {
        /// The subscription's number on this connection.
        pub subscription: u64,
        /// For a session: the `seq` of its last record so far.
        pub seq: u64,
    }

    /// A subscription's updates since the last batch.
    #[schemars(rename = "{T}Batch")]
    pub struct Batch<T> {
        /// The updates, in order. There is at least one, unless the subscription has ended.
        pub updates: Vec<T>,
        /// Whether the subscription has ended. If so, it is also closed.
        pub ended: bool,
    }

    /// The protocol's only notification: a message for an MCP server that the client serves.
    pub struct McpMessage {
        /// The server's `id`.
        pub server: String,
        /// The number of this connection to the server, which `mcp.send` takes.
        pub link: u64,
        /// The MCP message.
        pub message: Value,
    }
}

impl McpMessage {
    /// The notification's name on the wire.
    pub const NAME: &str = "mcp.message";
}
