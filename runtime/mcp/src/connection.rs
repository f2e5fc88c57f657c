//! One session with one server, from its handshake to its end.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, ClientCapabilities, ClientConfig, ClientRequest, ErrorCode,
    Implementation, ListToolsRequest, PaginatedRequestParams, ProtocolVersion, SubscriptionFilter,
};
use rmcp::service::{
    ClientLifecycleMode, NotificationContext, RunningService, serve_client_with_lifecycle,
};
use rmcp::transport::{AuthClient, StreamableHttpClientTransport};
use rmcp::{ClientHandler, RoleClient, ServiceError};
use serde_json::{Map, Value};
use tokio::sync::{Notify, SetOnce};
use troupe_core::limits::Limits;
use troupe_process::deadline::timeout;
use troupe_process::resources::WorkKind;
use troupe_tools::server::{Offer, ServerAnswer};
use troupe_tools::{Machine, ToolError};

use crate::config::{Spec, Transport};
use crate::stdio::Vitals;
use crate::{Failure, answer, http, oauth, offer, stdio};

/// A server that has more pages or tools than these is taken to be in a loop.
const MOST_PAGES: usize = 1000;
const MOST_TOOLS: usize = 10_000;

/// A server that has answered the handshake. Dropping it ends the session, and the process.
pub struct Connection {
    service: RunningService<RoleClient, Handler>,
    spec: Arc<Spec>,
    machine: Arc<Machine>,
    /// If it is a process.
    vitals: Option<Arc<Vitals>>,
    /// Why the session is of no more use, where only a call can find that out.
    lost: SetOnce<String>,
    list_time: Duration,
    call_time: Duration,
}

/// What becomes of a connection.
pub enum News {
    /// Its tools have changed, to these.
    Changed(Offer),
    /// It is over.
    Ended(Failure),
}

#[derive(Default)]
struct Handler {
    changed: Arc<Notify>,
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let troupe = Implementation::new("troupe", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), troupe)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.changed.notify_one();
    }
}

impl Connection {
    /// Starts or reaches the server, and lists its tools.
    pub async fn open(
        spec: Arc<Spec>,
        machine: Arc<Machine>,
        limits: &Limits,
    ) -> Result<(Self, Offer), Failure> {
        let (mut vitals, time) = (None, limits.mcp_start);
        let opening = async {
            let service = greet(&spec, &machine, &mut vitals).await?;
            let (vitals, lost, call_time) = (vitals.clone(), SetOnce::new(), limits.mcp_call);
            let this = Self { service, spec, machine, vitals, lost, list_time: time, call_time };
            this.subscribe().await;
            let offer = this.list().await?;
            Ok((this, offer))
        };
        match timeout(time, Box::pin(opening)).await {
            Ok(opened) => opened,
            Err(_) => {
                let last_words = vitals.map(|it| it.last_words()).unwrap_or_default();
                Err(Failure::Late { time, limit: "mcp_start", last_words })
            }
        }
    }

    /// Waits for the next thing to become of it.
    pub async fn news(&self) -> News {
        loop {
            tokio::select! {
                () = self.service.service().changed.notified() => {}
                failure = ended(self.vitals.as_deref()) => return News::Ended(failure),
                why = self.lost.wait() => return News::Ended(Failure::Ended(why.clone())),
            }
            // If the new list cannot be had, the old one is the best that is known.
            tokio::select! {
                listed = timeout(self.list_time, self.list()) => if let Ok(Ok(offer)) = listed {
                    return News::Changed(offer);
                },
                _ = self.lost.wait() => {}
            }
        }
    }

    /// Whether [`news`](Self::news) has its end to tell.
    pub fn is_over(&self) -> bool {
        self.lost.initialized() || self.vitals.as_ref().is_some_and(|it| it.has_ended())
    }

    /// Calls a tool. Dropping the future tells the server to stop.
    pub async fn call(
        &self,
        tool: &str,
        input: Map<String, Value>,
    ) -> Result<ServerAnswer, ToolError> {
        let call = CallToolRequestParams::new(tool.to_owned()).with_arguments(input);
        let _permit = match self.spec.transport {
            Transport::Stdio(_) | Transport::Stream(_) => None,
            Transport::Http(_) => Some(self.machine.resources.acquire(WorkKind::Connection).await),
        };
        let time = self.call_time;
        let failure = match timeout(time, self.request(self.service.call_tool(call))).await {
            Ok(Ok(result)) => return Ok(answer::of(result)),
            Ok(Err(failure)) => failure,
            Err(_) => Failure::Late { time, limit: "mcp_call", last_words: String::new() },
        };
        if matches!(failure, Failure::Rejected(_) | Failure::Ended(_)) {
            let _ = self.lost.set(failure.to_string());
        }
        let message = format!("The MCP server {} failed: {failure}", self.spec.name);
        let unread =
            [ErrorCode::INVALID_REQUEST, ErrorCode::METHOD_NOT_FOUND, ErrorCode::INVALID_PARAMS];
        Err(match failure {
            Failure::Unreachable(_) | Failure::Login { .. } | Failure::Rejected(_) => {
                ToolError::Failed(message)
            }
            Failure::Answered { code, .. } if unread.contains(&ErrorCode(code)) => {
                ToolError::Failed(message)
            }
            Failure::Answered { .. } => ToolError::Partial(message),
            Failure::Ended(_) | Failure::Late { .. } | Failure::Other(_) => {
                ToolError::Unknown(message)
            }
        })
    }

