//! The binary framing in which Bedrock's runtime endpoint sends events of the Messages API.

use aws_smithy_eventstream::frame::write_message_to;
use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

pub(crate) const CONTENT_TYPE: &str = "application/vnd.amazon.eventstream";

/// Encodes each of the server-sent `events` as a frame. An error event becomes an exception frame.
pub(crate) fn encode(events: &str) -> Vec<u8> {
    let mut frames = Vec::new();
    for data in events.lines().filter_map(|line| line.strip_prefix("data: ")) {
        let event: Value = serde_json::from_str(data).unwrap();
        let (kind, name, payload) = match event.get("error") {
            Some(error) => ("exception", "serviceUnavailableException", error.clone()),
            None => ("event", "chunk", json!({"bytes": BASE64_STANDARD.encode(data), "p": "abc"})),
        };
        let message = Message::new(payload.to_string())
            .add_header(Header::new(":message-type", HeaderValue::String(kind.into())))
            .add_header(Header::new(format!(":{kind}-type"), HeaderValue::String(name.into())));
        write_message_to(&message, &mut frames).unwrap();
    }

    frames
}
