//! Makes connections on behalf of a command.
//!
//! No `connect` is passed on to the kernel, since the caller could change the address after the
//! check. A connection to one of the sandbox's own servers is made on the caller's socket. For any
//! other, this process connects, and replaces the caller's socket with its own.

use std::ffi::OsStr;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{OFlags, fcntl_setfl, fstat};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrAny, SocketAddrUnix, SocketFlags, SocketType, sockopt};
use rustix::process::{PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use tokio::runtime::Handle;

use super::SandboxState;
use super::notification::{Notification, Response};
use super::paths::{self, open_handle, proc_fd_path};
use super::servers::{tcp_servers, unix_servers};
use crate::kernel::syscalls::{SOCKET_TYPE_MASK, SocketArgument};
use crate::network::{self, ConnectionError, ConnectionGate, Destination, dns, proxy};
use crate::procfs::ProcFile;

/// The proxy's address as commands see it. Nothing listens here: the broker hands such a connection
/// straight to the proxy.
pub(crate) const PROXY_ADDRESS: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(127, 0, 0, 254)), 3128);
/// The C library tries these sockets for every name, and works without them.
const RESOLVER_SOCKETS: [&str; 4] =
    ["/run/nscd", "/var/run/nscd", "/run/systemd/resolve", "/run/avahi-daemon"];
/// These sockets only look up users, which programs need to do.
const USER_DATABASE_SOCKETS: [&str; 2] = ["/run/systemd/userdb", "/var/lib/sss/pipes/nss"];
/// More processes than any build has between its tool and the process that connects.
const MAX_ANCESTORS: usize = 32;

pub(crate) struct SocketBroker {
    gate: Arc<dyn ConnectionGate>,
    state: Arc<SandboxState>,
    runtime: Handle,
}

/// One of the caller's sockets.
struct CallerSocket<'a> {
    request: &'a Notification,
    number: i32,
    socket: OwnedFd,
    /// If false, `socket` is a new socket of the same kind, which must replace the caller's.
    is_shared: bool,
}

impl SocketBroker {
    pub(crate) fn new(gate: Arc<dyn ConnectionGate>, state: Arc<SandboxState>) -> Self {
        Self { gate, state, runtime: Handle::current() }
    }

    /// Creates a TCP or UDP socket for a sandbox that has no network of its own.
    pub(super) fn create(&self, family: i32, kind: i32) -> io::Result<Response> {
        let socket_type = SocketType::from_raw(kind as u32 & SOCKET_TYPE_MASK);
        let file = self.loopback_socket(AddressFamily::from_raw(family as u16), socket_type)?;
        if socket_type == SocketType::DGRAM {
            // Programs create these to list interfaces or to hold a port. The shutdown keeps the
            // socket from ever sending, even though the kernel reports that it is not connected.
            let _ = rustix::net::shutdown(&file, rustix::net::Shutdown::Write);
        }
        rustix::io::ioctl_fionbio(&file, kind & libc::SOCK_NONBLOCK != 0)?;
        Ok(Response::Descriptor { file, closes_on_exec: kind & libc::SOCK_CLOEXEC != 0 })
    }

    /// Creates a socket that no other machine can reach, whatever it is bound to. Only root could
    /// undo that.
    fn loopback_socket(&self, family: AddressFamily, kind: SocketType) -> io::Result<OwnedFd> {
        use nix::sys::socket::setsockopt;
        use nix::sys::socket::sockopt::BindToDevice;
        let socket = rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?;
        setsockopt(&socket, BindToDevice, &"lo".into())?;
        self.state.servers.add(fstat(&socket)?.st_ino);
        Ok(socket)
    }