    async fn list(&self) -> Result<Offer, Failure> {
        let (mut tools, mut cursor) = (Vec::new(), None);
        let info = self.service.peer_info();
        let has_tools = info.as_ref().is_some_and(|it| it.capabilities.tools.is_some());
        for page in 1.. {
            let params = PaginatedRequestParams::default().with_cursor(cursor);
            let request = ClientRequest::ListToolsRequest(ListToolsRequest::with_param(params));
            let mut result = match self.request(self.service.send_request(request)).await {
                // Some servers have tools without saying so, which is why it was asked.
                Err(Failure::Answered { .. }) if !has_tools => break,
                result => serde_json::to_value(result?).unwrap_or_default(),
            };
            let Some(more) = result.get_mut("tools").and_then(Value::as_array_mut) else {
                return Err(Failure::Other("its list of tools could not be read".into()));
            };
            tools.append(more);
            cursor = result["nextCursor"].as_str().filter(|it| !it.is_empty()).map(Into::into);
            if tools.len() > MOST_TOOLS || page > MOST_PAGES {
                let limit = format!("{MOST_TOOLS} tools or {MOST_PAGES} pages");
                return Err(Failure::Other(format!(
                    "its list of tools does not end within {limit}"
                )));
            } else if cursor.is_none() {
                break;
            }
        }
        tools.iter_mut().for_each(|tool| self.machine.secrets.mask_json(tool));
        let (spec, instructions) = (self.spec.clone(), info.and_then(|it| it.instructions.clone()));
        let offer = tokio::task::spawn_blocking(move || offer::of(&spec, &tools, instructions));
        offer.await.map_err(|error| Failure::Other(error.to_string()))
    }

    /// Since the protocol's version 2026-07-28, changes are told only to a client that asks.
    async fn subscribe(&self) {
        let must_ask = self.service.peer_info().is_some_and(|info| {
            let tools = info.capabilities.tools.as_ref();
            !info.protocol_version.has_initialize()
                && tools.is_some_and(|it| it.list_changed == Some(true))
        });
        let filter = SubscriptionFilter::builder().tools_list_changed().build();
        if must_ask && let Ok(mut changes) = self.service.listen(filter).await {
            let changed = self.service.service().changed.clone();
            tokio::spawn(async move {
                while let Ok(Some(_)) = changes.next().await {
                    changed.notify_one();
                }
            });
        }
    }

    async fn request<T>(
        &self,
        request: impl Future<Output = Result<T, ServiceError>>,
    ) -> Result<T, Failure> {
        let request = async { request.await.map_err(|it| Failure::of_request(it, &self.spec)) };
        let result = while_alive(self.vitals.as_deref(), request).await;
        if let (Err(Failure::Login { scope: Some(scope), .. }), Transport::Http(remote)) =
            (&result, &self.spec.transport)
        {
            oauth::remember_scope(remote, &self.machine, scope).await;
        }
        result
    }
}

type Service = RunningService<RoleClient, Handler>;

/// Nearly every server takes `initialize`, and some never answer anything else that comes first. So
/// the newer handshake is kept for those that refuse it.
async fn greet(
    spec: &Spec,
    machine: &Machine,
    vitals: &mut Option<Arc<Vitals>>,
) -> Result<Service, Failure> {
    match handshake(spec, machine, ClientLifecycleMode::Initialize, vitals).await {
        Err(refusal @ (Failure::Answered { .. } | Failure::Rejected(_))) => {
            let preferred_versions = vec![ProtocolVersion::LATEST];
            let newer = ClientLifecycleMode::Discover { preferred_versions };
            handshake(spec, machine, newer, vitals).await.or(Err(refusal))
        }
        greeted => greeted,
    }
}

async fn handshake(
    spec: &Spec,
    machine: &Machine,
    mode: ClientLifecycleMode,
    vitals: &mut Option<Arc<Vitals>>,
) -> Result<Service, Failure> {
    let (handler, failed) = (Handler::default(), |error| Failure::of_start(error, spec));
    match &spec.transport {
        Transport::Stdio(local) => {
            let (pipes, started) = stdio::start(local, machine).await?;
            let serving = serve_client_with_lifecycle(handler, pipes, mode);
            while_alive(Some(vitals.insert(started)), async { serving.await.map_err(failed) }).await
        }
        Transport::Stream(dial) => {
            serve_client_with_lifecycle(handler, dial.0(), mode).await.map_err(failed)
        }
        Transport::Http(remote) => {
            let client = http::client(machine)?;
            let tokens = oauth::tokens(remote, machine, &client).await?;
            let client = AuthClient::new(http::Correlating(client), tokens);
            let transport = StreamableHttpClientTransport::with_client(client, remote.settings());
            serve_client_with_lifecycle(handler, transport, mode).await.map_err(failed)
        }
    }
}

/// Gives up on `work` when the process ends, and has a closed pipe say how it did.
async fn while_alive<T>(
    vitals: Option<&Vitals>,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let result = tokio::select! {
        biased;
        result = work => result,
        failure = ended(vitals) => return Err(failure),
    };
    match (result, vitals) {
        (Err(Failure::Ended(_)), Some(vitals)) => Err(vitals.dismiss().await),
        (result, _) => result,
    }
}

async fn ended(vitals: Option<&Vitals>) -> Failure {
    match vitals {
        Some(vitals) => vitals.ended().await,
        None => std::future::pending().await,
    }
}
