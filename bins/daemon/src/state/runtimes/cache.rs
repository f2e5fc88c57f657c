//! The runtimes of one client.

use std::sync::Arc;

use tokio::sync::Mutex;

use super::factory::{ConfigMtimes, RuntimeFactory};
use super::mcp_bridge::ClientMcpBridge;
use super::project::{ProjectRuntime, RuntimeKey};
use crate::protocol::Fault;
use crate::sync::block_in_place;

/// Once a client has this many runtimes, those without sessions are dropped.
const MAX_CACHED: usize = 16;

pub(crate) struct RuntimeCache {
    factory: Arc<RuntimeFactory>,
    mcp_bridge: Arc<ClientMcpBridge>,
    /// This stays locked while a runtime starts, so that two requests do not both start one.
    cached: Mutex<CachedRuntimes>,
}

#[derive(Default)]
struct CachedRuntimes {
    projects: Vec<Arc<ProjectRuntime>>,
    /// The state of the config files when the runtimes started.
    config_mtimes: ConfigMtimes,
}

impl RuntimeCache {
    pub(crate) fn new(factory: Arc<RuntimeFactory>, mcp_bridge: Arc<ClientMcpBridge>) -> Self {
        Self { factory, mcp_bridge, cached: Mutex::default() }
    }

    pub(crate) async fn get_or_start(
        &self,
        mut key: RuntimeKey,
    ) -> Result<Arc<ProjectRuntime>, Fault> {
        let mut cached = self.cached.lock().await;
        self.factory.check_not_stopping()?;

        let config_mtimes = block_in_place(|| {
            if let Ok(folder) = key.folder.canonicalize() {
                key.folder = folder;
            }
            self.factory.config_mtimes()
        });
        if config_mtimes != cached.config_mtimes {
            *cached = CachedRuntimes { projects: Vec::new(), config_mtimes };
        }
        if let Some(project) = cached.projects.iter().find(|project| *project.key() == key) {
            return Ok(project.clone());
        }

        if cached.projects.len() >= MAX_CACHED {
            cached.projects.retain(|project| Arc::strong_count(project) > 1);
        }
        let project = self.factory.start(key, &self.mcp_bridge).await?;
        cached.projects.push(project.clone());
        Ok(project)
    }
}