    /// Binding grants no access to anything, so it is left to the kernel unless the port is taken.
    pub(super) fn bind(
        &self,
        request: &Notification,
        argument: SocketArgument,
    ) -> io::Result<Response> {
        let Ok((address, bytes)) = read_address(request, argument) else {
            return Ok(Response::Continue);
        };
        let servers = &self.state.servers;
        if address.address_family() == AddressFamily::UNIX {
            servers
                .add(request.proc_path(format_args!("fd/{}", argument.socket)).metadata()?.ino());
            if let Some(name) = socket_path(&bytes)
                && let Ok(real) = paths::resolve(request, libc::AT_FDCWD, name, false)
                && real.symlink_metadata().is_err()
            {
                servers.add_socket_file(real, name.as_os_str().as_bytes());
            }
        }

        let Ok(wanted) = SocketAddr::try_from(address) else { return Ok(Response::Continue) };
        if self.state.has_namespaces || wanted.port() == 0 {
            return Ok(Response::Continue);
        }
        if !protocol_of(request, argument.socket)?.starts_with(b"TCP") {
            return Ok(Response::Continue);
        }
        self.bind_shared_port(request, argument.socket, wanted)
    }

    /// Binds a TCP socket on the machine's own network. If another program has the port, binds a
    /// free port instead, and later connections are redirected to it.
    fn bind_shared_port(
        &self,
        request: &Notification,
        socket: i32,
        mut wanted: SocketAddr,
    ) -> io::Result<Response> {
        let servers = &self.state.servers;
        let port = wanted.port();
        let listening = |port| tcp_servers(&request.proc_path("net"), port);
        let is_foreign = |port| {
            Ok::<_, io::Error>(listening(port)?.iter().any(|server| !servers.owns(server.inode)))
        };
        match servers.real_port(port) {
            Some(real) if real == port && !is_foreign(port)? => return Ok(Response::Continue),
            None if !is_foreign(port)? && servers.claim_port(port) => {
                return Ok(Response::Continue);
            }
            Some(real) if !is_foreign(real)? => wanted.set_port(real),
            _ => wanted.set_port(0),
        }
        let caller = self.caller_socket(request, socket)?;
        rustix::net::bind(&caller.socket, &wanted)?;
        let bound = SocketAddr::try_from(rustix::net::getsockname(&caller.socket)?)?;
        servers.move_port(port, bound.port());
        caller.finish()
    }

    pub(super) fn connect(
        &self,
        request: &Notification,
        argument: SocketArgument,
    ) -> io::Result<Response> {
        let (address, bytes) = read_address(request, argument)?;
        let caller = self.caller_socket(request, argument.socket)?;
        let family = sockopt::socket_domain(&caller.socket)?;
        let is_stream = sockopt::socket_type(&caller.socket)? == SocketType::STREAM;
        match SocketAddr::try_from(address.clone()) {
            _ if family == AddressFamily::UNIX && address.address_family() == family => {
                self.connect_unix(caller, &address, &bytes)
            }
            Ok(target) if is_stream && address.address_family() == family => {
                self.connect_tcp(caller, target)
            }
            // `AF_UNSPEC` would also disconnect the socket, and leave the caller a reusable socket
            // on the machine's network.
            _ if is_stream || family == AddressFamily::UNIX => Err(Errno::AFNOSUPPORT.into()),
            // Any other kind of socket is in a private network, or cannot send.
            _ => caller.connect(&address),
        }
    }

    fn connect_tcp(
        &self,
        caller: CallerSocket<'_>,
        mut target: SocketAddr,
    ) -> io::Result<Response> {
        let address = target.ip().to_canonical();
        let port = target.port();
        if rustix::net::getpeername(&caller.socket).is_ok() {
            // Some programs connect again to learn whether they are connected.
            return caller.connect(&target.into());
        }
        if SocketAddr::new(address, port) == PROXY_ADDRESS {
            return self.connect_to_proxy(caller);
        }
        if port == dns::PORT {
            return self.connect_to_name_server(caller);
        }

        let host = match address {
            _ if address.is_loopback() || address.is_unspecified() => {
                target.set_port(self.state.servers.real_port(port).unwrap_or(port));
                if self.is_own_server(caller.request, address, target.port())? {
                    return caller.connect(&target.into());
                }
                if target.port() != port || !has_server("/proc/self/net".as_ref(), address, port)? {
                    // Programs poll a port until their server has started, which needs no approval.
                    return Err(Errno::CONNREFUSED.into());
                }
                host_name(address)
            }
            IpAddr::V4(address) if let Some(name) = self.state.names.name_of(address) => name,
            _ => host_name(address),
        };
        let gate = self.gate.clone();
        let programs = caller_program_names(caller.request);
        let stream = self
            .block_on(async move { network::connect(&*gate, &host, port, &programs).await })?
            .into_std()?;
        // Until `connect` is called again, the kernel counts the socket as still connecting, and
        // would let the caller reconnect it elsewhere.
        let _ = rustix::net::connect(&stream, &stream.peer_addr()?);
        caller.replace(stream.into())
    }

