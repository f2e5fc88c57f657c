//! Frames between a host and its workers: four bytes of length, then so many of bincode.

use bincode::de::read::{Reader, SliceReader};
use bincode::de::{Decoder, DecoderImpl};
use bincode::error::{DecodeError, EncodeError};
use bincode::{Decode, Encode};

pub(crate) const MAX_FRAME: usize = 128 << 20;
pub(crate) const HEADER: usize = size_of::<u32>();

/// How much larger than its frame a message can be in memory: two bytes make a pair of strings.
pub(crate) const MAX_GROWTH: usize = 32;
/// And by how many bytes.
const MAX_EXCESS: usize = 64 << 20;
const MAX_DECODED: usize = isize::MAX as usize;
/// What a reader keeps of the room that a large frame needed.
const KEPT_CAPACITY: usize = 256 * 1024;

#[derive(Debug, thiserror::Error)]
pub(crate) enum FrameError {
    #[error("{0} bytes are more than the {limit} MiB that a message may hold", limit = MAX_FRAME >> 20)]
    TooLarge(usize),
    #[error("a frame holds more than its message")]
    Surplus,
    #[error("a frame holds no message: {0}")]
    Garbled(#[from] DecodeError),
    #[error(transparent)]
    Unencodable(#[from] EncodeError),
}

pub(crate) fn encode(message: &impl Encode) -> Result<Vec<u8>, FrameError> {
    let mut frame = vec![0; HEADER];
    let length = bincode::encode_into_std_write(message, &mut frame, bincode::config::standard())?;
    if length > MAX_FRAME {
        return Err(FrameError::TooLarge(length));
    }
    frame[..HEADER].copy_from_slice(&(length as u32).to_le_bytes());
    Ok(frame)
}

pub(crate) fn body_length(header: [u8; HEADER]) -> usize {
    u32::from_le_bytes(header) as usize
}

/// Finds messages in a stream of bytes. It allocates for what has come, not for what is promised.
#[derive(Default)]
pub(crate) struct Unframer {
    bytes: Vec<u8>,
    used: usize,
}

impl Unframer {
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// The next message, if all of it has come. After an error the stream is of no more use.
    pub(crate) fn next<T: Decode<()>>(&mut self) -> Result<Option<T>, FrameError> {
        if let Some((&header, rest)) = self.bytes[self.used..].split_first_chunk() {
            let length = body_length(header);
            if length > MAX_FRAME {
                return Err(FrameError::TooLarge(length));
            } else if let Some(body) = rest.get(..length) {
                self.used += HEADER + length;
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
    // bincode allocates whatever a length claims, up to a constant. Spending all of that but this
    // frame's share keeps a few bytes from claiming much.
    let share = body.len().saturating_mul(MAX_GROWTH).min(body.len() + MAX_EXCESS);
    decoder.claim_bytes_read(MAX_DECODED - share)?;
    let message = T::decode(&mut decoder)?;
    if decoder.reader().peek_read(1).is_some() { Err(FrameError::Surplus) } else { Ok(message) }
}
