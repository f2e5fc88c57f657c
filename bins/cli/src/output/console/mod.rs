//! All writes to stdout and stderr, either of which can block for as long as its reader stalls.
//!
//! Stdout carries results, so a write waits for the reader, unless the user asks the process to end.
//! Stderr carries progress and logs from any thread, so it is queued and never blocks.

mod status_line;
mod stream;

use std::fmt;
use std::io::{self, IsTerminal, Seek, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use anstream::{AutoStream, ColorChoice};
pub(crate) use status_line::StatusLine;

use self::stream::Stream;

static STDOUT: LazyLock<Stream> = LazyLock::new(|| Stream::new(rustix::stdio::stdout()));
static STDERR: LazyLock<Stream> = LazyLock::new(|| Stream::new(rustix::stdio::stderr()));
/// Set by a signal that asks the process to end.
static IS_ENDING: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// A handle to stdout or stderr. Each `write!` is atomic: no other thread's output can split it.
pub(crate) struct Writer {
    send: fn(Vec<u8>) -> io::Result<()>,
    strips_styles: bool,
}

/// Stdout, byte for byte.
pub(crate) fn stdout() -> Writer {
    Writer { send: send_to_stdout, strips_styles: false }
}

/// Stdout, with styles stripped unless the terminal and the environment allow them.
pub(crate) fn styled_stdout() -> Writer {
    let strips_styles = AutoStream::choice(&io::stdout()) == ColorChoice::Never;
    Writer { send: send_to_stdout, strips_styles }
}

/// Stderr, with styles stripped unless the terminal and the environment allow them.
pub(crate) fn stderr() -> Writer {
    let strips_styles = AutoStream::choice(&io::stderr()) == ColorChoice::Never;
    Writer { send: send_to_stderr, strips_styles }
}

/// Whether stderr is a terminal that can redraw its last line.
pub(crate) fn has_status_line() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
}

/// Draws `text` over the last line of stderr. A blocked terminal gets only the latest text.
pub(crate) fn show_status(text: &str) {
    let mut line = b"\r\x1b[2K".to_vec();
    if !text.is_empty() {
        // Wrapping is turned off, since the next status erases only one row.
        line.extend(b"\x1b[?7l");
        line.extend(stderr().apply_style_choice(text.as_bytes()));
        line.extend(b"\x1b[?7h");
    }
    STDERR.write_status(line);
}

/// Makes `signal` also cancel any write that waits for a stalled reader.
pub(crate) fn cancel_writes_on(signal: i32) -> io::Result<()> {
    signal_hook::flag::register(signal, IS_ENDING.clone()).map(drop)
}

/// Whether a write failed because a signal cancelled it. See [`cancel_writes_on`].
pub(crate) fn was_interrupted(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::TimedOut && is_ending()
}

/// Makes sure that what is still queued for stderr reaches its reader.
pub(crate) fn flush_before_exit() {
    if io::stderr().is_terminal() {
        // A terminal that is paused by Ctrl+S will resume, and the shell's prompt must come last.
        STDERR.wait_until_written(is_ending);
    } else if !STDERR.wait_until_written(|| true) {
        // There is nowhere left to report a failure.
        let _ = hand_over_to_cat(&STDERR.abandon());
    }
}

/// The reader of stderr may be waiting for this process to exit, and only read afterwards. So a
/// `cat` process writes the rest, and ends once that is read or the reader has gone.
fn hand_over_to_cat(rest: &[u8]) -> io::Result<()> {
    let mut file = tempfile::tempfile()?;
    file.write_all(rest)?;
    file.rewind()?;
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
    let mut cat = Command::new("/bin/cat");
    cat.env_clear().current_dir("/").stdin(file).stdout(io::stderr()).stderr(Stdio::null());
    cat.spawn().map(drop)
}

fn is_ending() -> bool {
    IS_ENDING.load(Ordering::Relaxed)
}

fn send_to_stdout(bytes: Vec<u8>) -> io::Result<()> {
    // On a terminal, or after `2>&1`, the reader must get stdout and stderr in order.
    if STDOUT.is_same_file(&STDERR) && !STDERR.wait_until_written(is_ending) {
        // Otherwise each later result would wait for the reader again.
        STDERR.abandon();
        STDOUT.abandon();
        return Err(io::ErrorKind::TimedOut.into());
    }
    STDOUT.write_and_wait(bytes, is_ending)
}

fn send_to_stderr(bytes: Vec<u8>) -> io::Result<()> {
    STDERR.write_in_background(bytes);
    Ok(())
}

impl Writer {
    fn apply_style_choice(&self, bytes: &[u8]) -> Vec<u8> {
        if self.strips_styles {
            anstream::adapter::strip_bytes(bytes).into_vec()
        } else {
            bytes.to_vec()
        }
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.send)(self.apply_style_choice(bytes)).map(|()| bytes.len())
    }

    fn write_fmt(&mut self, arguments: fmt::Arguments<'_>) -> io::Result<()> {
        self.write_all(arguments.to_string().as_bytes())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
