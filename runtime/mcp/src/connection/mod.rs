//! One session with one server, from its handshake to its end.

mod call;
mod handler;
mod pages;

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    ClientRequest, ListToolsRequest, PaginatedRequestParams, ProtocolVersion, SubscriptionFilter,
};
use rmcp::service::{ClientLifecycleMode, RunningService, serve_client_with_lifecycle};
use rmcp::transport::{AuthClient, StreamableHttpClientTransport};
use rmcp::{RoleClient, ServiceError};
use serde_json::Value;
use tokio::sync::SetOnce;
use tracing::Instrument;
use troupe_core::limits::Limits;
use troupe_process::deadline::timeout;
use troupe_tools::HostEnv;
use troupe_tools::server::McpToolList;

use self::handler::ServerMessageHandler;
use crate::config::{ServerSpec, Transport};
use crate::transport::http;
use crate::transport::stdio::{self, ProcessStatus};
use crate::{McpError, oauth, tools};

/// A server that lists more pages or tools than this is assumed to be in a loop.
const MAX_PAGES: usize = 1000;
const MAX_TOOLS: usize = 10_000;

type Service = RunningService<RoleClient, ServerMessageHandler>;

/// A connection to a server that has completed the handshake. Dropping it ends the session, and
/// stops the server's process.
pub struct Connection {
    service: Service,
    spec: Arc<ServerSpec>,
    host_env: Arc<HostEnv>,
    /// Present if the server is a child process.
    process: Option<Arc<ProcessStatus>>,
    /// Set when a call finds that the session can no longer be used.
    lost_reason: SetOnce<String>,
    list_timeout: Duration,
    call_timeout: Duration,
}

/// A change in a connection's state.
pub enum ConnectionEvent {
    /// The server's tools have changed. This is the new list.
    ToolsChanged(McpToolList),
    /// The connection has closed.
    Closed(McpError),
}

impl Connection {
    /// Starts or reaches the server, and lists its tools.
    pub async fn open(
        spec: Arc<ServerSpec>,
        host_env: Arc<HostEnv>,
        limits: &Limits,
    ) -> Result<(Self, McpToolList), McpError> {
        let span = tracing::debug_span!("mcp_connection", server = spec.name);
        tracing::debug!(parent: &span, "connecting to the MCP server");

        // Kept outside the timeout, so that a server that stalls can still be quoted.
        let mut process = None;
        let opening = async {
            let service = connect(&spec, &host_env, &mut process).await?;
            let connection = Self {
                service,
                spec,
                host_env,
                process: process.clone(),
                lost_reason: SetOnce::new(),
                list_timeout: limits.mcp_start,
                call_timeout: limits.mcp_call,
            };
            connection.subscribe_to_tool_changes().await;
            let tools = connection.list_tools().await?;
            Ok((connection, tools))
        };
        let result = match timeout(limits.mcp_start, Box::pin(opening.instrument(span.clone())))
            .await
        {
            Ok(result) => result,
            Err(_) => {
                let stderr_tail = process.map(|process| process.stderr_tail()).unwrap_or_default();
                Err(McpError::Timeout { time: limits.mcp_start, limit: "mcp_start", stderr_tail })
            }
        };

        match &result {
            Ok((_, list)) => {
                tracing::info!(parent: &span, tools = list.tools.len(), "connected to the MCP server")
            }
            Err(failure) => {
                tracing::info!(parent: &span, error = failure.kind(), "could not connect to the MCP server")
            }
        }
        result
    }

    /// Waits until the server's tools change or the connection closes.
    pub async fn next_event(&self) -> ConnectionEvent {
        loop {
            tokio::select! {
                () = self.service.service().tools_changed.notified() => {}
                failure = wait_for_exit(self.process.as_deref()) => return ConnectionEvent::Closed(failure),
                reason = self.lost_reason.wait() => return ConnectionEvent::Closed(McpError::Closed(reason.clone())),
            }
            // If the new list cannot be fetched, the old one stays in use.
            tokio::select! {
                listed = timeout(self.list_timeout, self.list_tools()) => if let Ok(Ok(offer)) = listed {
                    let tools = offer.tools.len();
                    tracing::debug!(server = self.spec.name, tools, "MCP tools changed");
                    return ConnectionEvent::ToolsChanged(offer);
                },
                _ = self.lost_reason.wait() => {}
            }
        }
    }

    /// Whether the connection has closed.
    pub fn is_closed(&self) -> bool {
        self.lost_reason.initialized()
            || self.process.as_ref().is_some_and(|process| process.has_exited())
    }

