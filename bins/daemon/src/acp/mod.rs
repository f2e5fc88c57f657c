//! The Agent Client Protocol, version 1: an editor on one side, and a host on the other.

mod calls;
mod content;
mod narrator;
mod permission;
mod settings;
mod thread;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use agent_client_protocol_schema::{ProtocolVersion, v1 as acp};
use futures_util::future::{BoxFuture, ready};
use futures_util::{FutureExt, StreamExt};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;
use troupe_actors::journal::Summary;
use troupe_actors::{Resume, SessionOptions};

use self::thread::Thread;
use crate::protocol::{Cause, FRAME_BYTES, Fault, SessionList, SessionOpen};
use crate::rpc::{self, Caller, Frame, Json};
use crate::{Client, lock};

/// For the answers to an editor that has said its last.
const GRACE: Duration = Duration::from_secs(1);

/// A result, and what the editor is told once it has that.
type Answer = BoxFuture<'static, Result<(Json, Option<Arc<Thread>>), Fault>>;

struct Agent {
    client: Client,
    editor: Caller,
    terms: SessionOptions,
    threads: Mutex<HashMap<acp::SessionId, Arc<Thread>>>,
}

/// Serves an editor until it leaves. Each of its sessions is opened with `terms`.
pub async fn serve(
    client: Client,
    terms: SessionOptions,
    reader: impl AsyncRead,
    writer: impl AsyncWrite + Send + 'static,
) {
    let (editor, writing) = Caller::new(writer, usize::MAX);
    let (writing, mut under_way) = (tokio::spawn(writing), JoinSet::new());
    let agent = Arc::new(Agent { client, editor, terms, threads: Mutex::default() });
    let mut lines = std::pin::pin!(rpc::lines_of(reader, FRAME_BYTES));
    while let Some(line) = lines.next().await {
        let is_last = line.is_err();
        let (id, answer) = match line.and_then(|line| Frame::read(&line)) {
            Ok(Frame { id, method: Some(method), params, .. }) => {
                (id, agent.answer(&method, params))
            }
            Ok(response) => {
                agent.editor.answers.take(response);
                continue;
            }
            Err(fault) => (Some(Value::Null), Err(fault)),
        };
        let editor = agent.editor.clone();
        while under_way.try_join_next().is_some() {}
        under_way.spawn(async move {
            let (answer, thread) = match async { answer?.await }.await {
                Ok((result, thread)) => (Ok(result), thread),
                Err(fault) => (Err(in_its_codes(fault)), None),
            };
            if let Some(id) = id {
                editor.send(Frame::response(id, answer));
            }
            thread.iter().for_each(|thread| thread.introduce());
        });
        if is_last {
            break;
        }
    }
    agent.editor.answers.end(Cause::Gone.because("the editor has left"));
    lock(&agent.threads).drain().for_each(|(_, thread)| thread.leave());
    drop(agent);
    let _ = tokio::time::timeout(GRACE, writing).await;
}

/// There, -32000 would ask the user to log in.
fn in_its_codes(fault: Fault) -> Fault {
    let code = match fault.data {
        _ if fault.code != -32000 => fault.code,
        Cause::NotFound | Cause::NotOpen => -32002,
        _ => -32603,
    };
    Fault { code, ..fault }
}

fn later<T: Serialize>(work: impl Future<Output = Result<T, Fault>> + Send + 'static) -> Answer {
    async { Ok((rpc::json(&work.await?)?, None)) }.boxed()
}

