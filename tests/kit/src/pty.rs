//! A command in a real pseudo-terminal, and an emulator's view of what it shows.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::Duration;

use avt::{ScreenKind, Terminal};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, ioctl_tiocsctty, kill_process, setsid};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};

use crate::eventually;

/// A wait that reaches this timeout means that something hangs.
const TIMEOUT: Duration = Duration::from_secs(30);
const BEGIN_FRAME: &str = "\x1b[?2026h";
const END_FRAME: &str = "\x1b[?2026l";

/// A process in a pseudo-terminal. The process is killed when this is dropped.
pub struct Pty {
    pub child: Child,
    master: File,
    emulator: Arc<(Mutex<Emulator>, Condvar)>,
    reader: Option<JoinHandle<()>>,
}

struct Emulator {
    terminal: Terminal,
    written: String,
    /// How many bytes of `written` the emulator has been fed. Like a real terminal, it takes a
    /// synchronized frame only once the frame is complete.
    fed: usize,
}

impl Pty {
    pub fn start(command: Command, columns: u16, rows: u16) -> Self {
        Self::start_with_keys(command, columns, rows, "")
    }

    /// Starts `command` with `keys` already typed before the process exists.
    pub fn start_with_keys(mut command: Command, columns: u16, rows: u16, keys: &str) -> Self {
        let (mut master, slave) = open(columns, rows);
        master.write_all(keys.as_bytes()).unwrap();
        let [stdin, stdout] = [(); 2].map(|()| slave.try_clone().unwrap());
        command.env("TERM", "xterm-256color").stdin(stdin).stdout(stdout).stderr(slave);
        #[allow(unsafe_code, reason = "only the child can take a controlling terminal")]
        // SAFETY: both calls are plain system calls, which may follow a fork.
        unsafe {
            command
                .pre_exec(|| Ok(setsid().and_then(|_| ioctl_tiocsctty(rustix::stdio::stdout()))?))
        };
        let terminal = Terminal::with_scrollback(columns.into(), rows.into(), None).unwrap();
        let emulator = Arc::new((
            Mutex::new(Emulator { terminal, written: String::new(), fed: 0 }),
            Condvar::new(),
        ));
        let child = command.spawn().unwrap();
        let output = master.try_clone().unwrap();
        let screen = emulator.clone();
        let reader = std::thread::spawn(move || emulate(output, &screen));
        Self { child, master, emulator, reader: Some(reader) }
    }

    /// Sends `keys` in one write. Text that continues after an Enter counts as a paste.
    pub fn send(&mut self, keys: &str) -> &mut Self {
        self.master.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        let mut emulator = self.lock();
        emulator.terminal.resize(columns.into(), rows.into());
        termios::tcsetwinsize(&self.master, size(columns, rows)).unwrap();
        drop(emulator);
        self
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self
    }

    /// Waits until the screen shows `part`.
    #[track_caller]
    pub fn wait_for_text(&mut self, part: &str) -> &mut Self {
        self.wait_until(part, |screen| screen.contains(part))
    }

    /// Waits until `condition` holds for the screen. `what` describes it in the failure message.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, condition: impl Fn(&str) -> bool) -> &mut Self {
        let (_, changed) = &*self.emulator;
        let is_pending = |emulator: &mut Emulator| !condition(&emulator.screen());
        let timed_out =
            changed.wait_timeout_while(self.lock(), TIMEOUT, is_pending).unwrap().1.timed_out();
        assert!(!timed_out, "gave up waiting for {what:?} on:\n{}", self.screen());
        self
    }

    /// Returns the visible rows.
    pub fn screen(&self) -> String {
        self.lock().screen()
    }

    /// Returns the scrollback and the visible rows.
    pub fn text(&self) -> String {
        join_rows(self.lock().terminal.primary_screen().all_rows().map(|row| row.text()))
    }

    /// Returns everything that the process has written, including escape sequences.
    pub fn written(&self) -> String {
        self.lock().written.clone()
    }

    /// Returns the text of the cursor's row and the cursor's column, if the cursor is visible.
    pub fn cursor_position(&self) -> Option<(String, usize)> {
        let emulator = self.lock();
        let cursor = Some(emulator.terminal.cursor()).filter(|cursor| cursor.visible)?;
        Some((emulator.screen().lines().nth(cursor.row).unwrap_or_default().into(), cursor.col))
    }

    /// Waits until the process has exited and all its output has been read.
    pub fn exit_code(&mut self) -> Option<i32> {
        let status = eventually("the process to exit", || self.child.try_wait().unwrap());
        if let Some(reader) = self.reader.take() {
            reader.join().unwrap();
        }

        status.code()
    }

    /// Asserts that the process has put the terminal's modes back to normal.
    #[track_caller]
    pub fn assert_restored(&self) {
        let modes = termios::tcgetattr(&self.master).unwrap().local_modes;
        let emulator = self.lock();
        assert!(modes.contains(LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG));
        assert!(emulator.terminal.cursor().visible && !emulator.terminal.bracketed_paste_mode());
        assert_eq!(emulator.terminal.active_screen_kind(), ScreenKind::Primary);
    }

    fn lock(&self) -> MutexGuard<'_, Emulator> {
        self.emulator.0.lock().unwrap()
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Emulator {
    fn screen(&self) -> String {
        join_rows(self.terminal.screen().visible_rows().map(|row| row.text()))
    }
}

fn open(columns: u16, rows: u16) -> (File, OwnedFd) {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC).unwrap();
    pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let slave = rustix::fs::open(pty::ptsname(&master, []).unwrap(), flags, Mode::empty()).unwrap();
    termios::tcsetwinsize(&slave, size(columns, rows)).unwrap();
    (master.into(), slave)
}

fn size(columns: u16, rows: u16) -> Winsize {
    Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 }
}

/// Feeds the process's output to the emulator until the terminal closes.
fn emulate(mut output: File, (emulator, changed): &(Mutex<Emulator>, Condvar)) {
    let mut buffer = vec![0; 1 << 16];
    let mut bytes = Vec::new();
    while let Ok(count @ 1..) = output.read(&mut buffer) {
        bytes.extend_from_slice(&buffer[..count]);
        let whole = str::from_utf8(&bytes).map_or_else(|error| error.valid_up_to(), str::len);
        let Emulator { terminal, written, fed } = &mut *emulator.lock().unwrap();
        *written += &String::from_utf8(bytes.drain(..whole).collect()).unwrap();
        let unfed = &written[*fed..];
        let open = unfed.rfind(BEGIN_FRAME).filter(|&start| !unfed[start..].contains(END_FRAME));
        let ready = &unfed[..open.unwrap_or(unfed.len())];
        terminal.feed(ready);
        *fed += ready.len();
        changed.notify_all();
    }
}

fn join_rows(rows: impl Iterator<Item = String>) -> String {
    String::from_iter(rows.map(|row| format!("{}\n", row.trim_end()))).trim_end().into()
}
