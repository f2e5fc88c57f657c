//! Handles an editor's requests.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use agent_client_protocol_schema::{ProtocolVersion, v1 as acp};
use futures_util::future::{BoxFuture, ready};
use futures_util::{FutureExt, TryFutureExt};
use serde::Serialize;
use serde_json::json;
use troupe_actors::journal::Summary;
use troupe_actors::{Resume, SessionOptions};

use super::editor_session::EditorSession;
use super::{content, settings};
use crate::Client;
use crate::protocol::{Fault, FaultKind, SessionList, SessionOpen};
use crate::rpc::{self, Json, RpcSender};
use crate::sync::lock;

pub(super) struct Response {
    pub(super) result: Json,
    /// The session that the request has opened, if it has opened one.
    pub(super) opened: Option<Arc<EditorSession>>,
}

pub(super) type PendingResponse = BoxFuture<'static, Result<Response, Fault>>;

/// Troupe's side of one connection to an editor.
pub(super) struct AcpAgent {
    client: Client,
    editor: RpcSender,
    /// The options with which every session is opened.
    options: SessionOptions,
    sessions: Mutex<HashMap<acp::SessionId, Arc<EditorSession>>>,
}

impl AcpAgent {
    pub(super) fn new(client: Client, editor: RpcSender, options: SessionOptions) -> Self {
        Self { client, editor, options, sessions: Mutex::default() }
    }

    /// Starts to handle a request. Its message to the host is sent before this returns, so that a
    /// prompt and its cancellation, for example, keep their order.
    pub(super) fn handle(
        self: &Arc<Self>,
        method: &str,
        params: Option<Json>,
    ) -> Result<PendingResponse, Fault> {
        match method {
            "initialize" => Ok(respond_with(ready(Ok(capabilities())))),
            "session/new" => {
                let request: acp::NewSessionRequest = rpc::parse_params(method, params)?;
                Ok(self.open(self.options.clone().cwd(request.cwd), request.mcp_servers, false))
            }
            "session/load" => Ok(self.resume(rpc::parse_params(method, params)?, true)),
            "session/resume" => Ok(self.resume(rpc::parse_params(method, params)?, false)),
            "session/list" => Ok(self.list(rpc::parse_params(method, params)?)),
            "session/prompt" => {
                let request: acp::PromptRequest = rpc::parse_params(method, params)?;
                Ok(respond_with(self.session(&request.session_id)?.prompt(request.prompt)?))
            }
            "session/cancel" => {
                let request: acp::CancelNotification = rpc::parse_params(method, params)?;
                self.session(&request.session_id)?.session().interrupt();
                Ok(respond_with(ready(Ok(json!({})))))
            }
            "session/close" => self.close(&rpc::parse_params(method, params)?),
            "session/set_mode" => self.set_mode(&rpc::parse_params(method, params)?),
            "session/set_config_option" => {
                self.set_config_option(rpc::parse_params(method, params)?)
            }
            _ => Err(FaultKind::UnknownMethod.with_message(format_args!("Troupe has no {method}"))),
        }
    }

    /// Stops forwarding the updates of every session.
    pub(super) fn detach_all(&self) {
        for (_, session) in lock(&self.sessions).drain() {
            session.detach();
        }
    }

    fn session(&self, id: &acp::SessionId) -> Result<Arc<EditorSession>, Fault> {
        let not_open = || {
            FaultKind::NotOpen.with_message(format_args!("session {id} is not open; load it first"))
        };
        lock(&self.sessions).get(id).cloned().ok_or_else(not_open)
    }

    fn resume(
        self: &Arc<Self>,
        request: acp::ResumeSessionRequest,
        replays_history: bool,
    ) -> PendingResponse {
        if let Some(earlier) = lock(&self.sessions).remove(&request.session_id) {
            earlier.detach();
        }
        let resume = Resume::Id(request.session_id.to_string());
        let options = self.options.clone().cwd(request.cwd).resume(resume);
        self.open(options, request.mcp_servers, replays_history)
    }

    fn open(
        self: &Arc<Self>,
        options: SessionOptions,
        servers: Vec<acp::McpServer>,
        replays_history: bool,
    ) -> PendingResponse {
        let servers = servers.into_iter().filter_map(content::mcp_server_config).collect();
        let opening = self.client.open_with(SessionOpen { options, servers });
        let agent = self.clone();

        Box::pin(async move {
            let opened =
                EditorSession::attach(opening.await?, agent.editor.clone(), replays_history)
                    .await?;
            let id = acp::SessionId::new(opened.session().id().as_str());
            let (modes, options) = settings::read(opened.session()).await?;
            lock(&agent.sessions).insert(id.clone(), opened.clone());

            let result = acp::NewSessionResponse::new(id).modes(modes).config_options(options);
            Ok(Response { result: rpc::to_json(&result)?, opened: Some(opened) })
        })
    }

    fn list(&self, request: acp::ListSessionsRequest) -> PendingResponse {
        let listing = self.client.call(SessionList { cwd: request.cwd, ..SessionList::default() });
        respond_with(listing.map_ok(|summaries| {
            acp::ListSessionsResponse::new(summaries.into_iter().filter_map(session_info).collect())
        }))
    }

    fn close(&self, request: &acp::CloseSessionRequest) -> Result<PendingResponse, Fault> {
        let closing = self.session(&request.session_id)?;
        lock(&self.sessions).remove(&request.session_id);
        Ok(respond_with(closing.session().stop().map_ok(|_| json!({}))))
    }

    fn set_mode(&self, request: &acp::SetSessionModeRequest) -> Result<PendingResponse, Fault> {
        let session = self.session(&request.session_id)?;
        let options = session.set_option(settings::MODE, &request.mode_id.0)?;
        Ok(respond_with(options.map_ok(|_| json!({}))))
    }

    fn set_config_option(
        &self,
        request: acp::SetSessionConfigOptionRequest,
    ) -> Result<PendingResponse, Fault> {
        let acp::SessionConfigOptionValue::ValueId { value } = request.value else {
            return Err(
                FaultKind::InvalidParams.with_message("the value must be one of its options")
            );
        };
        let session = self.session(&request.session_id)?;
        let options = session.set_option(&request.config_id.0, &value.0)?;
        Ok(respond_with(options.map_ok(acp::SetSessionConfigOptionResponse::new)))
    }
}

fn respond_with<T: Serialize>(
    result: impl Future<Output = Result<T, Fault>> + Send + 'static,
) -> PendingResponse {
    async { Ok(Response { result: rpc::to_json(&result.await?)?, opened: None }) }.boxed()
}

fn capabilities() -> acp::InitializeResponse {
    let sessions = acp::SessionCapabilities::new()
        .list(acp::SessionListCapabilities::new())
        .resume(acp::SessionResumeCapabilities::new())
        .close(acp::SessionCloseCapabilities::new());
    let capabilities = acp::AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(acp::PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(acp::McpCapabilities::new().http(true))
        .session_capabilities(sessions);
    let troupe = acp::Implementation::new("troupe", crate::VERSION).title("Troupe");
    acp::InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(troupe)
}

/// Returns `None` for a session that has never run, because ACP requires a folder.
fn session_info(summary: Summary) -> Option<acp::SessionInfo> {
    let updated = humantime::format_rfc3339(UNIX_EPOCH + Duration::from_millis(summary.updated.0));
    let info = acp::SessionInfo::new(summary.session_id.to_string(), summary.cwd?);
    Some(info.title(summary.title).updated_at(updated.to_string()))
}
