//! The Agent Client Protocol (ACP), version 1. This serves an editor on one side, and is an
//! ordinary client of a host on the other.

mod agent;
mod content;
mod editor_session;
mod permission;
mod sender;
mod settings;
mod tool_calls;
mod translator;

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;
use troupe_actors::SessionOptions;

use self::agent::{AcpAgent, PendingResponse};
use crate::Client;
use crate::protocol::{Fault, FaultKind, MAX_MESSAGE_BYTES};
use crate::rpc::{self, Frame, RpcSender};
use crate::sync::catch_panic;

/// How long the last responses may take to be written, once the editor has closed its side.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Troupe's general error code. In ACP it would ask the user to log in.
const AUTH_REQUIRED: i32 = -32000;
const RESOURCE_NOT_FOUND: i32 = -32002;
const INTERNAL_ERROR: i32 = -32603;

/// Serves an editor until it disconnects. Each of its sessions is opened with `options`.
pub async fn serve(
    client: Client,
    options: SessionOptions,
    reader: impl AsyncRead,
    writer: impl AsyncWrite + Send + 'static,
) {
    let (editor, write_frames) = RpcSender::new(writer, usize::MAX);
    let writer_task = tokio::spawn(catch_panic("writing to an editor", write_frames));
    let agent = Arc::new(AcpAgent::new(client, editor.clone(), options));
    let mut requests = JoinSet::new();

    let mut lines = std::pin::pin!(rpc::read_lines(reader, MAX_MESSAGE_BYTES));
    while let Some(line) = lines.next().await {
        let is_stream_broken = line.is_err();
        let (id, pending) = match line.and_then(|line| Frame::parse(&line)) {
            Ok(Frame { id, method: Some(method), params, .. }) => {
                (id, agent.handle(&method, params))
            }
            Ok(response) => {
                editor.pending.resolve(response);
                continue;
            }
            Err(fault) => (Some(Value::Null), Err(fault)),
        };

        // Finished tasks stay in the set until they are joined.
        while requests.try_join_next().is_some() {}
        requests.spawn(respond(editor.clone(), id, pending));
        if is_stream_broken {
            break;
        }
    }

    editor.pending.close(FaultKind::Gone.with_message("the editor has left"));
    agent.detach_all();
    // The writer ends once every handle to it is gone.
    drop(agent);
    drop(editor);
    let _ = tokio::time::timeout(FLUSH_TIMEOUT, writer_task).await;
}

/// Awaits a request's result and sends it. A notification has no `id`, and gets no response.
async fn respond(editor: RpcSender, id: Option<Value>, pending: Result<PendingResponse, Fault>) {
    let response = match pending {
        Ok(pending) => pending.await,
        Err(fault) => Err(fault),
    };
    let (result, opened) = match response {
        Ok(response) => (Ok(response.result), response.opened),
        Err(fault) => (Err(with_acp_code(fault)), None),
    };

    if let Some(id) = id {
        editor.send(Frame::encode_response(id, result));
    }
    if let Some(session) = opened {
        session.send_commands_and_warnings();
    }
}

fn with_acp_code(fault: Fault) -> Fault {
    if fault.code != AUTH_REQUIRED {
        return fault;
    }
    let code = match fault.data {
        FaultKind::NotFound | FaultKind::NotOpen => RESOURCE_NOT_FOUND,
        _ => INTERNAL_ERROR,
    };
    Fault { code, ..fault }
}