impl Agent {
    /// What must keep its order, such as a prompt and its cancellation, is sent before this returns.
    fn answer(self: &Arc<Self>, method: &str, given: Option<Json>) -> Result<Answer, Fault> {
        let done = || later(ready(Ok(json!({}))));
        Ok(match method {
            "initialize" => later(ready(Ok(capabilities()))),
            "session/new" => {
                let acp::NewSessionRequest { cwd, mcp_servers, .. } = rpc::params(method, given)?;
                self.open(self.terms.clone().cwd(cwd), mcp_servers, false)
            }
            "session/load" | "session/resume" => {
                let acp::ResumeSessionRequest { session_id, cwd, mcp_servers, .. } =
                    rpc::params(method, given)?;
                lock(&self.threads).remove(&session_id).inspect(|earlier| earlier.leave());
                let terms = self.terms.clone().cwd(cwd).resume(Resume::Id(session_id.to_string()));
                self.open(terms, mcp_servers, method == "session/load")
            }
            "session/list" => {
                let acp::ListSessionsRequest { cwd, .. } = rpc::params(method, given)?;
                let listed = self.client.call(SessionList { cwd, ..SessionList::default() });
                later(listed.map(|all| {
                    Ok(acp::ListSessionsResponse::new(all?.into_iter().filter_map(info).collect()))
                }))
            }
            "session/prompt" => {
                let acp::PromptRequest { session_id, prompt, .. } = rpc::params(method, given)?;
                later(self.thread(&session_id)?.prompt(prompt)?)
            }
            "session/cancel" => {
                let acp::CancelNotification { session_id, .. } = rpc::params(method, given)?;
                self.thread(&session_id)?.session.interrupt();
                done()
            }
            "session/close" => {
                let acp::CloseSessionRequest { session_id, .. } = rpc::params(method, given)?;
                let thread = self.thread(&session_id)?;
                lock(&self.threads).remove(&session_id);
                later(thread.session.stop().map(|closed| closed.map(|_| json!({}))))
            }
            "session/set_mode" => {
                let acp::SetSessionModeRequest { session_id, mode_id, .. } =
                    rpc::params(method, given)?;
                let thread = self.thread(&session_id)?;
                later(thread.set(settings::MODE, &mode_id.0)?.map(|set| set.map(|_| json!({}))))
            }
            "session/set_config_option" => {
                let acp::SetSessionConfigOptionRequest { session_id, config_id, value, .. } =
                    rpc::params(method, given)?;
                let acp::SessionConfigOptionValue::ValueId { value } = value else {
                    return Err(
                        Cause::InvalidParams.because("the value must be one of its options")
                    );
                };
                let set = self.thread(&session_id)?.set(&config_id.0, &value.0)?;
                later(set.map(|options| options.map(acp::SetSessionConfigOptionResponse::new)))
            }
            _ => return Err(Cause::UnknownMethod.because(format_args!("Troupe has no {method}"))),
        })
    }

    fn thread(&self, id: &acp::SessionId) -> Result<Arc<Thread>, Fault> {
        let none =
            || Cause::NotOpen.because(format_args!("session {id} is not open; load it first"));
        lock(&self.threads).get(id).cloned().ok_or_else(none)
    }

    fn open(
        self: &Arc<Self>,
        options: SessionOptions,
        servers: Vec<acp::McpServer>,
        replays: bool,
    ) -> Answer {
        let (agent, servers) = (self.clone(), servers.into_iter().filter_map(content::server));
        let opening = self.client.session(SessionOpen { options, servers: servers.collect() });
        Box::pin(async move {
            let thread = Thread::begin(opening.await?, agent.editor.clone(), replays).await?;
            let id = acp::SessionId::new(thread.session.id().as_str());
            let (modes, options) = settings::of(&thread.session).await?;
            lock(&agent.threads).insert(id.clone(), thread.clone());
            let response = acp::NewSessionResponse::new(id).modes(modes).config_options(options);
            Ok((rpc::json(&response)?, Some(thread)))
        })
    }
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

/// One that has never run has no folder.
fn info(summary: Summary) -> Option<acp::SessionInfo> {
    let updated = humantime::format_rfc3339(UNIX_EPOCH + Duration::from_millis(summary.updated.0));
    let info = acp::SessionInfo::new(summary.session_id.to_string(), summary.cwd?);
    Some(info.title(summary.title).updated_at(updated.to_string()))
}
