//! What a worker sends its host.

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
        let whole = reports(stream, stream.len().max(1));
        assert_eq!(whole, reports(stream, 1));
        for report in whole {
            let again = frame::encode(&report).unwrap();
            assert_eq!(reports(&again, again.len()), [report]);
        }
    }
});

/// Those before the first fault, when `stream` comes `size` bytes at a time.
fn reports(stream: &[u8], size: usize) -> Vec<WorkerToHost> {
    let (mut unframer, mut reports) = (FrameDecoder::default(), Vec::new());
    for chunk in stream.chunks(size) {
        unframer.push(chunk);
        loop {
            match unframer.next() {
                Ok(Some(report)) => reports.push(report),
                Ok(None) => break,
                Err(_) => return reports,
            }
        }
    }
    reports
}
