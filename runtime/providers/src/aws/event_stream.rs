//! Bedrock's binary frames, rewritten as the server-sent events that they wrap.

use std::io;

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use aws_smithy_types::event_stream::Message;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::{Bytes, BytesMut};
use serde_json::{Value, json};

pub(crate) struct FrameDecoder {
    decoder: MessageFrameDecoder,
    pending: BytesMut,
}

impl FrameDecoder {
    pub(crate) fn new() -> Self {
        Self { decoder: MessageFrameDecoder::new_with_size_limits(), pending: BytesMut::new() }
    }

    /// Buffers `chunk`, and returns the events of the frames that it completes.
    pub(crate) fn push(&mut self, chunk: &[u8]) -> io::Result<Bytes> {
        self.pending.extend_from_slice(chunk);
        let mut events = Vec::new();
        while let DecodedFrame::Complete(frame) =
            self.decoder.decode_frame(&mut self.pending).map_err(io::Error::other)?
        {
            // Inside JSON a line break is only white space, but it would end an event.
            let data =
                to_messages_event(&frame)?.into_iter().filter(|byte| !b"\r\n".contains(byte));
            events.extend(b"data: ".iter().copied().chain(data).chain(*b"\n\n"));
        }
        Ok(events.into())
    }
}

/// The Messages event that `frame` carries. The result is empty for an unknown event type.
fn to_messages_event(frame: &Message) -> io::Result<Vec<u8>> {
    let header = |name| {
        let header = frame.headers().iter().find(|header| header.name().as_str() == name)?;
        Some(header.value().as_string().ok()?.as_str())
    };
    let payload = serde_json::from_slice::<Value>(frame.payload());
    let Some(exception) = header(":exception-type").or(header(":error-code")) else {
        if header(":event-type") != Some("chunk") {
            return Ok(Vec::new());
        }
        let encoded = payload?["bytes"].take();
        return BASE64_STANDARD
            .decode(encoded.as_str().unwrap_or_default())
            .map_err(io::Error::other);
    };
    let kind = match &*exception.to_lowercase() {
        "throttlingexception" => "rate_limit_error",
        "validationexception" => "invalid_request_error",
        "accessdeniedexception" => "permission_error",
        "resourcenotfoundexception" => "not_found_error",
        _ => "api_error",
    };
    let payload = payload.unwrap_or_default();
    let message = payload["message"].as_str().or(header(":error-message")).unwrap_or("no details");
    let error = json!({"type": kind, "message": format!("{message} ({exception})")});
    Ok(json!({"type": "error", "error": error}).to_string().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A chunk, an event of an unknown type, and an exception. Botocore decodes them the same way.
    const FRAMES: &str = "\
        AAAAVQAAABSPC0uvCzpldmVudC10eXBlBwAFY2h1bmt7ImJ5dGVzIjogImV5SjBlWEJsSWpvS0luQnBibWNpZlE9\
        PSIsICJwIjogImFiYyJ9ecfbVQAAACIAAAASLZrSRQs6ZXZlbnQtdHlwZQcAA25ldwJQJU8AAABNAAAAJhdMxmwP\
        OmV4Y2VwdGlvbi10eXBlBwATdGhyb3R0bGluZ0V4Y2VwdGlvbnsibWVzc2FnZSI6IlNsb3cgZG93biJ9aiwghg==";

    #[test]
    fn frames_become_events_wherever_they_are_split_and_a_damaged_one_is_an_error() {
        let mut frames = BASE64_STANDARD.decode(FRAMES).unwrap();
        let expected = "data: {\"type\":\"ping\"}\n\ndata: \n\ndata: {\"type\":\"error\",\"error\":{\"type\":\
                        \"rate_limit_error\",\"message\":\"Slow down (throttlingException)\"}}\n\n";
        for size in 1..=frames.len() {
            let mut unframer = FrameDecoder::new();
            let events = frames.chunks(size).flat_map(|chunk| unframer.push(chunk).unwrap());
            assert_eq!(Vec::from_iter(events), expected.as_bytes());
        }
        frames[40] ^= 1;
        assert!(FrameDecoder::new().push(&frames).unwrap_err().to_string().contains("checksum"));
    }
}
