//! Starts a child that shares this process's memory until its exec, as `posix_spawn` does. That
//! function itself cannot confine the child, or register it with the reaper before it runs.
#![allow(unsafe_code, reason = "no library offers vfork with steps of the caller's own")]

use std::ffi::{CString, OsStr, c_char};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use nix::sched::{CloneFlags, setns};
use nix::sys::signal::{SigSet, SigmaskHow};
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions, getpid, pidfd_open, waitpid};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::Program;

/// The child's stack. The steps go a few calls deep, and need a small part of this even
/// unoptimised.
const STACK_BYTES: usize = 64 << 10;
/// How often a child that has no pidfd is polled.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Whether this system has pidfds, through which the child is awaited. Old kernels and some
/// sandboxes lack them.
pub(super) fn is_possible() -> bool {
    static HAS_PIDFD: LazyLock<bool> = LazyLock::new(|| {
        use rustix::io::Errno;
        !matches!(pidfd_open(getpid(), PidfdFlags::empty()), Err(Errno::NOSYS | Errno::PERM))
    });
    *HAS_PIDFD
}

/// The namespaces of another process, for a program to start in.
#[derive(Clone)]
pub(crate) struct NamespaceHandle {
    pub(crate) pidfd: Arc<OwnedFd>,
    pub(crate) kinds: CloneFlags,
}

pub(super) fn start(program: &Program, streams: &[OwnedFd; 3]) -> io::Result<Child> {
    let process = launch(program, streams, CloneFlags::empty())?;
    // The program is running by now, so an error here would make the caller start it a second time.
    let ended = process.0.and_then(|id| open_exit_notifier(id).ok());
    Ok(Child { ended, process, status: None })
}

/// Starts `program` in `new_namespaces`, and returns once it has called exec.
pub(super) fn launch(
    program: &Program,
    streams: &[OwnedFd; 3],
    new_namespaces: CloneFlags,
) -> io::Result<OwnedProcess> {
    let c_string = |text: &OsStr| CString::new(text.as_bytes());
    let words: Vec<_> =
        program.words.iter().map(|word| c_string(word)).collect::<Result<_, _>>()?;
    let variables = program.variables.iter().map(|(name, value)| [&**name, value]);
    let variables = variables.map(|pair| c_string(&pair.join(OsStr::new("="))));
    let variables: Vec<_> = variables.collect::<Result<_, _>>()?;
    let folder = c_string(program.folder.as_os_str())?;
    let argv = pointers(&words);
    let envp = pointers(&variables);

    // Signals are blocked so that none of this process's handlers runs in the child, where it would
    // act on the shared memory.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let exec = || -> io::Result<()> {
        rustix::stdio::dup2_stdin(&streams[0])?;
        rustix::stdio::dup2_stdout(&streams[1])?;
        rustix::stdio::dup2_stderr(&streams[2])?;
        rustix::process::chdir(&*folder)?;
        program.pre_exec.perform()?;
        reset_signal_handlers();
        mask.thread_set_mask()?;
        // SAFETY: both lists end with a null, and their strings outlive the call.
        unsafe { libc::execve(argv[0], argv.as_ptr(), envp.as_ptr()) };
        Err(io::Error::last_os_error())
    };

    let failure = AtomicI32::new(0);
    let mut in_child = || {
        let number = exec().err().and_then(|error| error.raw_os_error());
        failure.store(number.unwrap_or(libc::EPERM), Ordering::SeqCst);
    };

    let mut stack = vec![0; STACK_BYTES];
    let started = match &program.namespaces {
        None => vfork(&mut in_child, &mut stack, new_namespaces),
        Some(entry) => vfork_inside(entry, &mut in_child, &mut stack),
    };
    let restored = mask.thread_set_mask();
    let process = OwnedProcess(Pid::from_raw(started?));
    restored?;

    match failure.load(Ordering::SeqCst) {
        0 => Ok(process),
        number => Err(io::Error::from_raw_os_error(number)),
    }
}

