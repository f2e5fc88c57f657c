//! Tells a sandbox's own servers from the machine's, using the kernel's socket tables.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use crate::lock;

/// A file's times come from a clock that may lag this far behind ours.
const CLOCK_TICK: Duration = Duration::from_millis(20);
const TCP_LISTENING: &str = "0A";
const UNIX_LISTENING: &str = "00010000";

/// The ports bound by sandboxes that have no network of their own. A bound port appears in no table
/// until it listens.
static CLAIMED_PORTS: Mutex<Vec<u16>> = Mutex::new(Vec::new());

/// The sockets that one sandbox has created.
#[derive(Default)]
pub(super) struct SandboxServers {
    inodes: Mutex<HashSet<u64>>,
    /// The Unix sockets' files, by resolved path.
    socket_files: Mutex<HashMap<PathBuf, BoundSocketFile>>,
    /// For each port that a server asked for, the port that it was given.
    ports: Mutex<HashMap<u16, u16>>,
}

struct BoundSocketFile {
    /// The name as it was bound, which is how the kernel's table lists it.
    name: Vec<u8>,
    bound_at: SystemTime,
}

/// A listening TCP socket.
pub(super) struct TcpServer {
    pub(super) address: SocketAddr,
    pub(super) inode: u64,
}

impl SandboxServers {
    pub(super) fn add(&self, inode: u64) {
        lock(&self.inodes).insert(inode);
    }

    pub(super) fn owns(&self, inode: u64) -> bool {
        lock(&self.inodes).contains(&inode)
    }

    /// Records that the socket `name` is about to be created at the resolved `path`.
    pub(super) fn add_socket_file(&self, path: PathBuf, name: &[u8]) {
        let file = BoundSocketFile { name: name.into(), bound_at: SystemTime::now() };
        lock(&self.socket_files).insert(path, file);
    }

    /// The name under which this sandbox bound `file`, at the resolved `path`. Returns `None` for a
    /// socket that was moved there, which is older than the bind.
    pub(super) fn name_of_socket_file(
        &self,
        path: &Path,
        file: &std::fs::Metadata,
    ) -> Option<Vec<u8>> {
        let made_at = file.created().or_else(|_| file.modified()).ok()?;
        let files = lock(&self.socket_files);
        let bound = files.get(path)?;
        (made_at + CLOCK_TICK >= bound.bound_at).then(|| bound.name.clone())
    }

    /// The port that a server which asked for `port` really has.
    pub(super) fn real_port(&self, port: u16) -> Option<u16> {
        lock(&self.ports).get(&port).copied()
    }

    /// Claims `port` for this sandbox. Returns `false` if another sandbox has claimed it.
    pub(super) fn claim_port(&self, port: u16) -> bool {
        let mut claimed = lock(&CLAIMED_PORTS);
        if claimed.contains(&port) {
            return false;
        }
        claimed.push(port);
        lock(&self.ports).insert(port, port);
        true
    }

    /// Records that a server which asked for `port` was given `real`.
    pub(super) fn move_port(&self, port: u16, real: u16) {
        if lock(&self.ports).insert(port, real) == Some(port) {
            lock(&CLAIMED_PORTS).retain(|claimed| *claimed != port);
        }
    }
}

impl Drop for SandboxServers {
    fn drop(&mut self) {
        let ports = std::mem::take(&mut *lock(&self.ports));
        lock(&CLAIMED_PORTS).retain(|claimed| ports.get(claimed) != Some(claimed));
    }
}

/// Lists the servers on `port`, from the tables in the `/proc` folder `network`.
pub(super) fn tcp_servers(network: &Path, port: u16) -> io::Result<Vec<TcpServer>> {
    let mut servers = Vec::new();
    for table in ["tcp", "tcp6"] {
        let file = match File::open(network.join(table)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && table == "tcp6" => continue,
            opened => opened?,
        };
        for line in BufReader::new(file).lines().skip(1) {
            let line = line?;
            // The table lists the listening sockets first.
            let [_, local, _, TCP_LISTENING, _, _, _, _, _, inode, ..] =
                Vec::from_iter(line.split_whitespace())[..]
            else {
                break;
            };
            let server = parse_address(local).zip(inode.parse().ok());
            let (address, inode) = server.ok_or(io::ErrorKind::InvalidData)?;
            if address.port() == port {
                servers.push(TcpServer { address, inode });
            }
        }
    }
    Ok(servers)
}

/// Parses a table's address: 32-bit words in native byte order, and then a port.
fn parse_address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for word in words.as_bytes().chunks(8) {
        bytes.extend(u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok()?.to_ne_bytes());
    }
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(short) => IpAddr::from(short),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    Some(SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?))
}

/// The inodes of the Unix sockets that listen under `name`, in which each NUL is written as `@`.
pub(super) fn unix_servers(network: &Path, name: &[u8]) -> io::Result<Vec<u64>> {
    let table = std::fs::read(network.join("unix"))?;
    let inodes = table.split(|&byte| byte == b'\n').filter_map(|line| {
        let fields = str::from_utf8(line.strip_suffix(name)?.strip_suffix(b" ")?).ok()?;
        let [_, _, _, UNIX_LISTENING, _, _, inode] = Vec::from_iter(fields.split_whitespace())[..]
        else {
            return None;
        };
        inode.parse().ok()
    });
    Ok(inodes.collect())
}
