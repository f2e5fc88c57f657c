//! The protocol over a WebSocket, one message a text frame.

use std::future::ready;
use std::pin::pin;
use std::sync::{Arc, OnceLock};

use futures_util::future::{Either, select};
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_util::sync::PollSender;

use super::CLOSE_TIMEOUT;
use crate::host::{Host, Transport};
use crate::protocol::{Context, Fault, FaultKind, MAX_MESSAGE_BYTES};
use crate::rpc;

pub(super) async fn serve(host: Host, token_context: Arc<Context>, upgrade: OnUpgrade) {
    let Ok(stream) = upgrade.await.map(TokioIo::new) else { return };
    let limit = Some(MAX_MESSAGE_BYTES);
    let config = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
    let socket = WebSocketStream::from_raw_socket(stream, Role::Server, Some(config)).await;

    let (mut sink, mut source) = socket.split();
    let close_frame = OnceLock::new();
    let incoming = source.by_ref().filter_map(|message| ready(decode(message, &close_frame)));
    exchange_messages(&host, Transport::WebSocket(token_context), incoming, &mut sink).await;

    let Ok(socket) = source.reunite(sink) else { return };
    let going_away = CloseFrame { code: CloseCode::Away, reason: "".into() };
    let close_frame = close_frame.into_inner().unwrap_or(going_away);
    let _ = timeout(CLOSE_TIMEOUT, close(&host, socket, close_frame)).await;
}

/// Returns `None` for a control frame. A bad frame gives a fault, and sets `close_frame` to say
/// why.
fn decode(
    message: Result<Message, Error>,
    close_frame: &OnceLock<CloseFrame>,
) -> Option<Result<String, Fault>> {
    let (code, fault) = match message {
        Ok(Message::Text(text)) => return Some(Ok(text.to_string())),
        Ok(Message::Binary(_)) => {
            (CloseCode::Unsupported, FaultKind::NotJson.with_message("send text"))
        }
        Ok(_) => return None,
        Err(Error::Capacity(_)) => (CloseCode::Size, rpc::too_large()),
        Err(_) => (CloseCode::Protocol, FaultKind::NotJson.with_message("the frame is damaged")),
    };
    close_frame.get_or_init(|| CloseFrame { code, reason: fault.message.clone().into() });
    Some(Err(fault))
}

async fn exchange_messages(
    host: &Host,
    transport: Transport,
    incoming: impl Stream<Item = Result<String, Fault>>,
    sink: &mut (impl Sink<Message> + Unpin),
) {
    // The host writes to a channel, because it would close `sink` itself without a close code.
    let (outgoing, mut unsent) = mpsc::channel::<String>(1);
    let sending = pin!(async {
        while let Some(text) = unsent.recv().await {
            if sink.send(Message::text(text)).await.is_err() {
                return;
            }
        }
    });
    let serving = pin!(host.serve_messages(transport, incoming, PollSender::new(outgoing)));

    if let Either::Left(((), sending)) = select(serving, sending).await {
        let _ = timeout(CLOSE_TIMEOUT, sending).await;
    }
}

async fn close(host: &Host, mut socket: WebSocketStream<TokioIo<Upgraded>>, frame: CloseFrame) {
    let _ = socket.close(Some(frame)).await;

    // Unread bytes would reset the connection, and the client would not learn why it ended.
    let mut stream = socket.into_inner();
    let _ = stream.shutdown().await;
    let mut discard = tokio::io::sink();
    tokio::select! {
        _ = tokio::io::copy(&mut stream, &mut discard) => {}
        () = host.state().shutdown.finished() => {}
    }
}
