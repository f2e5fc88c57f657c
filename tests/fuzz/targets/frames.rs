//! The frames that a script worker sends to its host.

#![no_main]

#[allow(dead_code)]
#[path = "../../../sandbox/script/src/workers/frame.rs"]
mod frame;
#[allow(dead_code)]
#[path = "../../../sandbox/script/src/workers/message.rs"]
mod message;

use frame::FrameDecoder;
use message::WorkerToHost;
use troupe_sandbox::{EngineKind, Event, Input, Program, WorkerConfinement};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let framed = [&(bytes.len() as u32).to_le_bytes(), bytes].concat();
    for stream in [bytes, &framed] {
        let whole = decode_messages(stream, stream.len().max(1));
        assert_eq!(whole, decode_messages(stream, 1));
        for message in whole {
            let encoded = frame::encode(&message).unwrap();
            assert_eq!(decode_messages(&encoded, encoded.len()), [message]);
        }
    }
});

/// Decodes `stream` in chunks of `size` bytes, and returns the messages before the first error.
fn decode_messages(stream: &[u8], size: usize) -> Vec<WorkerToHost> {
    let mut decoder = FrameDecoder::default();
    let mut messages = Vec::new();
    for chunk in stream.chunks(size) {
        decoder.push(chunk);
        loop {
            match decoder.next() {
                Ok(Some(message)) => messages.push(message),
                Ok(None) => break,
                Err(_) => return messages,
            }
        }
    }
    messages
}
