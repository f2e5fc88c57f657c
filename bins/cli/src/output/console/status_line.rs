//! An adapter that lets `indicatif` draw on the status line of stderr.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use indicatif::TermLike;

const DEFAULT_WIDTH: u16 = 80;

/// Collects a frame, and shows it as the status line of stderr.
#[derive(Debug, Default)]
pub(crate) struct StatusLine {
    frame: Mutex<String>,
}

impl StatusLine {
    fn frame(&self) -> MutexGuard<'_, String> {
        self.frame.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Each frame replaces the whole line, so the cursor never needs to move.
impl TermLike for StatusLine {
    fn width(&self) -> u16 {
        match rustix::termios::tcgetwinsize(io::stderr()) {
            Ok(size) if size.ws_col > 0 => size.ws_col,
            _ => DEFAULT_WIDTH,
        }
    }

    fn move_cursor_up(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_down(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_right(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_left(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn write_line(&self, text: &str) -> io::Result<()> {
        self.write_str(text)
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        self.frame().push_str(text);
        Ok(())
    }

    fn clear_line(&self) -> io::Result<()> {
        self.frame().clear();
        Ok(())
    }

    fn flush(&self) -> io::Result<()> {
        super::show_status(&std::mem::take(&mut *self.frame()));
        Ok(())
    }
}
