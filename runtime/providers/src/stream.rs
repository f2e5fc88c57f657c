//! From the bytes of a response to one whole reply.

use std::error::Error;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FusedStream;
use reqwest::header::HeaderMap;
use sse_stream::SseByteStream;
use troupe_core::model::Api;
use troupe_core::{Block, Failure, Reply, Stop, Usage, text};

use crate::api::{
    Flow, {self},
};
use crate::problem::{Cause, Problem};
use crate::{Delta, Live};

/// Several times what the longest response takes in the wordiest framing.
const MAX_STREAM_BYTES: usize = 256 << 20;
/// How much is kept of a body that is no stream.
const MAX_DOCUMENT_BYTES: usize = 64 * 1024;

/// Decodes the body of a successful response on `api`, however it is split into chunks.
pub async fn decode_stream(
    api: Api,
    chunks: impl IntoIterator<Item = Bytes>,
) -> Result<Reply, Failure> {
    let mut chunks = futures_util::stream::iter(chunks).map(Ok::<_, std::io::Error>).fuse();
    let live: Live = Arc::new(|_| {});
    let result = read(api, &mut chunks, &live).await;
    result.map_err(|failed| {
        Failure::from(failed.problem).spent(failed.usage, failed.cost_usd.or(Some(0.0)))
    })
}

/// An attempt that gave no reply, and what it used all the same.
pub(crate) struct FailedAttempt {
    pub(crate) problem: Problem,
    pub(crate) usage: Usage,
    /// The cost, if the server reported one.
    pub(crate) cost_usd: Option<f64>,
}

impl From<Problem> for FailedAttempt {
    fn from(problem: Problem) -> Self {
        Self { problem, usage: Usage::default(), cost_usd: None }
    }
}

/// Reads up to the event that ends the response.
pub(crate) async fn read<E: Error + Send + Sync + 'static>(
    api: Api,
    chunks: &mut (impl FusedStream<Item = Result<Bytes, E>> + Unpin),
    live: &Live,
) -> Result<Reply, FailedAttempt> {
    let (mut received, mut opening) = (0, Opening::default());
    let counted = chunks.take_while(|chunk| {
        live(Delta::Bytes);
        opening.extend(chunk.as_deref().unwrap_or_default());
        received += chunk.as_ref().map_or(0, Bytes::len);
        std::future::ready(received <= MAX_STREAM_BYTES)
    });
    // Some servers close without the blank line that ends their last event.
    let last_break = futures_util::stream::iter([Ok(Bytes::from_static(b"\n\n"))]);
    let mut events = SseByteStream::new(counted.chain(last_break));
    let mut decoder = api::dialect(api).decoder();
    let mut began = false;
    let flow = loop {
        let data = match events.next().await {
            Some(Ok(event)) => event.data.unwrap_or_default(),
            Some(Err(error)) => break Err(Problem::broken(root_cause(&error))),
            None => break decoder.closed(false),
        };
        let flow = match data.trim() {
            "" => continue,
            "[DONE]" => break decoder.closed(true),
            json => match serde_json::from_str(json) {
                Ok(event) => decoder.event(event, live),
                Err(error) => Err(Problem::broken(format!("an event is not JSON ({error})"))),
            },
        };
        match flow {
            Ok(Flow::More) if !std::mem::replace(&mut began, true) => live(Delta::Began),
            Ok(Flow::More) => {}
            Ok(Flow::Done) => break Ok(()),
            Err(problem) => break Err(problem),
        }
    };
    drop(events);
    let mut reply = decoder.finish();
    let problem = match flow {
        Err(_) if received > MAX_STREAM_BYTES => {
            let message =
                format!("the response is over the limit of {} MiB", MAX_STREAM_BYTES >> 20);
            Problem::new(Cause::Rejected, message)
        }
        Err(_) if opening.is_document() => {
            // A line of it may have looked like a bad event, which stopped the reading short.
            while opening.0.len() < MAX_DOCUMENT_BYTES
                && let Some(Ok(chunk)) = chunks.next().await
            {
                opening.extend(&chunk);
            }
            Problem::from_status(200, &HeaderMap::new(), &text::decode(&opening.0))
        }
        Ok(()) => {
            if reply.stop == Stop::Refused {
                reply.blocks.retain(|block| !matches!(block, Block::Call(_)));
            }
            return Ok(reply);
        }
        Err(problem) => problem,
    };
    Err(FailedAttempt { problem, usage: reply.usage, cost_usd: reply.cost_usd })
}

/// A body from its first byte that is not blank. Of a stream, only that byte is kept.
#[derive(Default)]
struct Opening(Vec<u8>);

impl Opening {
    fn extend(&mut self, chunk: &[u8]) {
        let mut bytes = if self.0.is_empty() { chunk.trim_ascii_start() } else { chunk }.iter();
        if self.0.is_empty() {
            self.0.extend(bytes.next());
        }
        if self.is_document() {
            self.0.extend(bytes.take(MAX_DOCUMENT_BYTES - self.0.len()));
        }
    }

    /// No stream of events begins as a page or a JSON document does.
    fn is_document(&self) -> bool {
        self.0.first().is_some_and(|byte| b"<{".contains(byte))
    }
}

/// The innermost error, which is the one that says what happened.
pub(crate) fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_response_past_the_limit_is_named_and_not_asked_for_again() {
        let endless = Bytes::from(vec![0; MAX_STREAM_BYTES + 1]);
        let failure = decode_stream(Api::Messages, [endless]).now_or_never().unwrap().unwrap_err();
        assert_eq!(failure.message, "the response is over the limit of 256 MiB");
        assert_eq!(failure.kind, troupe_core::FailureKind::Permanent);
    }
}
