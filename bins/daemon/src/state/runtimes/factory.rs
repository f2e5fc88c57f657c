//! Starts the runtimes of all clients, and lists the live ones.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::SystemTime;

use troupe_actors::ractor::ActorRef;
use troupe_actors::trust::Trust;
use troupe_actors::{RuntimeOptions, SessionId, SessionMsg, SharedResources};

use super::mcp_bridge::{ClientMcpBridge, is_client_served};
use super::project::{ProjectRuntime, RuntimeKey};
use crate::protocol::{Fault, FaultKind};
use crate::sync::{Shutdown, block_in_place, lock};

/// The files that a runtime reads from the home folder, only when it starts.
const CONFIG_FILES: [&str; 3] = ["config.toml", "mcp.json", "trust"];

/// When each of the [`CONFIG_FILES`] was last modified.
pub(super) type ConfigMtimes = [Option<SystemTime>; CONFIG_FILES.len()];

pub(crate) struct RuntimeFactory {
    home: PathBuf,
    /// This process's environment, for a client that gives none.
    default_env: Vec<(OsString, OsString)>,
    /// The rate limiters and Script workers that all the runtimes share.
    shared_resources: SharedResources,
    /// A daemon's client may stay connected for days, and its user's new rules must apply. No agent
    /// below `high` can write the config files.
    reloads_config: bool,
    started: Mutex<Vec<Weak<ProjectRuntime>>>,
    shutdown: Arc<Shutdown>,
}

impl RuntimeFactory {
    pub(crate) fn new(home: PathBuf, reloads_config: bool, shutdown: Arc<Shutdown>) -> Self {
        Self {
            home,
            default_env: std::env::vars_os().collect(),
            shared_resources: SharedResources::default(),
            reloads_config,
            started: Mutex::default(),
            shutdown,
        }
    }

    /// Every runtime that a client, a session or a fleet still uses.
    pub(crate) fn all(&self) -> Vec<Arc<ProjectRuntime>> {
        lock(&self.started).iter().filter_map(Weak::upgrade).collect()
    }

    /// Searches the agent trees of all runtimes for a live agent.
    pub(crate) async fn find_agent(&self, id: &SessionId) -> Option<ActorRef<SessionMsg>> {
        let mut unvisited = Vec::new();
        for project in self.all() {
            unvisited.extend(project.runtime().inspect().await);
        }

        while let Some(node) = unvisited.pop() {
            if node.session_id == *id {
                return node.actor;
            }
            unvisited.extend(node.children);
        }
        None
    }

    pub(super) fn check_not_stopping(&self) -> Result<(), Fault> {
        self.shutdown.check_not_begun()
    }

    /// A runtime is out of date once these times change. This blocks.
    pub(super) fn config_mtimes(&self) -> ConfigMtimes {
        if !self.reloads_config {
            return ConfigMtimes::default();
        }
        CONFIG_FILES.map(|name| self.home.join(name).metadata().ok()?.modified().ok())
    }

    pub(super) async fn start(
        &self,
        key: RuntimeKey,
        mcp_bridge: &Arc<ClientMcpBridge>,
    ) -> Result<Arc<ProjectRuntime>, Fault> {
        let options = block_in_place(|| self.load_options(&key, mcp_bridge))?;
        let project = Arc::new(ProjectRuntime::start(key, options).await?);
        tracing::debug!(folder = %project.key().folder.display(), "a runtime started");

        let mut started = lock(&self.started);
        started.retain(|other| other.strong_count() > 0);
        started.push(Arc::downgrade(&project));
        Ok(project)
    }

    fn load_options(
        &self,
        RuntimeKey { context, folder, servers }: &RuntimeKey,
        mcp_bridge: &Arc<ClientMcpBridge>,
    ) -> Result<RuntimeOptions, Fault> {
        let env = match &context.env {
            Some(env) => env.iter().map(|(name, value)| (name.into(), value.into())).collect(),
            None => self.default_env.clone(),
        };
        let trust = if context.trust { Trust::All } else { Trust::Granted };
        let mut options =
            RuntimeOptions::for_client(&self.home, env, folder, trust, &context.settings)?
                .relative_to(context.cwd.clone().unwrap_or_default())
                .shared_resources(self.shared_resources.clone())
                .raise_file_limit()
                .script_workers();

        for file in &context.mcp_config {
            options = options.mcp_config(context.resolve_path(file));
        }
        for (name, entry) in servers {
            if !is_client_served(entry) {
                options = options.mcp_server(name, entry.clone());
                continue;
            }
            let Some(server_id) = entry["id"].as_str().map(str::to_owned) else {
                let message = format!("servers.{name}: one of type `client` needs an `id`");
                return Err(FaultKind::InvalidParams.with_message(message));
            };
            let mcp_bridge = mcp_bridge.clone();
            options = options.mcp_stream(name, move || mcp_bridge.connect(&server_id));
        }
        Ok(options)
    }
}
