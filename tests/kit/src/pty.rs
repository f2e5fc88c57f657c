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

/// Reaching this means a hang.
const PATIENCE: Duration = Duration::from_secs(30);
const BEGIN_FRAME: &str = "\x1b[?2026h";
const END_FRAME: &str = "\x1b[?2026l";

/// The process is killed if this is dropped.
pub struct Pty {
    pub child: Child,
    master: File,
    shown: Arc<(Mutex<Shown>, Condvar)>,
    reader: Option<JoinHandle<()>>,
}

struct Shown {
    terminal: Terminal,
    written: String,
    /// How much of that the emulator has had. Like a real one, it takes a frame whole.
    fed: usize,
}

impl Pty {
    pub fn start(command: Command, columns: u16, rows: u16) -> Self {
        Self::typed_ahead(command, columns, rows, "")
    }

    /// `keys` are typed before the process exists.
    pub fn typed_ahead(mut command: Command, columns: u16, rows: u16, keys: &str) -> Self {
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
        let shown = Arc::new((
            Mutex::new(Shown { terminal, written: String::new(), fed: 0 }),
            Condvar::new(),
        ));
        let (child, output, screen) =
            (command.spawn().unwrap(), master.try_clone().unwrap(), shown.clone());
        Self {
            child,
            master,
            shown,
            reader: Some(std::thread::spawn(move || emulate(output, &screen))),
        }
    }

    /// Sends `keys` at once. Text that goes on after an Enter counts as a paste.
    pub fn send(&mut self, keys: &str) -> &mut Self {
        self.master.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        let mut shown = self.lock();
        shown.terminal.resize(columns.into(), rows.into());
        termios::tcsetwinsize(&self.master, size(columns, rows)).unwrap();
        drop(shown);
        self
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self
    }

    /// Waits until the screen shows `part`.
    #[track_caller]
    pub fn shows(&mut self, part: &str) -> &mut Self {
        self.until(part, |screen| screen.contains(part))
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, is_so: impl Fn(&str) -> bool) -> &mut Self {
        let waited =
            self.shown.1.wait_timeout_while(self.lock(), PATIENCE, |it| !is_so(&it.screen()));
        let is_late = waited.unwrap().1.timed_out();
        assert!(!is_late, "gave up waiting for {what:?} on:\n{}", self.screen());
        self
    }

    /// The rows in sight.
    pub fn screen(&self) -> String {
        self.lock().screen()
    }

    /// The scrollback and the rows in sight.
    pub fn text(&self) -> String {
        join(self.lock().terminal.primary_screen().all_rows().map(|row| row.text()))
    }

    /// All that the process has written.
    pub fn written(&self) -> String {
        self.lock().written.clone()
    }

    /// The row that the cursor is shown in, and its column.
    pub fn caret(&self) -> Option<(String, usize)> {
        let shown = self.lock();
        let cursor = Some(shown.terminal.cursor()).filter(|cursor| cursor.visible)?;
        Some((shown.screen().lines().nth(cursor.row).unwrap_or_default().into(), cursor.col))
    }

    /// Waits for the end of the process, and of its output.
    pub fn exit_code(&mut self) -> Option<i32> {
        let status = eventually("the process to exit", || self.child.try_wait().unwrap());
        self.reader.take().into_iter().for_each(|reader| reader.join().unwrap());
        status.code()
    }

    #[track_caller]
    pub fn assert_restored(&self) {
        let (modes, shown) = (termios::tcgetattr(&self.master).unwrap().local_modes, self.lock());
        assert!(modes.contains(LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG));
        assert!(shown.terminal.cursor().visible && !shown.terminal.bracketed_paste_mode());
        assert_eq!(shown.terminal.active_screen_kind(), ScreenKind::Primary);
    }

    fn lock(&self) -> MutexGuard<'_, Shown> {
        self.shown.0.lock().unwrap()
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Shown {
    fn screen(&self) -> String {
        join(self.terminal.screen().visible_rows().map(|row| row.text()))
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

fn emulate(mut output: File, (shown, changed): &(Mutex<Shown>, Condvar)) {
    let (mut buffer, mut bytes) = (vec![0; 1 << 16], Vec::new());
    while let Ok(count @ 1..) = output.read(&mut buffer) {
        bytes.extend_from_slice(&buffer[..count]);
        let whole = str::from_utf8(&bytes).map_or_else(|error| error.valid_up_to(), str::len);
        let Shown { terminal, written, fed } = &mut *shown.lock().unwrap();
        *written += &String::from_utf8(bytes.drain(..whole).collect()).unwrap();
        let unfed = &written[*fed..];
        let open = unfed.rfind(BEGIN_FRAME).filter(|&start| !unfed[start..].contains(END_FRAME));
        let ready = &unfed[..open.unwrap_or(unfed.len())];
        terminal.feed(ready);
        *fed += ready.len();
        changed.notify_all();
    }
}

fn join(rows: impl Iterator<Item = String>) -> String {
    String::from_iter(rows.map(|row| format!("{}\n", row.trim_end()))).trim_end().into()
}