/// Runs `in_child` in a new process, and returns its pid once it has called exec or ended. Does not
/// allocate.
fn vfork(mut in_child: &mut dyn FnMut(), stack: &mut [u8], flags: CloneFlags) -> nix::Result<i32> {
    extern "C" fn call(data: *mut libc::c_void) -> libc::c_int {
        // SAFETY: `data` is the pointer to `in_child` passed below, whose owner sleeps until this
        // call is over.
        let in_child = unsafe { &mut *data.cast::<&mut dyn FnMut()>() };
        in_child();
        127
    }
    let flags = flags.bits() | libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    let top = stack.as_mut_ptr_range().end.map_addr(|address| address & !15);
    // SAFETY: the caller sleeps until the child has called exec or ended. Until then the child
    // makes only raw system calls, and of the shared memory it writes only its stack, its results
    // and this thread's errno.
    nix::Error::result(unsafe { libc::clone(call, top.cast(), flags, (&raw mut in_child).cast()) })
}

/// Starts a child in existing namespaces. Joining a PID namespace moves only a process's later
/// children into it. So a first child joins, starts a second child whose parent is this process,
/// and exits.
fn vfork_inside(
    entry: &NamespaceHandle,
    in_child: &mut dyn FnMut(),
    stack: &mut [u8],
) -> nix::Result<i32> {
    let mut second = Err(nix::Error::ECHILD);
    let mut in_first = || {
        second = setns(entry.pidfd.as_fd(), entry.kinds)
            .and_then(|()| vfork(in_child, stack, CloneFlags::CLONE_PARENT));
    };
    let first =
        Pid::from_raw(vfork(&mut in_first, &mut vec![0; STACK_BYTES], CloneFlags::empty())?);
    let _ = rustix::io::retry_on_intr(|| waitpid(first, WaitOptions::empty()));
    second
}

/// Opens a descriptor that becomes readable when the process has ended.
fn open_exit_notifier(id: Pid) -> io::Result<AsyncFd<OwnedFd>> {
    let pidfd = pidfd_open(id, PidfdFlags::empty())?;
    // SAFETY: an `OwnedFd` stays open, and the same, for as long as it is held.
    Ok(unsafe { AsyncFd::register_with_interest(pidfd, Interest::READABLE) }?)
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
}

/// Resets caught signals to their default. Ignored signals stay ignored, as across any exec, except
/// SIGPIPE, which only Rust's runtime had ignored.
fn reset_signal_handlers() {
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: the child has a table of handlers of its own, and all zeroes is the default
        // action.
        unsafe {
            let (mut old, default) = std::mem::zeroed::<(libc::sigaction, libc::sigaction)>();
            libc::sigaction(signal, std::ptr::null(), &mut old);
            if ![libc::SIG_DFL, libc::SIG_IGN].contains(&old.sa_sigaction)
                || signal == libc::SIGPIPE
            {
                libc::sigaction(signal, &default, std::ptr::null_mut());
            }
        }
    }
}

pub(super) struct Child {
    /// `None` if no descriptor was available, in which case the child is polled.
    ended: Option<AsyncFd<OwnedFd>>,
    process: OwnedProcess,
    status: Option<ExitStatus>,
}

impl Child {
    pub(super) fn id(&self) -> Option<Pid> {
        self.process.0
    }

    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        while let Some(id) = self.process.0 {
            match &self.ended {
                Some(ended) => ended.readable().await?.clear_ready(),
                None => tokio::time::sleep(POLL_INTERVAL).await,
            }
            let reaped = waitpid(Some(id), WaitOptions::NOHANG).transpose();
            // Once the child is reaped, or after an error, the pid may be reused and must not be
            // killed.
            self.process.0.take_if(|_| reaped.is_some());
            self.status =
                reaped.transpose()?.map(|(_, status)| ExitStatus::from_raw(status.as_raw()));
        }
        self.status.ok_or_else(|| rustix::io::Errno::CHILD.into())
    }
}

/// Owns a child, and on drop kills and reaps it unless it has been waited for.
pub(crate) struct OwnedProcess(Option<Pid>);

impl OwnedProcess {
    pub(crate) fn id(&self) -> io::Result<Pid> {
        self.0.ok_or_else(|| rustix::io::Errno::CHILD.into())
    }
}

impl Drop for OwnedProcess {
    fn drop(&mut self) {
        let Some(id) = self.0 else { return };
        let _ = rustix::process::kill_process(id, Signal::KILL);
        // A large process takes a while to die, and Tokio may be shutting down.
        let reap = move || rustix::io::retry_on_intr(|| waitpid(Some(id), WaitOptions::empty()));
        if std::thread::Builder::new().spawn(reap).is_err() {
            // Until the child is reaped, it counts against the very limit that refused the thread.
            let _ = reap();
        }
    }
}
