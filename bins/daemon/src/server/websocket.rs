//! The protocol over a WebSocket, one message a text frame.

use std::future::ready;
use std::pin::pin;
use std::sync::{Arc, OnceLock};

use futures_util::future::{Either, select};
use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::sync::mpsc;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_util::sync::PollSender;

use super::FAREWELL;
use crate::host::{self, Door};
use crate::protocol::{Cause, Context, FRAME_BYTES};
use crate::{Host, rpc};

pub(super) async fn serve(host: Host, context: Arc<Context>, upgrade: OnUpgrade) {
    let Ok(stream) = upgrade.await.map(TokioIo::new) else { return };
    let limit = Some(FRAME_BYTES);
    let config = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
    let socket = WebSocketStream::from_raw_socket(stream, Role::Server, Some(config)).await;
    let ((mut sink, mut source), refusal) = (socket.split(), OnceLock::new());
    let incoming = source.by_ref().filter_map(|message| {
        let (code, fault) = match message {
            Ok(Message::Text(text)) => return ready(Some(Ok(text.to_string()))),
            Ok(Message::Binary(_)) => (CloseCode::Unsupported, Cause::NotJson.because("send text")),
            Ok(_) => return ready(None),
            Err(Error::Capacity(_)) => (CloseCode::Size, rpc::too_large()),
            Err(_) => (CloseCode::Protocol, Cause::NotJson.because("the frame is damaged")),
        };
        refusal.get_or_init(|| CloseFrame { code, reason: fault.message.clone().into() });
        ready(Some(Err(fault)))
    });
    // Not `sink` itself, which the host would close, and without a code.
    let (outgoing, mut unsent) = mpsc::channel::<String>(1);
    let sending = async {
        while let Some(text) = unsent.recv().await
            && sink.send(Message::text(text)).await.is_ok()
        {}
    };
    let serving =
        host::serve(host.clone(), Door::Web(context), incoming, PollSender::new(outgoing));
    {
        let (mut sending, serving) = (pin!(sending), pin!(serving));
        if let Either::Left(_) = select(serving, &mut sending).await {
            let _ = tokio::time::timeout(FAREWELL, sending).await;
        }
    }

    let Ok(mut socket) = source.reunite(sink) else { return };
    let leaving = || CloseFrame { code: CloseCode::Away, reason: "".into() };
    let _ = tokio::time::timeout(FAREWELL, async {
        let _ = socket.close(Some(refusal.into_inner().unwrap_or_else(leaving))).await;
        // Unread bytes would reset the connection, and the client would not learn why it ended.
        let (mut stream, mut nowhere) = (socket.into_inner(), tokio::io::sink());
        let _ = tokio::io::AsyncWriteExt::shutdown(&mut stream).await;
        host.stopped.run_until_cancelled(tokio::io::copy(&mut stream, &mut nowhere)).await
    })
    .await;
}
