//! The thread that handles one command's intercepted system calls, for as long as any of its
//! processes lives.

mod attributes;
mod files;
mod git_files;
mod notification;
mod paths;
mod processes;
mod servers;
mod sockets;
mod write_checks;

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use rustix::io::Errno;

pub(super) use self::files::FileBroker;
pub(super) use self::notification::send_listener;
use self::notification::{Listener, Notification, RETRY_DELAY, Response};
use self::processes::SandboxProcesses;
use self::servers::SandboxServers;
use self::sockets::is_to_resolver;
pub(super) use self::sockets::{PROXY_ADDRESS, SocketBroker};
use crate::kernel::syscalls::{FileSyscall, Syscall};
use crate::network::dns::NameTable;

/// The state that the brokers of one sandbox's commands share.
pub(super) struct SandboxState {
    pub(super) has_namespaces: bool,
    processes: SandboxProcesses,
    servers: SandboxServers,
    names: NameTable,
}

impl SandboxState {
    pub(super) fn new(has_namespaces: bool) -> Self {
        Self {
            has_namespaces,
            processes: SandboxProcesses::default(),
            servers: SandboxServers::default(),
            names: NameTable::default(),
        }
    }

    /// Kills the processes that have left their command's session.
    pub(super) fn kill_detached(&self) {
        self.processes.kill_detached();
    }
}

pub(super) struct Broker {
    pub(super) state: Arc<SandboxState>,
    pub(super) files: Arc<FileBroker>,
    pub(super) sockets: Option<Arc<SocketBroker>>,
}

impl Broker {
    /// Starts the broker's thread. Returns the socket on which the command must send its listener.
    pub(super) fn start(self) -> io::Result<UnixStream> {
        let (broker_end, command_end) = UnixStream::pair()?;
        std::thread::Builder::new()
            .name("sandbox-broker".into())
            .spawn(move || self.run(broker_end))?;
        Ok(command_end)
    }

    fn run(self, socket: UnixStream) {
        let Some((listener, leader)) = Listener::receive_from(&socket) else { return };
        drop(socket);
        if !self.state.has_namespaces {
            self.state.processes.add_command(leader);
        }

        let listener = Arc::new(listener);
        while let Some(request) = listener.next() {
            self.files.write_finished_git_links();
            self.handle(&request);
        }
        self.files.write_finished_git_links();
    }

    fn handle(&self, request: &Notification) {
        let processes = &self.state.processes;
        match (request.call(), &self.sockets) {
            (Some(Syscall::File(call @ FileSyscall::Open { .. })), _) => self.open(request, call),
            (Some(Syscall::File(call)), _) => {
                respond(request, |request| self.files.perform(request, call))
            }
            (Some(Syscall::Attribute { path, flags, change }), _) => {
                respond(request, |request| {
                    attributes::change_attribute(&self.files.checker, request, path, flags, change)
                });
            }
            (Some(Syscall::SetUmask), _) => {
                respond(request, |_| Ok(self.files.record_umask_change()))
            }
            (Some(Syscall::OnProcess(target)), _) => {
                respond(request, |_| processes.check_target(target))
            }
            (Some(Syscall::BeginSession), _) => {
                respond(request, |request| processes.begin_session(request))
            }
            (Some(Syscall::Socket { family, kind }), Some(sockets)) => {
                respond(request, |_| sockets.create(family, kind))
            }
            (Some(Syscall::Bind(argument)), Some(sockets)) => {
                respond(request, |request| sockets.bind(request, argument))
            }
            (Some(Syscall::Connect(argument)), _) if is_to_resolver(request, argument) => {
                request.respond(Err(Errno::CONNREFUSED.into()));
            }
            (Some(Syscall::Connect(argument)), Some(sockets)) => {
                let sockets = sockets.clone();
                respond_on_new_thread(request, move |request| sockets.connect(request, argument));
            }
            _ => request.respond(Err(Errno::NOSYS.into())),
        }
    }

    /// Opening a named pipe waits for its other end, which this same command may open. So that case
    /// is retried on another thread.
    fn open(&self, request: &Notification, call: FileSyscall) {
        match retry_while_out_of_descriptors(request, |request| self.files.perform(request, call)) {
            Err(error)
                if error.kind() == io::ErrorKind::WouldBlock && error.raw_os_error().is_none() =>
            {
                let files = self.files.clone();
                respond_on_new_thread(request, move |request| {
                    open_when_ready(&files, request, call)
                });
            }
            result => request.respond(result),
        }
    }
}

fn open_when_ready(
    files: &FileBroker,
    request: &Notification,
    call: FileSyscall,
) -> io::Result<Response> {
    loop {
        match files.perform(request, call) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && request.is_pending() => {
                std::thread::sleep(RETRY_DELAY);
            }
            result => return result,
        }
    }
}

fn respond(request: &Notification, work: impl Fn(&Notification) -> io::Result<Response>) {
    request.respond(retry_while_out_of_descriptors(request, work));
}

/// Responds to a call that may block, while the command's other calls continue.
fn respond_on_new_thread(
    request: &Notification,
    work: impl Fn(&Notification) -> io::Result<Response> + Send + 'static,
) {
    let moved = request.clone();
    if let Err(error) = std::thread::Builder::new().spawn(move || respond(&moved, work)) {
        request.respond(Err(error));
    }
}

/// Retries `work` while this process is out of descriptors. The command has its own limit, so it
/// must not fail for that reason.
fn retry_while_out_of_descriptors(
    request: &Notification,
    work: impl Fn(&Notification) -> io::Result<Response>,
) -> io::Result<Response> {
    loop {
        match work(request) {
            Err(error) if error.raw_os_error() == Some(libc::EMFILE) && request.is_pending() => {
                std::thread::sleep(RETRY_DELAY);
            }
            result => return result,
        }
    }
}
