//! JSON-RPC 2.0, one message a line or a frame.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::{Sink, Stream, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{SetOnce, mpsc, oneshot};
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec, LinesCodecError};

use crate::protocol::{Fault, FaultKind, MAX_MESSAGE_BYTES};
use crate::sync::lock;

pub(crate) type Json = Box<RawValue>;

/// A request, a notification or a response.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Frame {
    jsonrpc: JsonRpcVersion,
    #[serde(deserialize_with = "deserialize_id", skip_serializing_if = "Option::is_none")]
    pub(crate) id: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) params: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Json>,
    #[serde(deserialize_with = "deserialize_error", skip_serializing_if = "Option::is_none")]
    error: Option<Fault>,
}

#[derive(Default, Serialize, Deserialize)]
enum JsonRpcVersion {
    #[default]
    #[serde(rename = "2.0")]
    V2,
}

/// Keeps an id of null apart from a missing id, which marks a notification.
fn deserialize_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// Accepts any error object, because an editor's errors have `data` of their own.
fn deserialize_error<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Fault>, D::Error> {
    let Some(error) = Option::<Value>::deserialize(deserializer)? else { return Ok(None) };
    Ok(Some(Fault::deserialize(&error).unwrap_or_else(|_| FaultKind::Failed.with_message(error))))
}

impl Frame {
    pub(crate) fn parse(text: &str) -> Result<Self, Fault> {
        if text.trim_start().starts_with('[') {
            return Err(
                FaultKind::InvalidRequest.with_message("send one request a message, not a batch")
            );
        }
        serde_json::from_str(text).map_err(|error| {
            if error.is_data() {
                FaultKind::InvalidRequest
                    .with_message(format_args!("this is not JSON-RPC: {error}"))
            } else {
                FaultKind::NotJson.with_message(format_args!("this is not JSON: {error}"))
            }
        })
    }

    /// Encodes a request or, without an id, a notification.
    pub(crate) fn encode_request(id: Option<u64>, method: &str, params: Json) -> String {
        let frame = Self {
            id: id.map(Value::from),
            method: Some(method.into()),
            params: Some(params),
            ..Self::default()
        };
        frame.encode()
    }

    /// Encodes a response.
    pub(crate) fn encode_response(id: Value, outcome: Result<Json, Fault>) -> String {
        let frame = match outcome {
            Ok(result) => Self { id: Some(id), result: Some(result), ..Self::default() },
            Err(fault) => Self { id: Some(id), error: Some(fault), ..Self::default() },
        };
        frame.encode()
    }

    fn encode(&self) -> String {
        serde_json::to_string(self).expect("every part of a frame is JSON already")
    }
}

/// Serializes params or a result. This fails for a path that is not UTF-8.
pub(crate) fn to_json(value: &impl Serialize) -> Result<Json, Fault> {
    serde_json::value::to_raw_value(value).map_err(|error| FaultKind::Refused.with_message(error))
}

/// Parses the params of `method`. Missing params count as `{}`.
pub(crate) fn parse_params<T: DeserializeOwned>(
    method: &str,
    raw: Option<Json>,
) -> Result<T, Fault> {
    let text = raw.as_deref().map_or("{}", RawValue::get);
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
        .map_err(|error| FaultKind::InvalidParams.with_message(format_args!("{method}: {error}")))
}

pub(crate) fn too_large() -> Fault {
    let mebibytes = MAX_MESSAGE_BYTES >> 20;
    FaultKind::TooLarge.with_message(format_args!("a message may have at most {mebibytes} MiB"))
}

/// Reads the lines that are not blank. The stream ends after a fault.
pub(crate) fn read_lines(
    reader: impl AsyncRead,
    max_line_bytes: usize,
) -> impl Stream<Item = Result<String, Fault>> {
    let lines = FramedRead::new(reader, LinesCodec::new_with_max_length(max_line_bytes));
    lines.filter_map(async |line| match line {
        Ok(line) if line.trim().is_empty() => None,
        Ok(line) => Some(Ok(line)),
        Err(LinesCodecError::MaxLineLengthExceeded) => Some(Err(too_large())),
        Err(LinesCodecError::Io(error)) => Some(Err(FaultKind::NotJson.with_message(error))),
    })
}

