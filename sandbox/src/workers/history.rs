//! The frames that a program has been sent, kept in case its worker dies.

use std::io::{self, Read, Seek, Write};

use tempfile::SpooledTempFile;

use super::frame::{HEADER, body_length};

/// More than this is kept in a file that has no name.
const IN_MEMORY: usize = 1 << 20;

pub(super) struct History {
    frames: io::Result<SpooledTempFile>,
    room: usize,
    count: usize,
    /// How many have yet to be sent again.
    unread: usize,
}

impl History {
    /// It forgets everything once it has been given more than `room` bytes.
    pub(super) fn new(room: usize) -> Self {
        Self { frames: Ok(SpooledTempFile::new(IN_MEMORY)), room, count: 0, unread: 0 }
    }

    pub(super) fn is_read(&self) -> bool {
        self.unread == 0
    }

    /// Adds a frame, once all the others have been read.
    pub(super) fn add(&mut self, frame: &[u8]) {
        let Ok(frames) = &mut self.frames else { return };
        let added = match self.room.checked_sub(frame.len()) {
            Some(room) => frames.write_all(frame).map(|()| room),
            None => Err(io::Error::other("its results were too many to keep")),
        };
        match added {
            Ok(room) => (self.room, self.count) = (room, self.count + 1),
            Err(error) => self.frames = Err(error),
        }
    }

    pub(super) fn rewind(&mut self) -> io::Result<()> {
        self.unread = self.count;
        self.frames()?.rewind()
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Vec<u8>>> {
        if self.is_read() {
            return Ok(None);
        }
        self.unread -= 1;
        let (frames, mut header) = (self.frames()?, [0; HEADER]);
        frames.read_exact(&mut header)?;
        let mut frame = header.to_vec();
        frame.resize(HEADER + body_length(header), 0);
        frames.read_exact(&mut frame[HEADER..])?;
        Ok(Some(frame))
    }

    fn frames(&mut self) -> io::Result<&mut SpooledTempFile> {
        self.frames.as_mut().map_err(|error| io::Error::other(error.to_string()))
    }
}
