//! What passes from a runtime to its exporter: messages, each after its length.

use std::io::{self, Read};

/// Far more than a span or the variables take.
const LONGEST: u32 = 4 << 20;

pub(crate) fn append(frames: &mut Vec<u8>, message: &[u8]) {
    frames.extend((message.len() as u32).to_le_bytes());
    frames.extend(message);
}

pub(crate) fn read(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let length = Some(u32::from_le_bytes(length)).filter(|length| *length <= LONGEST);
    let mut message = vec![0; length.ok_or(io::ErrorKind::InvalidData)? as usize];
    from.read_exact(&mut message)?;
    Ok(message)
}
