//! Making a command's connections for it.
//!
//! No `connect` is left to the kernel, since the caller could change its address after the check. One to
//! a server of the sandbox's own is made on the caller's socket. For any other, this process connects,
//! and puts its socket in the place of the caller's.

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
use super::calls::{KIND_BITS, SocketArgument};
use super::notification::{Request, Response};
use super::paths::{self, open_handle, path_through};
use super::servers::{tcp_servers, unix_servers};
use crate::network::{self, dns, proxy};
use crate::process_tree::ProcFields;
use crate::{ConnectionError, ConnectionGate, Destination};

/// Nothing listens here: a connection to it is handed straight to the proxy.
pub(super) const PROXY_ADDRESS: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(127, 0, 0, 254)), 3128);
/// The C library tries these for every name, and does without them.
const RESOLVER_SOCKETS: [&str; 4] =
    ["/run/nscd", "/var/run/nscd", "/run/systemd/resolve", "/run/avahi-daemon"];
/// These only say who a user is, which programs need to know.
const USER_DATABASE_SOCKETS: [&str; 2] = ["/run/systemd/userdb", "/var/lib/sss/pipes/nss"];
/// More than any build has between its tool and what connects.
const MOST_ANCESTORS: usize = 32;

pub(super) struct SocketBroker {
    gate: Arc<dyn ConnectionGate>,
    state: Arc<SandboxState>,
    runtime: Handle,
}

/// One of the caller's sockets.
struct CallerSocket<'a> {
    request: &'a Request,
    number: i32,
    socket: OwnedFd,
    /// If not, it is a new one of the same kind, which is to take the place of the caller's.
    is_shared: bool,
}

impl SocketBroker {
    pub(super) fn new(gate: Arc<dyn ConnectionGate>, state: Arc<SandboxState>) -> Self {
        Self { gate, state, runtime: Handle::current() }
    }

    /// Makes a TCP or UDP socket where the sandbox has no network of its own.
    pub(super) fn create(&self, family: i32, kind: i32) -> io::Result<Response> {
        let socket_type = SocketType::from_raw(kind as u32 & KIND_BITS);
        let file = self.loopback_socket(AddressFamily::from_raw(family as u16), socket_type)?;
        if socket_type == SocketType::DGRAM {
            // Programs make these to list interfaces or to hold a port. This keeps one from ever sending,
            // though the kernel reports that it is not connected.
            let _ = rustix::net::shutdown(&file, rustix::net::Shutdown::Write);
        }
        rustix::io::ioctl_fionbio(&file, kind & libc::SOCK_NONBLOCK != 0)?;
        Ok(Response::Descriptor { file, closes_on_exec: kind & libc::SOCK_CLOEXEC != 0 })
    }

    /// One that no other machine can reach, whatever it is bound to. Only root could undo that.
    fn loopback_socket(&self, family: AddressFamily, kind: SocketType) -> io::Result<OwnedFd> {
        use nix::sys::socket::{setsockopt, sockopt::BindToDevice};
        let socket = rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?;
        setsockopt(&socket, BindToDevice, &"lo".into())?;
        self.state.servers.add(fstat(&socket)?.st_ino);
        Ok(socket)
    }

    /// Binding gives no access to anything, so it is left to the kernel unless its port is taken.
    pub(super) fn bind(&self, request: &Request, argument: SocketArgument) -> io::Result<Response> {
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
        let wanted = SocketAddr::try_from(address).ok();
        let Some(mut wanted) =
            wanted.filter(|wanted| !self.state.has_namespaces && wanted.port() != 0)
        else {
            return Ok(Response::Continue);
        };
        if !protocol_of(request, argument.socket)?.starts_with(b"TCP") {
            return Ok(Response::Continue);
        }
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
        let caller = self.caller_socket(request, argument.socket)?;
        rustix::net::bind(&caller.socket, &wanted)?;
        servers.move_port(
            port,
            SocketAddr::try_from(rustix::net::getsockname(&caller.socket)?)?.port(),
        );
        caller.finish()
    }