    async fn list_tools(&self) -> Result<McpToolList, McpError> {
        let info = self.service.peer_info();
        let capabilities = info.as_ref().map(|info| info.capabilities.clone()).unwrap_or_default();
        let declares_tools = capabilities.tools.is_some();
        let has_other_uses = capabilities.resources.is_some() || capabilities.prompts.is_some();

        let mut listed = Vec::new();
        let mut cursor = None;
        for page in 1.. {
            let params = PaginatedRequestParams::default().with_cursor(cursor);
            let request = ClientRequest::ListToolsRequest(ListToolsRequest::with_param(params));
            let mut result = match self.request(self.service.send_request(request)).await {
                // Some servers have tools without declaring them, so every server is asked.
                Err(McpError::JsonRpc { .. }) if !declares_tools => break,
                Err(McpError::Rejected(_)) if !declares_tools && has_other_uses => break,
                result => serde_json::to_value(result?).unwrap_or_default(),
            };
            let Some(page_tools) = result.get_mut("tools").and_then(Value::as_array_mut) else {
                if !declares_tools && has_other_uses {
                    break;
                }
                return Err(McpError::Other("its list of tools could not be read".into()));
            };
            listed.append(page_tools);
            if listed.len() > MAX_TOOLS || page > MAX_PAGES {
                return Err(McpError::Other(format!(
                    "its list of tools does not end within {MAX_TOOLS} tools or {MAX_PAGES} pages"
                )));
            }

            cursor = result["nextCursor"].as_str().filter(|next| !next.is_empty()).map(Into::into);
            if cursor.is_none() {
                break;
            }
        }

        for tool in &mut listed {
            self.host_env.secrets.mask_json(tool);
        }
        let spec = self.spec.clone();
        let instructions = info.and_then(|info| info.instructions.clone());
        let convert = move || tools::list::convert(&spec, &listed, &capabilities, instructions);
        tokio::task::spawn_blocking(convert)
            .await
            .map_err(|error| McpError::Other(error.to_string()))
    }

    /// From protocol version 2026-07-28, a server notifies only clients that subscribe.
    async fn subscribe_to_tool_changes(&self) {
        let must_subscribe = self.service.peer_info().is_some_and(|info| {
            let tools = info.capabilities.tools.as_ref();
            !info.protocol_version.has_initialize()
                && tools.is_some_and(|tools| tools.list_changed == Some(true))
        });
        let filter = SubscriptionFilter::builder().tools_list_changed().build();
        if must_subscribe && let Ok(mut changes) = self.service.listen(filter).await {
            let tools_changed = self.service.service().tools_changed.clone();
            tokio::spawn(async move {
                while let Ok(Some(_)) = changes.next().await {
                    tools_changed.notify_one();
                }
            });
        }
    }

    /// Awaits a request, and records any scope that the server demands for the next login.
    async fn request<T>(
        &self,
        request: impl Future<Output = Result<T, ServiceError>>,
    ) -> Result<T, McpError> {
        let request =
            async { request.await.map_err(|error| McpError::from_request(error, &self.spec)) };
        let result = unless_process_exits(self.process.as_deref(), request).await;
        if let (Err(McpError::LoginRequired { scope: Some(scope), .. }), Transport::Http(remote)) =
            (&result, &self.spec.transport)
        {
            oauth::remember_scope(remote, &self.host_env, scope).await;
        }
        result
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        tracing::debug!(server = self.spec.name, "MCP connection closed");
    }
}

/// Performs the handshake. Nearly every server accepts `initialize`, and some never answer any
/// other first request. So the newer handshake is tried only if `initialize` is rejected.
async fn connect(
    spec: &ServerSpec,
    host_env: &HostEnv,
    process: &mut Option<Arc<ProcessStatus>>,
) -> Result<Service, McpError> {
    match handshake(spec, host_env, ClientLifecycleMode::Initialize, process).await {
        Err(rejection @ (McpError::JsonRpc { .. } | McpError::Rejected(_))) => {
            tracing::debug!("`initialize` was rejected; trying the newer handshake");
            let preferred_versions = vec![ProtocolVersion::LATEST];
            let newer = ClientLifecycleMode::Discover { preferred_versions };
            handshake(spec, host_env, newer, process).await.or(Err(rejection))
        }
        result => result,
    }
}

async fn handshake(
    spec: &ServerSpec,
    host_env: &HostEnv,
    mode: ClientLifecycleMode,
    process: &mut Option<Arc<ProcessStatus>>,
) -> Result<Service, McpError> {
    let handler = ServerMessageHandler::default();
    let failed = |error| McpError::from_handshake(error, spec);
    match &spec.transport {
        Transport::Stdio(local) => {
            let (pipes, started) = stdio::start(local, host_env).await?;
            let serving = serve_client_with_lifecycle(handler, pipes, mode);
            unless_process_exits(Some(process.insert(started)), async {
                serving.await.map_err(failed)
            })
            .await
        }
        Transport::Stream(connector) => {
            serve_client_with_lifecycle(handler, connector.0(), mode).await.map_err(failed)
        }
        Transport::Http(remote) => {
            let client = http::build_client(host_env)?;
            let tokens = oauth::authorization_manager(remote, host_env, &client).await?;
            let client = AuthClient::new(http::CorrelatingClient(client), tokens);
            let transport =
                StreamableHttpClientTransport::with_client(client, http::transport_config(remote));
            serve_client_with_lifecycle(handler, transport, mode).await.map_err(failed)
        }
    }
}

/// Runs `work` until the server's process exits. A closed pipe is reported as that exit, with its
/// status and stderr.
async fn unless_process_exits<T>(
    process: Option<&ProcessStatus>,
    work: impl Future<Output = Result<T, McpError>>,
) -> Result<T, McpError> {
    let result = tokio::select! {
        biased;
        result = work => result,
        failure = wait_for_exit(process) => return Err(failure),
    };
    match (result, process) {
        (Err(McpError::Closed(_)), Some(process)) => Err(process.stop().await),
        (result, _) => result,
    }
}

/// Never completes for a server that is not a process.
async fn wait_for_exit(process: Option<&ProcessStatus>) -> McpError {
    match process {
        Some(process) => process.wait_for_exit().await,
        None => std::future::pending().await,
    }
}
