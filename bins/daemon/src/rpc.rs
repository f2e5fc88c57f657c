//! JSON-RPC 2.0, one message a line or a frame.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::{Sink, Stream, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, oneshot};
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec, LinesCodecError};
use tokio_util::sync::CancellationToken;

use crate::lock;
use crate::protocol::{Cause, FRAME_BYTES, Fault};

pub(crate) type Json = Box<RawValue>;

/// A request, a notification or a response.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Frame {
    jsonrpc: Two,
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub(crate) id: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) params: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Json>,
    #[serde(deserialize_with = "any_fault", skip_serializing_if = "Option::is_none")]
    error: Option<Fault>,
}

#[derive(Default, Serialize, Deserialize)]
enum Two {
    #[default]
    #[serde(rename = "2.0")]
    Two,
}

/// An id of null is an id.
fn present<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(from).map(Some)
}

/// An editor's errors have data of their own.
fn any_fault<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Fault>, D::Error> {
    let read = |it: Value| Fault::deserialize(&it).unwrap_or_else(|_| Cause::Failed.because(it));
    Ok(Option::deserialize(from)?.map(read))
}

impl Frame {
    pub(crate) fn read(text: &str) -> Result<Self, Fault> {
        if text.trim_start().starts_with('[') {
            return Err(Cause::InvalidRequest.because("send one request a message, not a batch"));
        }
        serde_json::from_str(text).map_err(|error| match error.is_data() {
            true => Cause::InvalidRequest.because(format_args!("this is not JSON-RPC: {error}")),
            false => Cause::NotJson.because(format_args!("this is not JSON: {error}")),
        })
    }

    /// Without an id, a notification.
    pub(crate) fn request(id: Option<u64>, method: &str, params: Json) -> String {
        let (id, method, params) = (id.map(Value::from), Some(method.into()), Some(params));
        Self { id, method, params, ..Self::default() }.text()
    }

    pub(crate) fn response(id: Value, answer: Result<Json, Fault>) -> String {
        match answer {
            Ok(result) => Self { id: Some(id), result: Some(result), ..Self::default() },
            Err(fault) => Self { id: Some(id), error: Some(fault), ..Self::default() },
        }
        .text()
    }

    fn text(&self) -> String {
        serde_json::to_string(self).expect("every part of a frame is JSON already")
    }
}

/// This fails for a path that is not UTF-8.
pub(crate) fn json(value: &impl Serialize) -> Result<Json, Fault> {
    serde_json::value::to_raw_value(value).map_err(|error| Cause::Refused.because(error))
}

pub(crate) fn params<T: DeserializeOwned>(method: &str, given: Option<Json>) -> Result<T, Fault> {
    let mut reader =
        serde_json::Deserializer::from_str(given.as_deref().map_or("{}", RawValue::get));
    serde_path_to_error::deserialize(&mut reader)
        .map_err(|error| Cause::InvalidParams.because(format_args!("{method}: {error}")))
}

pub(crate) fn too_large() -> Fault {
    let limit = FRAME_BYTES >> 20;
    Cause::TooLarge.because(format_args!("a message may have at most {limit} MiB"))
}

/// The lines of `reader` that are not blank. After a fault there are no more.
pub(crate) fn lines_of(
    reader: impl AsyncRead,
    most_bytes: usize,
) -> impl Stream<Item = Result<String, Fault>> {
    let lines = FramedRead::new(reader, LinesCodec::new_with_max_length(most_bytes));
    lines.filter_map(async |line| match line {
        Ok(line) => (!line.trim().is_empty()).then_some(Ok(line)),
        Err(LinesCodecError::MaxLineLengthExceeded) => Some(Err(too_large())),
        Err(LinesCodecError::Io(error)) => Some(Err(Cause::NotJson.because(error))),
    })
}

pub(crate) fn lines_to(writer: impl AsyncWrite) -> impl Sink<String> {
    FramedWrite::new(writer, LinesCodec::new())
}

type Awaited = HashMap<u64, oneshot::Sender<Result<Json, Fault>>>;

/// The side that asks. Its messages are written in the order that they were made in.
#[derive(Clone)]
pub(crate) struct Caller {
    outbox: mpsc::UnboundedSender<String>,
    pub(crate) answers: Answers,
    most_bytes: usize,
}

/// The last id, and who waits; or why nothing more will come.
#[derive(Clone)]
pub(crate) struct Answers(Arc<Mutex<Result<(u64, Awaited), Fault>>>, CancellationToken);

impl Caller {
    /// The future writes, until the last clone is dropped.
    pub(crate) fn new(
        writer: impl AsyncWrite,
        most_bytes: usize,
    ) -> (Self, impl Future<Output = ()>) {
        let (outbox, mut unsent) = mpsc::unbounded_channel();
        let unsent = futures_util::stream::poll_fn(move |context| unsent.poll_recv(context));
        let writing = async { drop(unsent.map(Ok).forward(lines_to(writer)).await) };
        let answers =
            Answers(Arc::new(Mutex::new(Ok(Default::default()))), CancellationToken::new());
        (Self { outbox, answers, most_bytes }, writing)
    }

    pub(crate) fn send(&self, line: String) {
        let _ = self.outbox.send(line);
    }

    /// Sends the request at once, and gives its answer later.
    pub(crate) fn call<R: DeserializeOwned>(
        &self,
        method: &'static str,
        params: Result<Json, Fault>,
    ) -> impl Future<Output = Result<R, Fault>> + use<R> {
        let answer = params.and_then(|params| {
            let mut answers = lock(&self.answers.0);
            let (id, awaited) = answers.as_mut().map_err(|fault| fault.clone())?;
            *id += 1;
            let line = Frame::request(Some(*id), method, params);
            if line.len() > self.most_bytes {
                return Err(too_large());
            }
            let (reply, answer) = oneshot::channel();
            awaited.insert(*id, reply);
            self.send(line);
            Ok(answer)
        });
        async move {
            let result =
                answer?.await.map_err(|_| Cause::Gone.because("the connection ended"))??;
            serde_json::from_str(result.get()).map_err(|error| {
                Cause::Version.because(format_args!("cannot read the answer to {method}: {error}"))
            })
        }
    }
}

impl Answers {
    pub(crate) fn take(&self, Frame { id, result, error, .. }: Frame) {
        let Some(id) = id.as_ref().and_then(Value::as_u64) else {
            // It could be the answer to anything.
            return error.into_iter().for_each(|fault| self.end(fault));
        };
        if let Some(reply) = lock(&self.0).as_mut().ok().and_then(|(_, it)| it.remove(&id)) {
            let result = result.unwrap_or_else(|| RawValue::NULL.to_owned());
            let _ = reply.send(error.map_or(Ok(result), Err));
        }
    }

    /// Answers every request, now and later, with the first fault that this was given.
    pub(crate) fn end(&self, fault: Fault) {
        let mut answers = lock(&self.0);
        if let Ok((_, awaited)) = &mut *answers {
            awaited.drain().for_each(|(_, reply)| drop(reply.send(Err(fault.clone()))));
            *answers = Err(fault);
            self.1.cancel();
        }
    }

    /// Why nothing more will come, if that is so.
    pub(crate) fn fault(&self) -> Option<Fault> {
        lock(&self.0).as_ref().err().cloned()
    }

    pub(crate) async fn ended(&self) {
        self.1.cancelled().await;
    }
}
