//! Seccomp's user notifications: a command's system call waits in the kernel until it is answered
//! here.
#![allow(unsafe_code, reason = "the listener is driven by ioctls")]

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::process::Pid;

use crate::kernel::syscalls::{self, Syscall};
use crate::procfs::ProcFile;

/// How long to wait for a descriptor or a thread, when this process has none to spare.
pub(super) const RETRY_DELAY: Duration = Duration::from_millis(10);
/// The smallest page size. A read of another process's memory must not cross into an unmapped page.
const PAGE_BYTES: u64 = 4096;
const PATH_BYTES: usize = libc::PATH_MAX as usize;
const SYNC_WAKE_UP: libc::c_ulong = 1;

/// Sends a new command's listener to its broker. Does not allocate.
pub(crate) fn send_listener(to_broker: &UnixStream, listener: &OwnedFd) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let descriptors = [listener.as_fd()];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    let id = rustix::process::getpid().as_raw_pid().to_ne_bytes();
    sendmsg(to_broker, &[IoSlice::new(&id)], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// Receives the intercepted calls of one command and all its descendants.
pub(super) struct Listener(OwnedFd);

impl Listener {
    /// Receives a listener, with the command's pid as the command sees it. Returns `None` if the
    /// command did not start.
    pub(super) fn receive_from(socket: &UnixStream) -> Option<(Self, Pid)> {
        loop {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let mut id = [0; 4];
            // If this process has no free descriptor, the passed one is lost unless the message is
            // only peeked at.
            let flags = RecvFlags::PEEK | RecvFlags::CMSG_CLOEXEC;
            let received = retry_on_intr(|| {
                recvmsg(socket, &mut [IoSliceMut::new(&mut id)], &mut control, flags)
            });
            received.ok().filter(|message| message.bytes == id.len())?;

            if let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) = control.drain().next()
                && let Some(listener) = descriptors.next()
            {
                // From Linux 6.6, this flag makes both sides take turns on one core, which is far
                // quicker.
                // SAFETY: the ioctl's argument is a number, not a pointer.
                unsafe {
                    libc::ioctl(
                        listener.as_raw_fd(),
                        libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS,
                        SYNC_WAKE_UP,
                    )
                };
                return Some((Self(listener), Pid::from_raw(i32::from_ne_bytes(id))?));
            }
            std::thread::sleep(RETRY_DELAY);
        }
    }

    /// Waits for a call. Returns `None` once all of the command's processes have ended.
    pub(super) fn next(self: &Arc<Self>) -> Option<Notification> {
        loop {
            let mut watched = [PollFd::new(&self.0, PollFlags::IN)];
            retry_on_intr(|| poll(&mut watched, None)).ok()?;
            if !watched[0].revents().contains(PollFlags::IN) {
                return None;
            }
            // SAFETY: all zeroes is a valid notification, and the kernel requires a zeroed one.
            let mut notification: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // This fails if the caller has been interrupted meanwhile.
            if self.ioctl(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notification).is_ok() {
                return Some(Notification { listener: self.clone(), notification });
            }
        }
    }

    fn ioctl<T>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<i32> {
        loop {
            // SAFETY: each caller in this file passes the type that its request takes.
            match nix::Error::result(unsafe {
                libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument))
            }) {
                Err(nix::Error::EINTR) => {}
                result => return Ok(result?),
            }
        }
    }
}

/// The broker's answer to a call.
pub(super) enum Response {
    /// The kernel makes the call, under Landlock. The caller may have changed its arguments by
    /// then.
    Continue,
    /// The broker has made the call, which returns zero.
    Done,
    /// The broker has made the call, which returns a descriptor for this file.
    Descriptor { file: OwnedFd, closes_on_exec: bool },
}

/// One intercepted call, whose caller is waiting.
#[derive(Clone)]
pub(super) struct Notification {
    listener: Arc<Listener>,
    notification: libc::seccomp_notif,
}

