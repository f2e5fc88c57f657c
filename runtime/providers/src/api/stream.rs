//! Decodes the bytes of a streamed response into one complete reply.

use std::error::Error;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{FusedStream, Stream};
use reqwest::header::HeaderMap;
use sse_stream::{Sse, SseByteStream};
use troupe_core::model::Api;
use troupe_core::{Block, Failure, FinishReason, ModelResponse, Usage, text};

use crate::api::{self, Decoder, Flow};
use crate::api_error::{ApiError, ErrorKind};
use crate::{Delta, DeltaSink};

/// Several times the size of the longest response in the most verbose event format.
const MAX_STREAM_BYTES: usize = 256 << 20;
/// How much is kept of a body that is not an event stream.
const MAX_DOCUMENT_BYTES: usize = 64 * 1024;

/// Decodes the body of a successful response on `api`, however it is split into chunks.
pub async fn decode_stream(
    api: Api,
    chunks: impl IntoIterator<Item = Bytes>,
) -> Result<ModelResponse, Failure> {
    let mut chunks = futures_util::stream::iter(chunks).map(Ok::<_, std::io::Error>).fuse();
    let on_delta: DeltaSink = Arc::new(|_| {});
    let result = read(api, &mut chunks, &on_delta).await;
    result.map_err(|failed| {
        Failure::from(failed.error).with_usage(failed.usage, failed.cost_usd.or(Some(0.0)))
    })
}

/// An attempt that gave no reply, with the tokens that it still used.
pub(crate) struct FailedAttempt {
    pub(crate) error: ApiError,
    pub(crate) usage: Usage,
    /// The cost, if the server reported one.
    pub(crate) cost_usd: Option<f64>,
}

impl From<ApiError> for FailedAttempt {
    fn from(error: ApiError) -> Self {
        Self { error, usage: Usage::default(), cost_usd: None }
    }
}

/// Reads a response up to its final event.
pub(crate) async fn read<E: Error + Send + Sync + 'static>(
    api: Api,
    chunks: &mut (impl FusedStream<Item = Result<Bytes, E>> + Unpin),
    on_delta: &DeltaSink,
) -> Result<ModelResponse, FailedAttempt> {
    let mut received = 0;
    let mut peeked = PeekedBody::default();
    let counted = chunks.take_while(|chunk| {
        on_delta(Delta::Bytes);
        peeked.extend(chunk.as_deref().unwrap_or_default());
        received += chunk.as_ref().map_or(0, Bytes::len);
        std::future::ready(received <= MAX_STREAM_BYTES)
    });
    // Some servers close without the blank line that ends their last event.
    let final_blank_line = futures_util::stream::iter([Ok(Bytes::from_static(b"\n\n"))]);
    let events = SseByteStream::new(counted.chain(final_blank_line));

    let mut decoder = api::dialect(api).decoder();
    let outcome = decode_events(events, decoder.as_mut(), on_delta).await;
    let mut reply = decoder.finish();
    let error = match outcome {
        Err(_) if received > MAX_STREAM_BYTES => {
            let message =
                format!("the response is over the limit of {} MiB", MAX_STREAM_BYTES >> 20);
            ApiError::new(ErrorKind::Rejected, message)
        }
        Err(_) if peeked.is_document() => {
            // A line of the document may have looked like a bad event and stopped the reading
            // early.
            while peeked.bytes.len() < MAX_DOCUMENT_BYTES
                && let Some(Ok(chunk)) = chunks.next().await
            {
                peeked.extend(&chunk);
            }
            ApiError::from_status(200, &HeaderMap::new(), &text::decode(&peeked.bytes))
        }
        Ok(()) => {
            if reply.stop == FinishReason::Refused {
                reply.blocks.retain(|block| !matches!(block, Block::Call(_)));
            }
            return Ok(reply);
        }
        Err(error) => error,
    };
    Err(FailedAttempt { error, usage: reply.usage, cost_usd: reply.cost_usd })
}

/// Passes `events` to `decoder` until the response is complete or has failed.
async fn decode_events(
    mut events: impl Stream<Item = Result<Sse, impl Error + 'static>> + Unpin,
    decoder: &mut dyn Decoder,
    on_delta: &DeltaSink,
) -> Result<(), ApiError> {
    let mut began = false;
    while let Some(event) = events.next().await {
        let event = event.map_err(|error| ApiError::broken_stream(root_cause(&error)))?;
        let json = match event.data.as_deref().unwrap_or_default().trim() {
            "" => continue,
            "[DONE]" => return decoder.handle_close(true),
            json => json,
        };
        let event = serde_json::from_str(json)
            .map_err(|error| ApiError::broken_stream(format!("an event is not JSON ({error})")))?;

        if let Flow::Done = decoder.handle_event(event, on_delta)? {
            return Ok(());
        }
        if !began {
            began = true;
            on_delta(Delta::Began);
        }
    }
    decoder.handle_close(false)
}

/// The start of a body, from its first non-blank byte. For an event stream, only that byte is kept.
#[derive(Default)]
struct PeekedBody {
    bytes: Vec<u8>,
}

impl PeekedBody {
    fn extend(&mut self, chunk: &[u8]) {
        let mut rest = if self.bytes.is_empty() { chunk.trim_ascii_start() } else { chunk }.iter();
        if self.bytes.is_empty() {
            self.bytes.extend(rest.next());
        }
        if self.is_document() {
            self.bytes.extend(rest.take(MAX_DOCUMENT_BYTES - self.bytes.len()));
        }
    }

    /// Whether the body is HTML or JSON. No event stream starts with either's first byte.
    fn is_document(&self) -> bool {
        self.bytes.first().is_some_and(|byte| b"<{".contains(byte))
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
    fn an_oversized_response_is_a_permanent_failure() {
        let endless = Bytes::from(vec![0; MAX_STREAM_BYTES + 1]);
        let failure = decode_stream(Api::Messages, [endless]).now_or_never().unwrap().unwrap_err();
        assert_eq!(failure.message, "the response is over the limit of 256 MiB");
        assert_eq!(failure.kind, troupe_core::FailureKind::Permanent);
    }
}
