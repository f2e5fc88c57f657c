//! Telling a sandbox's own servers from the machine's, by the kernel's tables of sockets.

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

/// The ports that sandboxes without a network of their own have bound. One that is bound is in no table
/// until it listens.
static CLAIMED_PORTS: Mutex<Vec<u16>> = Mutex::new(Vec::new());

/// The sockets that one sandbox has made.
#[derive(Default)]
pub(super) struct OwnServers {
    inodes: Mutex<HashSet<u64>>,
    /// By their real paths.
    socket_files: Mutex<HashMap<PathBuf, SocketFile>>,
    /// For each port that it has asked for, the one that it was given.
    ports: Mutex<HashMap<u16, u16>>,
}

struct SocketFile {
    /// As it was bound, which is how the table has it.
    name: Vec<u8>,
    bound_at: SystemTime,
}

/// A socket that listens.
pub(super) struct TcpServer {
    pub(super) address: SocketAddr,
    pub(super) inode: u64,
}

impl OwnServers {
    pub(super) fn add(&self, inode: u64) {
        lock(&self.inodes).insert(inode);
    }

    pub(super) fn owns(&self, inode: u64) -> bool {
        lock(&self.inodes).contains(&inode)
    }

    /// Notes that the socket `name` is about to be made at the real `path`.
    pub(super) fn add_socket_file(&self, path: PathBuf, name: &[u8]) {
        let file = SocketFile { name: name.into(), bound_at: SystemTime::now() };
        lock(&self.socket_files).insert(path, file);
    }

    /// The name that it bound `file`, at the real `path`, under. A socket that was moved there is older.
    pub(super) fn name_of_socket_file(
        &self,
        path: &Path,
        file: &std::fs::Metadata,
    ) -> Option<Vec<u8>> {
        let made_at = file.created().or_else(|_| file.modified()).ok()?;
        let files = lock(&self.socket_files);
        files
            .get(path)
            .filter(|bound| made_at + CLOCK_TICK >= bound.bound_at)
            .map(|bound| bound.name.clone())
    }

    /// The port that a server which asked for `port` really has.
    pub(super) fn real_port(&self, port: u16) -> Option<u16> {
        lock(&self.ports).get(&port).copied()
    }

    /// Takes `port` for this sandbox, unless another has it.
    pub(super) fn claim_port(&self, port: u16) -> bool {
        let mut claimed = lock(&CLAIMED_PORTS);
        if claimed.contains(&port) {
            return false;
        }
        claimed.push(port);
        lock(&self.ports).insert(port, port);
        true
    }

    /// Notes that a server which asked for `port` was given `real`.
    pub(super) fn move_port(&self, port: u16, real: u16) {
        if lock(&self.ports).insert(port, real) == Some(port) {
            lock(&CLAIMED_PORTS).retain(|claimed| *claimed != port);
        }
    }
}

impl Drop for OwnServers {
    fn drop(&mut self) {
        let ports = std::mem::take(&mut *lock(&self.ports));
        lock(&CLAIMED_PORTS).retain(|claimed| ports.get(claimed) != Some(claimed));
    }
}

/// The servers on `port`, in the tables in the folder `network`.
pub(super) fn tcp_servers(network: &Path, port: u16) -> io::Result<Vec<TcpServer>> {
    let mut servers = Vec::new();
    for table in ["tcp", "tcp6"] {
        let file = match File::open(network.join(table)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && table == "tcp6" => continue,
            opened => opened?,
        };
        for line in BufReader::new(file).lines().skip(1) {
            let line = line?;
            // Those that listen come first.
            let [_, local, _, TCP_LISTENING, _, _, _, _, _, inode, ..] =
                Vec::from_iter(line.split_whitespace())[..]
            else {
                break;
            };
            let server = parse_address(local).zip(inode.parse().ok());
            let (address, inode) = server.ok_or(io::ErrorKind::InvalidData)?;
            servers.extend((address.port() == port).then_some(TcpServer { address, inode }));
        }
    }
    Ok(servers)
}

/// The table has an address as 32-bit words in the processor's order, and then a port.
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