    fn connect_to_proxy(&self, caller: CallerSocket<'_>) -> io::Result<Response> {
        let (client, server) = tcp_pair()?;
        server.set_nonblocking(true)?;
        let _context = self.runtime.enter();
        let programs = caller_program_names(caller.request).into();
        let server = tokio::net::TcpStream::from_std(server)?;
        tokio::spawn(proxy::serve(server, self.gate.clone(), programs));
        caller.replace(client.into())
    }

    fn connect_to_name_server(&self, caller: CallerSocket<'_>) -> io::Result<Response> {
        let (client, server) = tcp_pair()?;
        let state = self.state.clone();
        std::thread::Builder::new().spawn(move || state.names.serve(server))?;
        caller.replace(client.into())
    }

    fn is_own_server(
        &self,
        request: &Notification,
        address: IpAddr,
        port: u16,
    ) -> io::Result<bool> {
        let network = request.proc_path("net");
        if self.state.has_namespaces {
            return has_server(&network, address, port);
        }
        let mut servers = tcp_servers(&network, port)?;
        servers.retain(|server| may_accept(server.address.ip(), address));
        Ok(!servers.is_empty()
            && servers.iter().all(|server| self.state.servers.owns(server.inode)))
    }

    fn connect_unix(
        &self,
        caller: CallerSocket<'_>,
        address: &SocketAddrAny,
        bytes: &[u8],
    ) -> io::Result<Response> {
        let servers = &self.state.servers;
        let network = caller.request.proc_path("net");
        let Some(name) = socket_path(bytes) else {
            if !self.state.has_namespaces {
                self.check_abstract_socket(&network, bytes)?;
            }
            return caller.connect(address);
        };

        let real = paths::resolve(caller.request, libc::AT_FDCWD, name, true)?;
        let handle = open_handle(&real)?;
        let file = proc_fd_path(&handle).metadata()?;
        if !file.file_type().is_socket() {
            return Err(Errno::CONNREFUSED.into());
        }
        if let Some(name) = servers.name_of_socket_file(&real, &file) {
            if !unix_servers(&network, &name)?.into_iter().any(|inode| servers.owns(inode)) {
                return Err(Errno::CONNREFUSED.into());
            }
        } else if !USER_DATABASE_SOCKETS.iter().any(|folder| real.starts_with(folder)) {
            self.permit_socket(real)?;
        }
        caller.connect(&SocketAddrUnix::new(proc_fd_path(&handle))?.into())
    }

    /// Checks a connection to an abstract Unix socket on the machine's own network.
    fn check_abstract_socket(&self, network: &Path, address: &[u8]) -> io::Result<()> {
        let name =
            Vec::from_iter(address[2..].iter().map(|&byte| if byte == 0 { b'@' } else { byte }));
        let listening = unix_servers(network, &name)?;
        if listening.is_empty() {
            return Err(Errno::CONNREFUSED.into());
        }
        if listening.into_iter().all(|inode| self.state.servers.owns(inode)) {
            return Ok(());
        }
        self.permit_socket(OsStr::from_bytes(&name).into())
    }

    fn permit_socket(&self, path: PathBuf) -> io::Result<()> {
        let gate = self.gate.clone();
        self.block_on(
            async move { gate.permit(&Destination::UnixSocket(path), &[]).await.map(drop) },
        )
    }

