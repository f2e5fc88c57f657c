//! Tells whether the processes on a terminal wait for input, from the system calls that their
//! threads are blocked in.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::PathBuf;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Dev, fstat, makedev};
use rustix::process::Pid;

use super::TerminalActivity;
use crate::procfs::{all_processes, session_of};

/// A terminal is among a program's first descriptors, so longer lists are read only this far.
const MAX_DESCRIPTORS: u64 = 256;

#[derive(Clone, Copy, PartialEq)]
enum ThreadState {
    Computing,
    Sleeping,
    ReadingInput,
    PollingInput,
    /// The thread waits for something else, or a debugger has stopped it.
    Blocked,
    /// The thread belongs to a privileged program.
    Hidden,
}

/// The system calls that a thread may wait in.
enum WaitingCall {
    Read,
    Select,
    Poll,
    Epoll,
    Sleep,
}

pub(super) fn inspect(slave: &OwnedFd, session: Pid) -> io::Result<TerminalActivity> {
    // A poll also makes the kernel pass on the input that is still on its way to a reader.
    let has_unread_input =
        poll(&mut [PollFd::new(slave, PollFlags::IN)], Some(&Timespec::default()))? > 0;
    let terminal = fstat(slave)?.st_rdev;

    let mut states = Vec::new();
    for process in all_processes().filter(|&process| session_of(process) == Some(session)) {
        let threads = fs::read_dir(format!("/proc/{}/task", process.as_raw_pid()));
        for entry in threads.into_iter().flatten().flatten() {
            states.push(match (Thread { folder: entry.path(), terminal }).state() {
                Ok(state) => state,
                Err(error) if error.kind() == ErrorKind::PermissionDenied => ThreadState::Hidden,
                // The thread has ended or moved on since it was listed.
                Err(_) => ThreadState::Computing,
            });
        }
    }

    let has = |state| states.contains(&state);
    let awaits_input = has(ThreadState::ReadingInput) || has(ThreadState::PollingInput);
    Ok(match (awaits_input, has(ThreadState::Computing)) {
        (true, _) if has_unread_input => TerminalActivity::Busy,
        (true, true) => TerminalActivity::ComputesAndAwaitsInput,
        (true, false) if has(ThreadState::ReadingInput) => TerminalActivity::ReadsInput,
        (true, false) => TerminalActivity::PollsInput,
        (false, true) => TerminalActivity::Busy,
        _ if has(ThreadState::Hidden) => TerminalActivity::Unknown,
        _ if has(ThreadState::Sleeping) => TerminalActivity::Busy,
        _ => TerminalActivity::Blocked,
    })
}

struct Thread {
    /// The thread's folder in `/proc`.
    folder: PathBuf,
    terminal: Dev,
}

impl Thread {
    fn state(&self) -> io::Result<ThreadState> {
        // The state follows the program's name, which may hold any bytes.
        let stat = fs::read(self.folder.join("stat"))?;
        match stat.rsplit(|&byte| byte == b')').next().and_then(|rest| rest.get(1)) {
            Some(b'R' | b'D') => return Ok(ThreadState::Computing),
            Some(b'S') => {}
            _ => return Ok(ThreadState::Blocked),
        }

        let line = match fs::read_to_string(self.folder.join("syscall")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(ThreadState::Hidden),
            line => line?,
        };
        let mut words = line.split_whitespace();
        let Some(Ok(number)) = words.next().map(str::parse) else {
            return Ok(ThreadState::Computing);
        };
        let mut argument = || {
            let digits = words.next().and_then(|word| word.strip_prefix("0x"));
            digits.and_then(|digits| u64::from_str_radix(digits, 16).ok()).unwrap_or_default()
        };
        let (first, second) = (argument(), argument());

        let polled = match waiting_call(number) {
            Some(WaitingCall::Read) if self.is_terminal(first) => {
                return Ok(ThreadState::ReadingInput);
            }
            Some(WaitingCall::Sleep) => return Ok(ThreadState::Sleeping),
            Some(WaitingCall::Select) if first == 0 => return Ok(ThreadState::Sleeping),
            Some(WaitingCall::Select) if second != 0 => self.selected_for_reading(second, first)?,
            Some(WaitingCall::Poll) => self.polled_for_reading(first, second)?,
            Some(WaitingCall::Epoll) => self.registered_for_reading(first)?,
            _ => Vec::new(),
        };
        let polls_input = polled.into_iter().any(|descriptor| self.is_terminal(descriptor));
        Ok(if polls_input { ThreadState::PollingInput } else { ThreadState::Blocked })
    }

    fn is_terminal(&self, descriptor: u64) -> bool {
        let controlling_terminal = makedev(5, 0);
        fs::metadata(self.folder.join(format!("fd/{descriptor}"))).is_ok_and(|file| {
            file.file_type().is_char_device()
                && [self.terminal, controlling_terminal].contains(&file.rdev())
        })
    }

    /// The descriptors in the `fd_set` at `address`, which has `count` bits.
    fn selected_for_reading(&self, address: u64, count: u64) -> io::Result<Vec<u64>> {
        let count = count.min(MAX_DESCRIPTORS);
        let bits = self.read_memory(address, count.div_ceil(8))?;
        let is_set = |descriptor: &u64| bits[*descriptor as usize / 8] >> (descriptor % 8) & 1 == 1;
        Ok((0..count).filter(is_set).collect())
    }

    /// The descriptors in the `count` entries of type `pollfd` at `address` that ask for input.
    fn polled_for_reading(&self, address: u64, count: u64) -> io::Result<Vec<u64>> {
        let entries = self.read_memory(address, count.min(MAX_DESCRIPTORS) * 8)?;
        let mut descriptors = Vec::new();
        for entry in entries.chunks_exact(8) {
            let descriptor = i32::from_ne_bytes([entry[0], entry[1], entry[2], entry[3]]);
            if i16::from_ne_bytes([entry[4], entry[5]]) & libc::POLLIN != 0 {
                descriptors.extend(u64::try_from(descriptor).ok());
            }
        }
        Ok(descriptors)
    }

    /// The descriptors whose input `epoll` watches. Each has a line `tfd: 5 events: 19 …`.
    fn registered_for_reading(&self, epoll: u64) -> io::Result<Vec<u64>> {
        let info = fs::read_to_string(self.folder.join(format!("fdinfo/{epoll}")))?;
        let parse = |line: &str| {
            let mut words = line.strip_prefix("tfd:")?.split_whitespace();
            let descriptor = words.next()?.parse().ok()?;
            let events = u32::from_str_radix(words.nth(1)?, 16).ok()?;
            (events & libc::EPOLLIN as u32 != 0 && descriptor < MAX_DESCRIPTORS)
                .then_some(descriptor)
        };
        Ok(info.lines().filter_map(parse).collect())
    }

    fn read_memory(&self, address: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        File::open(self.folder.join("mem"))?.read_exact_at(&mut bytes, address)?;
        Ok(bytes)
    }
}

fn waiting_call(number: libc::c_long) -> Option<WaitingCall> {
    Some(match number {
        libc::SYS_read | libc::SYS_readv => WaitingCall::Read,
        libc::SYS_pselect6 => WaitingCall::Select,
        libc::SYS_ppoll => WaitingCall::Poll,
        libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => WaitingCall::Epoll,
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep => WaitingCall::Sleep,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_select => WaitingCall::Select,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll => WaitingCall::Poll,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => WaitingCall::Epoll,
        _ => return None,
    })
}
