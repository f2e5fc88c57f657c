//! The frames between a host and its workers: a four-byte length, then that many bytes of bincode.

use bincode::de::read::{Reader, SliceReader};
use bincode::de::{Decoder, DecoderImpl};
use bincode::error::{DecodeError, EncodeError};
use bincode::{Decode, Encode};

pub(crate) const MAX_FRAME_BYTES: usize = 128 << 20;
pub(crate) const HEADER_BYTES: usize = size_of::<u32>();
/// The size of the buffer for one read from a socket.
pub(crate) const READ_BYTES: usize = 64 * 1024;

/// The most that decoding may enlarge a frame, as a factor: two bytes decode to a pair of strings.
pub(crate) const MAX_GROWTH: usize = 32;
/// The most that decoding may enlarge a frame, in bytes.
const MAX_EXCESS: usize = 64 << 20;
const MAX_DECODED: usize = isize::MAX as usize;
/// The buffer capacity that a decoder keeps after a large frame.
const KEPT_CAPACITY: usize = 256 * 1024;

#[derive(Debug, thiserror::Error)]
pub(crate) enum FrameError {
    #[error("{0} bytes are more than the {limit} MiB that a message may hold", limit = MAX_FRAME_BYTES >> 20)]
    TooLarge(usize),
    #[error("a frame holds more than its message")]
    TrailingBytes,
    #[error("a frame holds no message: {0}")]
    Malformed(#[from] DecodeError),
    #[error(transparent)]
    Unencodable(#[from] EncodeError),
}

pub(crate) fn encode(message: &impl Encode) -> Result<Vec<u8>, FrameError> {
    let mut frame = vec![0; HEADER_BYTES];
    let length = bincode::encode_into_std_write(message, &mut frame, bincode::config::standard())?;
    if length > MAX_FRAME_BYTES {
        return Err(FrameError::TooLarge(length));
    }
    frame[..HEADER_BYTES].copy_from_slice(&(length as u32).to_le_bytes());
    Ok(frame)
}

pub(crate) fn body_length(header: [u8; HEADER_BYTES]) -> usize {
    u32::from_le_bytes(header) as usize
}

/// Decodes messages from a byte stream. Allocates for the bytes received, not for the length that a
/// header claims.
#[derive(Default)]
pub(crate) struct FrameDecoder {
    bytes: Vec<u8>,
    used: usize,
}

impl FrameDecoder {
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Returns the next message if all of it has arrived. After an error the stream is unusable.
    pub(crate) fn next<T: Decode<()>>(&mut self) -> Result<Option<T>, FrameError> {
        if let Some((&header, rest)) = self.bytes[self.used..].split_first_chunk() {
            let length = body_length(header);
            if length > MAX_FRAME_BYTES {
                return Err(FrameError::TooLarge(length));
            }
            if let Some(body) = rest.get(..length) {
                self.used += HEADER_BYTES + length;
                return decode(body).map(Some);
            }
        }

        if self.used > 0 {
            self.bytes.drain(..std::mem::take(&mut self.used));
            self.bytes.shrink_to(KEPT_CAPACITY);
        }
        Ok(None)
    }
}

fn decode<T: Decode<()>>(body: &[u8]) -> Result<T, FrameError> {
    let config = bincode::config::standard().with_limit::<MAX_DECODED>();
    let mut decoder = DecoderImpl::new(SliceReader::new(body), config, ());

    // bincode allocates whatever a length claims, up to a constant limit. Using up all of that
    // limit except this frame's share keeps a few bytes from claiming much memory.
    let share = body.len().saturating_mul(MAX_GROWTH).min(body.len() + MAX_EXCESS);
    decoder.claim_bytes_read(MAX_DECODED - share)?;

    let message = T::decode(&mut decoder)?;
    if decoder.reader().peek_read(1).is_some() {
        Err(FrameError::TrailingBytes)
    } else {
        Ok(message)
    }
}
