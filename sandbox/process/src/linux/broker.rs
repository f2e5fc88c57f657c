//! The thread that answers one command's intercepted calls, for as long as any of its processes lives.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use super::SandboxState;
use super::calls::{Call, FileCall};
use super::files::FileBroker;
use super::notification::{Listener, Request, Response, SHORTAGE_PAUSE};
use super::sockets::{SocketBroker, is_to_resolver};

pub(super) struct Broker {
    pub(super) state: Arc<SandboxState>,
    pub(super) files: Arc<FileBroker>,
    pub(super) sockets: Option<Arc<SocketBroker>>,
}

impl Broker {
    /// Gives the socket on which the command is to send its listener.
    pub(super) fn start(self) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        std::thread::Builder::new().name("sandbox-broker".into()).spawn(move || {
            let Some((listener, leader)) = Listener::receive_from(&ours) else { return };
            drop(ours);
            if !self.state.has_namespaces {
                self.state.members.add_command(leader);
            }
            let listener = Arc::new(listener);
            while let Some(request) = listener.next() {
                self.files.settle_git_links();
                self.answer(&request);
            }
            self.files.settle_git_links();
        })?;
        Ok(theirs)
    }

    fn answer(&self, request: &Request) {
        let members = &self.state.members;
        match (request.call(), &self.sockets) {
            (Some(Call::File(call @ FileCall::Open { .. })), _) => self.open(request, call),
            (Some(Call::File(call)), _) => {
                respond(request, |request| self.files.perform(request, call))
            }
            (Some(Call::Attribute { path, flags, change }), _) => {
                respond(request, |request| {
                    self.files.change_attribute(request, path, flags, change)
                });
            }
            (Some(Call::SetUmask), _) => respond(request, |_| Ok(self.files.note_umask_change())),
            (Some(Call::OnProcess(target)), _) => {
                respond(request, |_| members.check_target(target))
            }
            (Some(Call::BeginSession), _) => {
                respond(request, |request| members.begin_session(request))
            }
            (Some(Call::Socket { family, kind }), Some(sockets)) => {
                respond(request, |_| sockets.create(family, kind))
            }
            (Some(Call::Bind(argument)), Some(sockets)) => {
                respond(request, |request| sockets.bind(request, argument))
            }
            (Some(Call::Connect(argument)), _) if is_to_resolver(request, argument) => {
                request.respond(Err(rustix::io::Errno::CONNREFUSED.into()));
            }
            (Some(Call::Connect(argument)), Some(sockets)) => {
                let sockets = sockets.clone();
                respond_on_new_thread(request, move |request| sockets.connect(request, argument));
            }
            _ => request.respond(Err(rustix::io::Errno::NOSYS.into())),
        }
    }

    /// Opening a named pipe waits for its other end, which may be opened by this same command.
    fn open(&self, request: &Request, call: FileCall) {
        match without_shortage(request, |request| self.files.perform(request, call)) {
            Err(error)
                if error.kind() == io::ErrorKind::WouldBlock && error.raw_os_error().is_none() =>
            {
                let files = self.files.clone();
                respond_on_new_thread(request, move |request| {
                    loop {
                        match files.perform(request, call) {
                            Err(error)
                                if error.kind() == io::ErrorKind::WouldBlock
                                    && request.is_pending() =>
                            {
                                std::thread::sleep(SHORTAGE_PAUSE);
                            }
                            result => return result,
                        }
                    }
                });
            }
            result => request.respond(result),
        }
    }
}

fn respond(request: &Request, work: impl Fn(&Request) -> io::Result<Response>) {
    request.respond(without_shortage(request, work));
}

/// For work that may wait, while the command's other calls go on.
fn respond_on_new_thread(
    request: &Request,
    work: impl Fn(&Request) -> io::Result<Response> + Send + 'static,
) {
    let moved = request.clone();
    if let Err(error) = std::thread::Builder::new().spawn(move || respond(&moved, work)) {
        request.respond(Err(error));
    }
}

/// A command has descriptors of its own, so it must not fail because this process has run out.
fn without_shortage(
    request: &Request,
    work: impl Fn(&Request) -> io::Result<Response>,
) -> io::Result<Response> {
    loop {
        match work(request) {
            Err(error) if error.raw_os_error() == Some(libc::EMFILE) && request.is_pending() => {
                std::thread::sleep(SHORTAGE_PAUSE);
            }
            result => return result,
        }
    }
}
