//! What a host keeps for one client.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::mpsc;

use super::deferred_opens::DeferredOpens;
use crate::protocol::{Context, Fault, Servers};
use crate::state::recovery::{RecoveryRecord, RecoveryStore, RestoredKey};
use crate::state::runtimes::{
    ClientMcpBridge, ProjectRuntime, RuntimeCache, RuntimeFactory, RuntimeKey, is_client_served,
};

pub(crate) struct ClientState {
    id: u64,
    context: Arc<Context>,
    mcp_bridge: Arc<ClientMcpBridge>,
    runtimes: RuntimeCache,
    deferred_opens: DeferredOpens,
}

impl ClientState {
    /// `outbox` holds the messages on their way to the client.
    pub(crate) fn new(
        id: u64,
        context: Context,
        factory: Arc<RuntimeFactory>,
        outbox: &mpsc::Sender<String>,
    ) -> Self {
        let mcp_bridge = Arc::new(ClientMcpBridge::new(outbox));
        Self {
            id,
            context: Arc::new(context),
            runtimes: RuntimeCache::new(factory, mcp_bridge.clone()),
            mcp_bridge,
            deferred_opens: DeferredOpens::default(),
        }
    }

    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub(crate) fn mcp_bridge(&self) -> &ClientMcpBridge {
        &self.mcp_bridge
    }

    pub(crate) fn deferred_opens(&self) -> &DeferredOpens {
        &self.deferred_opens
    }

    /// The folder that a request names, or else the client's own.
    pub(crate) fn resolve_folder(&self, folder: Option<&Path>) -> PathBuf {
        match folder {
            Some(folder) => self.context.resolve_path(folder),
            None => self.context.cwd.clone().unwrap_or_else(|| ".".into()),
        }
    }

    pub(crate) fn runtime_key(&self, folder: PathBuf, servers: Servers) -> RuntimeKey {
        RuntimeKey { context: self.context.clone(), folder, servers }
    }

    pub(crate) async fn runtime(&self, key: RuntimeKey) -> Result<Arc<ProjectRuntime>, Fault> {
        self.runtimes.get_or_start(key).await
    }

    /// The runtime for the folder that a request names, or else for the client's own.
    pub(crate) async fn runtime_in(
        &self,
        folder: Option<&Path>,
    ) -> Result<Arc<ProjectRuntime>, Fault> {
        self.runtime(self.runtime_key(self.resolve_folder(folder), Servers::new())).await
    }

    /// The runtime that `record` describes. Only the client that opened the work, for which
    /// `is_opener` is set, can serve the work's client-served MCP servers.
    pub(crate) async fn restore_runtime(
        &self,
        recovery: &RecoveryStore,
        record: &RecoveryRecord,
        is_opener: bool,
    ) -> Result<Arc<ProjectRuntime>, Fault> {
        let RestoredKey { mut key, mut omitted } = recovery.restore_key(record, &self.context)?;
        if !is_opener {
            let unserved = key.servers.extract_if(.., |_, entry| is_client_served(entry));
            omitted.extend(unserved.map(|(name, _)| name));
        }
        if !omitted.is_empty() {
            tracing::warn!(
                "{} resumes without {} (environment variables or MCP servers that it had before)",
                record.work(),
                omitted.join(", ")
            );
        }
        self.runtime(key).await
    }
}
