//! The framing between a runtime and its exporter: each message follows its length.

use std::io::{self, Read};

/// This is far more than a span or the variables take.
const MAX_MESSAGE_BYTES: u32 = 4 << 20;

pub(crate) fn append(frames: &mut Vec<u8>, message: &[u8]) {
    frames.extend((message.len() as u32).to_le_bytes());
    frames.extend(message);
}

pub(crate) fn read(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    reader.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length);
    if length > MAX_MESSAGE_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }

    let mut message = vec![0; length as usize];
    reader.read_exact(&mut message)?;
    Ok(message)
}