    pub(super) fn connect(
        &self,
        request: &Request,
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
            // This would also undo a connection, and leave a socket of the machine's network to use again.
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
        } else if SocketAddr::new(address, port) == PROXY_ADDRESS {
            let (theirs, ours) = tcp_pair()?;
            ours.set_nonblocking(true)?;
            let _context = self.runtime.enter();
            let programs = programs_of(caller.request).into();
            tokio::spawn(proxy::serve(
                tokio::net::TcpStream::from_std(ours)?,
                self.gate.clone(),
                programs,
            ));
            return caller.replace(theirs.into());
        } else if port == dns::PORT {
            let (theirs, ours) = tcp_pair()?;
            let state = self.state.clone();
            std::thread::Builder::new().spawn(move || state.names.serve(ours))?;
            return caller.replace(theirs.into());
        }
        let host = match address {
            _ if address.is_loopback() || address.is_unspecified() => {
                target.set_port(self.state.servers.real_port(port).unwrap_or(port));
                if self.is_own_server(caller.request, address, target.port())? {
                    return caller.connect(&target.into());
                } else if target.port() != port
                    || !has_server("/proc/self/net".as_ref(), address, port)?
                {
                    // Programs try a port until their server has started, which is nothing to ask about.
                    return Err(Errno::CONNREFUSED.into());
                }
                host_name(address)
            }
            IpAddr::V4(address) if let Some(name) = self.state.names.name_of(address) => name,
            _ => host_name(address),
        };
        let (gate, programs) = (self.gate.clone(), programs_of(caller.request));
        let stream = self
            .wait_for(async move { network::connect(&*gate, &host, port, &programs).await })?
            .into_std()?;
        // Until it is asked again the kernel counts it as still connecting, and would let it start anew.
        let _ = rustix::net::connect(&stream, &stream.peer_addr()?);
        caller.replace(stream.into())
    }

    fn is_own_server(&self, request: &Request, address: IpAddr, port: u16) -> io::Result<bool> {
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
            let name =
                Vec::from_iter(bytes[2..].iter().map(|&byte| if byte == 0 { b'@' } else { byte }));
            if !self.state.has_namespaces {
                let listening = unix_servers(&network, &name)?;
                if listening.is_empty() {
                    return Err(Errno::CONNREFUSED.into());
                } else if !listening.into_iter().all(|inode| servers.owns(inode)) {
                    self.permit_socket(OsStr::from_bytes(&name).into())?;
                }
            }
            return caller.connect(address);
        };
        let real = paths::resolve(caller.request, libc::AT_FDCWD, name, true)?;
        let handle = open_handle(&real)?;
        let file = path_through(&handle).metadata()?;
        if !file.file_type().is_socket() {
            return Err(Errno::CONNREFUSED.into());
        } else if let Some(name) = servers.name_of_socket_file(&real, &file) {
            if !unix_servers(&network, &name)?.into_iter().any(|inode| servers.owns(inode)) {
                return Err(Errno::CONNREFUSED.into());
            }
        } else if !USER_DATABASE_SOCKETS.iter().any(|folder| real.starts_with(folder)) {
            self.permit_socket(real)?;
        }
        caller.connect(&SocketAddrUnix::new(path_through(&handle))?.into())
    }

    fn permit_socket(&self, path: PathBuf) -> io::Result<()> {
        let gate = self.gate.clone();
        self.wait_for(
            async move { gate.permit(&Destination::UnixSocket(path), &[]).await.map(drop) },
        )
    }

    fn wait_for<T: Send + 'static>(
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

    fn caller_socket<'a>(&self, request: &'a Request, number: i32) -> io::Result<CallerSocket<'a>> {
        let process = pidfd_open(request.process()?, PidfdFlags::empty())?;
        let (socket, is_shared) = match pidfd_getfd(process, number, PidfdGetfdFlags::empty()) {
            Ok(socket) => (socket, true),
            // Docker's own filter refuses that call.
            Err(Errno::PERM | Errno::NOSYS) if !self.state.has_namespaces => {
                (self.socket_like(request, number)?, false)
            }
            Err(error) => return Err(error.into()),
        };
        Ok(CallerSocket { request, number, socket, is_shared })
    }

    fn socket_like(&self, request: &Request, number: i32) -> io::Result<OwnedFd> {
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
            put_in_place(self.request, self.number, &self.socket)?;
        }
        Ok(Response::Done)
    }

    fn replace(self, connected: OwnedFd) -> io::Result<Response> {
        put_in_place(self.request, self.number, &connected).map(|()| Response::Done)
    }
}