impl Notification {
    pub(super) fn call(&self) -> Option<Syscall> {
        syscalls::decode(self.notification.data.nr.into(), self.notification.data.args)
    }

    /// The calling thread, as this process numbers it.
    pub(super) fn thread(&self) -> io::Result<Pid> {
        Ok(Pid::from_raw(self.notification.pid as i32).ok_or(Errno::SRCH)?)
    }

    /// A file in the caller's folder of `/proc`.
    pub(super) fn proc_path(&self, name: impl std::fmt::Display) -> PathBuf {
        format!("/proc/{}/{name}", self.notification.pid).into()
    }

    pub(super) fn status(&self) -> io::Result<ProcFile> {
        ProcFile::read(self.thread()?, "status")
    }

    /// The process that the caller is a thread of.
    pub(super) fn process(&self) -> io::Result<Pid> {
        Ok(self.status()?.process("Tgid").ok_or(Errno::SRCH)?)
    }

    /// Whether the caller is still waiting. If not, its pid may have been reused.
    pub(super) fn is_pending(&self) -> bool {
        self.listener
            .ioctl(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { self.notification.id })
            .is_ok()
    }

    pub(super) fn read_bytes(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.read_into(address, &mut bytes)?;
        if self.is_pending() { Ok(bytes) } else { Err(Errno::SRCH.into()) }
    }

    /// Reads the NUL-terminated string at `address` in the caller's memory.
    pub(super) fn read_text(&self, address: u64) -> io::Result<OsString> {
        let mut text = Vec::new();
        while text.len() < PATH_BYTES {
            let start = text.len();
            let position = address.wrapping_add(start as u64);
            // Most paths are short.
            let length = (PAGE_BYTES - position % PAGE_BYTES).min(256);
            text.resize(start + length as usize, 0);
            self.read_into(position, &mut text[start..])?;
            if let Some(end) = text[start..].iter().position(|&byte| byte == 0) {
                text.truncate(start + end);
                return Ok(OsString::from_vec(text));
            }
        }
        Err(Errno::NAMETOOLONG.into())
    }

    fn read_into(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        let length = buffer.len();
        let source = RemoteIoVec { base: address as usize, len: length };
        let caller = nix::unistd::Pid::from_raw(self.notification.pid as i32);
        let read = process_vm_readv(caller, &mut [IoSliceMut::new(buffer)], &[source])?;
        if read == length { Ok(()) } else { Err(Errno::FAULT.into()) }
    }

    /// Adds `file` to the caller's descriptors, replacing descriptor `number` if that is given.
    pub(super) fn add_descriptor(
        &self,
        file: BorrowedFd<'_>,
        number: Option<i32>,
        closes_on_exec: bool,
    ) -> io::Result<i32> {
        let mut addition = libc::seccomp_notif_addfd {
            id: self.notification.id,
            flags: if number.is_some() { libc::SECCOMP_ADDFD_FLAG_SETFD as u32 } else { 0 },
            srcfd: file.as_raw_fd() as u32,
            newfd: number.unwrap_or_default() as u32,
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        self.listener.ioctl(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut addition)
    }

    pub(super) fn respond(&self, response: io::Result<Response>) {
        let mut reply =
            libc::seccomp_notif_resp { id: self.notification.id, val: 0, error: 0, flags: 0 };
        let value = response.and_then(|response| match response {
            Response::Continue => {
                reply.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
                Ok(0)
            }
            Response::Done => Ok(0),
            // The broker's copy is closed before the caller continues, since a file cannot be
            // executed while it is open for writing.
            Response::Descriptor { file, closes_on_exec } => {
                self.add_descriptor(file.as_fd(), None, closes_on_exec)
            }
        });
        match value {
            Ok(value) => reply.val = value.into(),
            Err(error) => reply.error = -error.raw_os_error().unwrap_or(libc::EACCES),
        }
        // This fails only if the caller has been killed.
        let _ = self.listener.ioctl(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut reply);
    }
}