/// Writes each message as one line.
pub(crate) fn write_lines(writer: impl AsyncWrite) -> impl Sink<String> {
    FramedWrite::new(writer, LinesCodec::new())
}

/// Sends requests and other messages to the peer, in the order in which they are made.
#[derive(Clone)]
pub(crate) struct RpcSender {
    outbox: mpsc::UnboundedSender<String>,
    /// The code that reads from the peer passes responses to this.
    pub(crate) pending: PendingRequests,
    max_request_bytes: usize,
}

impl RpcSender {
    /// Also returns the future that does the writing. It ends when the last clone is dropped.
    pub(crate) fn new(
        writer: impl AsyncWrite,
        max_request_bytes: usize,
    ) -> (Self, impl Future<Output = ()>) {
        let (outbox, mut unsent) = mpsc::unbounded_channel();
        let unsent = futures_util::stream::poll_fn(move |context| unsent.poll_recv(context));
        let writing = async { drop(unsent.map(Ok).forward(write_lines(writer)).await) };
        (Self { outbox, pending: PendingRequests::default(), max_request_bytes }, writing)
    }

    pub(crate) fn send(&self, line: String) {
        let _ = self.outbox.send(line);
    }

    /// Sends a request at once, and returns a future of its result.
    pub(crate) fn call<R: DeserializeOwned>(
        &self,
        method: &'static str,
        params: Result<Json, Fault>,
    ) -> impl Future<Output = Result<R, Fault>> + use<R> {
        let response = params.and_then(|params| {
            self.pending.register(|id| {
                let line = Frame::encode_request(Some(id), method, params);
                if line.len() > self.max_request_bytes {
                    return Err(too_large());
                }
                self.send(line);
                Ok(())
            })
        });
        async move {
            let Ok(result) = response?.await else {
                return Err(FaultKind::Gone.with_message("the connection ended"));
            };
            serde_json::from_str(result?.get()).map_err(|error| {
                FaultKind::Version
                    .with_message(format_args!("cannot read the answer to {method}: {error}"))
            })
        }
    }
}

/// The requests that await their responses. Clones share state.
#[derive(Clone, Default)]
pub(crate) struct PendingRequests {
    table: Arc<Mutex<RequestTable>>,
    /// Why no more responses will come. It is set only while `table` is locked.
    close_reason: Arc<SetOnce<Fault>>,
}

#[derive(Default)]
struct RequestTable {
    last_id: u64,
    waiting: HashMap<u64, oneshot::Sender<Result<Json, Fault>>>,
}

impl PendingRequests {
    /// Passes a response to the request that awaits it.
    pub(crate) fn resolve(&self, Frame { id, result, error, .. }: Frame) {
        let Some(id) = id.as_ref().and_then(Value::as_u64) else {
            // An error without an id could be the response to any request.
            if let Some(fault) = error {
                self.close(fault);
            }
            return;
        };
        let Some(sender) = lock(&self.table).waiting.remove(&id) else { return };
        let outcome = match error {
            Some(fault) => Err(fault),
            None => Ok(result.unwrap_or_else(|| RawValue::NULL.to_owned())),
        };
        let _ = sender.send(outcome);
    }

    /// Fails every waiting and future request with `fault`. Only the first call has an effect.
    pub(crate) fn close(&self, fault: Fault) {
        let mut table = lock(&self.table);
        for (_, sender) in table.waiting.drain() {
            let _ = sender.send(Err(fault.clone()));
        }
        let _ = self.close_reason.set(fault);
    }

    /// Waits until no more responses will come, and returns the reason.
    pub(crate) async fn closed(&self) -> Fault {
        self.close_reason.wait().await.clone()
    }

    /// Calls `send` with a new id, and returns the receiver of the response with that id.
    fn register(
        &self,
        send: impl FnOnce(u64) -> Result<(), Fault>,
    ) -> Result<oneshot::Receiver<Result<Json, Fault>>, Fault> {
        let mut table = lock(&self.table);
        if let Some(fault) = self.close_reason.get() {
            return Err(fault.clone());
        }
        table.last_id += 1;
        let id = table.last_id;
        send(id)?;

        let (sender, receiver) = oneshot::channel();
        table.waiting.insert(id, sender);
        Ok(receiver)
    }
}