/// Whether a connection is to one of the [`RESOLVER_SOCKETS`]. Most programs try one as they start, so that
/// is refused without a thread.
pub(super) fn is_to_resolver(request: &Request, argument: SocketArgument) -> bool {
    let Ok((address, bytes)) = read_address(request, argument) else { return false };
    let path = socket_path(&bytes).filter(|_| address.address_family() == AddressFamily::UNIX);
    path.is_some_and(|path| RESOLVER_SOCKETS.iter().any(|folder| path.starts_with(folder)))
}

/// The kernel's name for the protocol of the caller's socket `number`, with its NUL.
fn protocol_of(request: &Request, number: i32) -> io::Result<Vec<u8>> {
    let mut name = [0; 32];
    let file = request.proc_path(format_args!("fd/{number}"));
    let length = rustix::fs::getxattr(file, "system.sockprotoname", &mut name[..])
        .or(Err(Errno::NOTSOCK))?;
    Ok(name[..length].into())
}

/// Makes `socket` the caller's descriptor `number`, with the flags that that has.
fn put_in_place(request: &Request, number: i32, socket: &OwnedFd) -> io::Result<()> {
    let info = ProcFields::read_path(request.proc_path(format_args!("fdinfo/{number}")))?;
    let flags = info.words("flags").next().and_then(|flags| u32::from_str_radix(flags, 8).ok());
    let flags = OFlags::from_bits_retain(flags.ok_or(Errno::BADF)?);
    fcntl_setfl(socket, flags & OFlags::NONBLOCK)?;
    request.add_descriptor(socket.as_fd(), Some(number), flags.contains(OFlags::CLOEXEC)).map(drop)
}

#[allow(unsafe_code, reason = "an address of any family is only bytes")]
fn read_address(
    request: &Request,
    argument: SocketArgument,
) -> io::Result<(SocketAddrAny, Vec<u8>)> {
    let length = argument.length as usize;
    let bytes = match length {
        _ if (2..=size_of::<libc::sockaddr_storage>()).contains(&length) => {
            request.read_bytes(argument.address, length)?
        }
        _ => return Err(Errno::INVAL.into()),
    };
    // The conversions from `SocketAddrAny` panic on a length that does not fit the family.
    let fits = match i32::from(u16::from_ne_bytes([bytes[0], bytes[1]])) {
        libc::AF_INET => length >= size_of::<libc::sockaddr_in>(),
        libc::AF_INET6 => length >= size_of::<libc::sockaddr_in6>(),
        _ => true,
    };
    if !fits {
        return Err(Errno::INVAL.into());
    }
    // SAFETY: there are that many bytes, which is no more than the largest address has.
    let address = unsafe { SocketAddrAny::read(bytes.as_ptr().cast(), argument.length) };
    Ok((address, bytes))
}

/// The path in a Unix address, unless that is abstract.
fn socket_path(address: &[u8]) -> Option<&Path> {
    let path = address[2..].split(|&byte| byte == 0).next().filter(|path| !path.is_empty())?;
    Some(OsStr::from_bytes(path).as_ref())
}

fn has_server(network: &Path, address: IpAddr, port: u16) -> io::Result<bool> {
    Ok(tcp_servers(network, port)?.iter().any(|server| may_accept(server.address.ip(), address)))
}

/// Whether a server on `bound` may take a connection to the local `address`.
fn may_accept(bound: IpAddr, address: IpAddr) -> bool {
    let serves_all = bound.is_unspecified() && (bound.is_ipv6() || address.is_ipv4());
    serves_all || bound == address || address.is_unspecified() && bound.is_loopback()
}

fn host_name(address: IpAddr) -> String {
    match address {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.to_string(),
        IpAddr::V6(address) if address.is_unspecified() => "[::1]".into(),
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => format!("[{address}]"),
    }
}

/// The two ends of a connection. Programs set options on theirs that only TCP has.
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

/// The names that the caller and its ancestors in the sandbox go by: each program, and the script or
/// module that it runs.
fn programs_of(request: &Request) -> Vec<String> {
    let parent = |process: &_| ProcFields::read(*process, "status").ok()?.process("PPid");
    let ancestors = std::iter::successors(request.process().ok(), parent).take(MOST_ANCESTORS);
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
        programs.extend(
            program
                .into_iter()
                .chain(script)
                .filter_map(|path| path.rsplit('/').next())
                .map(String::from),
        );
    }
    programs
}
