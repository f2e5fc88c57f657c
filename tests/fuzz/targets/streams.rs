//! The body of a response, through each API's decoder.

#![no_main]

use bytes::Bytes;
use futures_util::FutureExt;
use troupe_core::model::Api;
use troupe_core::{Failure, FinishReason, ModelResponse};

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    for api in [Api::Messages, Api::Responses, Api::Chat] {
        let whole = decode(api, stream, usize::MAX);
        assert_eq!(decode(api, stream, 1 + stream.len() % 16), whole, "{api:?}");
        if let Ok(reply) = whole {
            assert!(reply.stop != FinishReason::Refused || reply.calls().next().is_none());
            assert!(reply.cost_usd.is_none_or(|cost| cost >= 0.0));
        }
    }
});

fn decode(api: Api, stream: &[u8], chunk_bytes: usize) -> Result<ModelResponse, Failure> {
    let chunks = stream.chunks(chunk_bytes).map(Bytes::copy_from_slice);
    troupe_providers::decode_stream(api, chunks).now_or_never().unwrap()
}