    /// Runs `work` on the async runtime, and blocks until it finishes.
    fn block_on<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, ConnectionError>> + Send + 'static,
    ) -> io::Result<T> {
        let (sender, receiver) = std::sync::mpsc::channel();
        self.runtime.spawn(async move { sender.send(work.await).ok() });
        match receiver.recv() {
            Ok(Ok(done)) => Ok(done),
            Ok(Err(ConnectionError::Failed(_))) => Err(Errno::CONNREFUSED.into()),
            Ok(Err(ConnectionError::Refused(_))) | Err(_) => Err(Errno::ACCESS.into()),
        }
    }

    fn caller_socket<'a>(
        &self,
        request: &'a Notification,
        number: i32,
    ) -> io::Result<CallerSocket<'a>> {
        let process = pidfd_open(request.process()?, PidfdFlags::empty())?;
        let (socket, is_shared) = match pidfd_getfd(process, number, PidfdGetfdFlags::empty()) {
            Ok(socket) => (socket, true),
            // Docker's default seccomp filter refuses `pidfd_getfd`.
            Err(Errno::PERM | Errno::NOSYS) if !self.state.has_namespaces => {
                (self.new_socket_of_same_kind(request, number)?, false)
            }
            Err(error) => return Err(error.into()),
        };
        Ok(CallerSocket { request, number, socket, is_shared })
    }

    fn new_socket_of_same_kind(&self, request: &Notification, number: i32) -> io::Result<OwnedFd> {
        let unix = |kind| {
            Ok(rustix::net::socket_with(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None)?)
        };
        let family = match &protocol_of(request, number)?[..] {
            b"TCP\0" => AddressFamily::INET,
            b"TCPv6\0" => AddressFamily::INET6,
            b"UNIX-STREAM\0" => return unix(SocketType::STREAM),
            b"UNIX\0" => return unix(SocketType::SEQPACKET),
            _ => return Err(Errno::ACCESS.into()),
        };
        let socket = self.loopback_socket(family, SocketType::STREAM)?;
        sockopt::set_socket_reuseaddr(&socket, true)?;
        sockopt::set_tcp_nodelay(&socket, true)?;
        Ok(socket)
    }
}

impl CallerSocket<'_> {
    fn connect(self, address: &SocketAddrAny) -> io::Result<Response> {
        rustix::net::connect(&self.socket, address)?;
        self.finish()
    }

    fn finish(self) -> io::Result<Response> {
        if !self.is_shared {
            replace_descriptor(self.request, self.number, &self.socket)?;
        }
        Ok(Response::Done)
    }

    fn replace(self, connected: OwnedFd) -> io::Result<Response> {
        replace_descriptor(self.request, self.number, &connected).map(|()| Response::Done)
    }
}

/// Whether a connection is to one of the [`RESOLVER_SOCKETS`]. Most programs try one as they start,
/// so it is refused without starting a thread.
pub(super) fn is_to_resolver(request: &Notification, argument: SocketArgument) -> bool {
    let Ok((address, bytes)) = read_address(request, argument) else { return false };
    let path = socket_path(&bytes).filter(|_| address.address_family() == AddressFamily::UNIX);
    path.is_some_and(|path| RESOLVER_SOCKETS.iter().any(|folder| path.starts_with(folder)))
}

/// The kernel's name for the protocol of the caller's socket `number`, with its NUL.
fn protocol_of(request: &Notification, number: i32) -> io::Result<Vec<u8>> {
    let mut name = [0; 32];
    let file = request.proc_path(format_args!("fd/{number}"));
    let length = rustix::fs::getxattr(file, "system.sockprotoname", &mut name[..])
        .or(Err(Errno::NOTSOCK))?;
    Ok(name[..length].into())
}

