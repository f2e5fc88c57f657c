//! The input frames sent to a program, kept to replay it if its worker dies.

use std::io::{self, Read, Seek, Write};

use tempfile::SpooledTempFile;

use crate::workers::frame::{HEADER_BYTES, body_length};

/// A log larger than this moves to an unnamed temporary file.
const MAX_IN_MEMORY_BYTES: usize = 1 << 20;

pub(super) struct InputLog {
    /// The frames, or the reason why they could not be kept.
    frames: io::Result<SpooledTempFile>,
    remaining_bytes: usize,
    count: usize,
    /// How many frames are still to be replayed.
    unread: usize,
}

impl InputLog {
    /// Creates a log that discards everything once it has been given more than `remaining_bytes`
    /// bytes.
    pub(super) fn new(remaining_bytes: usize) -> Self {
        Self {
            frames: Ok(SpooledTempFile::new(MAX_IN_MEMORY_BYTES)),
            remaining_bytes,
            count: 0,
            unread: 0,
        }
    }

    pub(super) fn is_fully_replayed(&self) -> bool {
        self.unread == 0
    }

    /// Appends a frame. Must not be called during a replay.
    pub(super) fn add(&mut self, frame: &[u8]) {
        let Ok(frames) = &mut self.frames else { return };
        let added = match self.remaining_bytes.checked_sub(frame.len()) {
            Some(remaining_bytes) => frames.write_all(frame).map(|()| remaining_bytes),
            None => Err(io::Error::other("its results were too many to keep")),
        };
        match added {
            Ok(remaining_bytes) => {
                self.remaining_bytes = remaining_bytes;
                self.count += 1;
            }
            Err(error) => self.frames = Err(error),
        }
    }

    pub(super) fn rewind(&mut self) -> io::Result<()> {
        self.unread = self.count;
        self.frames()?.rewind()
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Vec<u8>>> {
        if self.is_fully_replayed() {
            return Ok(None);
        }
        self.unread -= 1;
        let frames = self.frames()?;
        let mut header = [0; HEADER_BYTES];
        frames.read_exact(&mut header)?;
        let mut frame = header.to_vec();
        frame.resize(HEADER_BYTES + body_length(header), 0);
        frames.read_exact(&mut frame[HEADER_BYTES..])?;
        Ok(Some(frame))
    }

    fn frames(&mut self) -> io::Result<&mut SpooledTempFile> {
        self.frames.as_mut().map_err(|error| io::Error::other(error.to_string()))
    }
}