/// Replaces the caller's descriptor `number` with `socket`, keeping the descriptor's flags.
fn replace_descriptor(request: &Notification, number: i32, socket: &OwnedFd) -> io::Result<()> {
    let info = ProcFile::read_path(request.proc_path(format_args!("fdinfo/{number}")))?;
    let flags = info.words("flags").next().and_then(|flags| u32::from_str_radix(flags, 8).ok());
    let flags = OFlags::from_bits_retain(flags.ok_or(Errno::BADF)?);
    fcntl_setfl(socket, flags & OFlags::NONBLOCK)?;
    request.add_descriptor(socket.as_fd(), Some(number), flags.contains(OFlags::CLOEXEC)).map(drop)
}

#[allow(unsafe_code, reason = "an address of any family is only bytes")]
fn read_address(
    request: &Notification,
    argument: SocketArgument,
) -> io::Result<(SocketAddrAny, Vec<u8>)> {
    let length = argument.length as usize;
    if !(2..=size_of::<libc::sockaddr_storage>()).contains(&length) {
        return Err(Errno::INVAL.into());
    }
    let bytes = request.read_bytes(argument.address, length)?;

    // The conversions from `SocketAddrAny` panic on a length that does not fit the family.
    let fits = match i32::from(u16::from_ne_bytes([bytes[0], bytes[1]])) {
        libc::AF_INET => length >= size_of::<libc::sockaddr_in>(),
        libc::AF_INET6 => length >= size_of::<libc::sockaddr_in6>(),
        _ => true,
    };
    if !fits {
        return Err(Errno::INVAL.into());
    }
    // SAFETY: `bytes` holds `argument.length` bytes, which is no more than the largest address has.
    let address = unsafe { SocketAddrAny::read(bytes.as_ptr().cast(), argument.length) };
    Ok((address, bytes))
}

/// The path in a Unix socket address, or `None` if the address is abstract.
fn socket_path(address: &[u8]) -> Option<&Path> {
    let path = address[2..].split(|&byte| byte == 0).next().filter(|path| !path.is_empty())?;
    Some(OsStr::from_bytes(path).as_ref())
}

fn has_server(network: &Path, address: IpAddr, port: u16) -> io::Result<bool> {
    Ok(tcp_servers(network, port)?.iter().any(|server| may_accept(server.address.ip(), address)))
}

/// Whether a server bound to `bound` may accept a connection to the local `address`.
fn may_accept(bound: IpAddr, address: IpAddr) -> bool {
    let serves_all = bound.is_unspecified() && (bound.is_ipv6() || address.is_ipv4());
    serves_all || bound == address || (address.is_unspecified() && bound.is_loopback())
}

fn host_name(address: IpAddr) -> String {
    match address {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.to_string(),
        IpAddr::V6(address) if address.is_unspecified() => "[::1]".into(),
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => format!("[{address}]"),
    }
}

/// Returns the client and server ends of a loopback connection. A socket pair would not do, since
/// programs set options that only TCP has.
fn tcp_pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let client = TcpStream::connect(listener.local_addr()?)?;
    client.set_nodelay(true)?;
    loop {
        let (server, peer) = listener.accept()?;
        if peer == client.local_addr()? {
            return Ok((client, server));
        }
    }
}

/// The names of the caller and its ancestors in the sandbox: each program, and the script or module
/// that it runs.
fn caller_program_names(request: &Notification) -> Vec<String> {
    let parent = |process: &_| ProcFile::read(*process, "status").ok()?.process("PPid");
    let ancestors = std::iter::successors(request.process().ok(), parent).take(MAX_ANCESTORS);
    let mut programs = Vec::new();
    for process in
        ancestors.take_while(|&process| process != rustix::process::getpid() && !process.is_init())
    {
        let line =
            std::fs::read(format!("/proc/{}/cmdline", process.as_raw_pid())).unwrap_or_default();
        let line = String::from_utf8_lossy(&line);
        let mut words = line.split('\0');
        // Some programs write a title over their arguments.
        let program = words.next().and_then(|title| title.split(' ').next());
        let script = words.find(|word| !word.starts_with('-'));
        for path in program.into_iter().chain(script) {
            programs.extend(path.rsplit('/').next().map(String::from));
        }
    }
    programs
}
