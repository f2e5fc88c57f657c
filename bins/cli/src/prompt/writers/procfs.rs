//! Lists processes and their file descriptors from Linux's `/proc`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::net::netlink::SOCK_DIAG;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use super::{Process, is_in_our_session};

/// The target of a link in `/proc/PID/fd`, for each end of stdin.
struct StdinEnds {
    ours: PathBuf,
    other: Option<PathBuf>,
}

pub(super) fn processes() -> Option<Vec<Process>> {
    let ours = fs::read_link("/proc/self/fd/0").ok()?;
    let socket = ours.to_str().and_then(|link| link.strip_prefix("socket:[")?.strip_suffix(']'));
    let other = match socket {
        Some(inode) => socket_peer_inode(inode).map(|peer| format!("socket:[{peer}]").into()),
        None => Some(ours.clone()),
    };
    let ends = StdinEnds { ours, other };
    let entries = fs::read_dir("/proc").ok()?.flatten();
    Some(entries.filter_map(|entry| read_process(&entry.path(), &ends)).collect())
}

fn read_process(folder: &Path, ends: &StdinEnds) -> Option<Process> {
    let id = folder.file_name()?.to_str()?.parse().ok()?;
    let read = |name| {
        String::from_utf8_lossy(&fs::read(folder.join(name)).unwrap_or_default()).into_owned()
    };
    // The format is `ID (NAME) STATE PARENT …`, and the name may contain any character.
    let stat = read("stat");
    let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
    let mut fields = fields.split_whitespace();
    if fields.next()? == "Z" {
        return None;
    }
    let mut process = Process {
        id,
        parent: fields.next()?.parse().ok()?,
        name: name.into(),
        is_in_our_session: is_in_our_session(id),
        ..Process::default()
    };

    for entry in fs::read_dir(folder.join("fd")).into_iter().flatten().flatten() {
        let Ok(target) = fs::read_link(entry.path()) else { continue };
        let descriptor = entry.file_name().to_str()?.parse().ok()?;
        process.is_visible = true;
        process.shares_our_stdin |= descriptor == 0 && target == ends.ours;
        // The link's own mode tells what the descriptor was opened for.
        let is_writable =
            || entry.metadata().is_ok_and(|link| link.permissions().mode() & 0o200 != 0);
        if Some(&target) == ends.other.as_ref() && is_writable() {
            process.add_write_end(descriptor, &read("cmdline"));
        }
    }
    if process.write_end.is_some() {
        let threads = fs::read_dir(folder.join("task")).map_or(0, Iterator::count);
        process.waits_for_child = threads == 1 && read("wchan") == "do_wait";
    }
    Some(process)
}

/// The inode of the other end of a Unix socket, as sock_diag(7) reports it. Node.js and ksh connect
/// processes with such sockets instead of pipes.
fn socket_peer_inode(inode: &str) -> Option<u32> {
    const REQUEST_BYTES: u32 = 40;
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const NLM_F_REQUEST: u16 = 1;
    const UDIAG_SHOW_PEER: u32 = 4;
    const UNIX_DIAG_PEER: u16 = 2;
    /// The lengths of `nlmsghdr` and `unix_diag_msg`, which the first attribute follows.
    const ATTRIBUTE_OFFSET: usize = 32;

    let mut request = Vec::new();
    request.extend(REQUEST_BYTES.to_ne_bytes());
    request.extend(SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request.extend(NLM_F_REQUEST.to_ne_bytes());
    request.extend([0; 8]); // The sequence number and the port.
    request.extend([libc::AF_UNIX as u8, 0, 0, 0]);
    request.extend(u32::MAX.to_ne_bytes()); // Any state.
    request.extend(inode.parse::<u32>().ok()?.to_ne_bytes());
    request.extend(UDIAG_SHOW_PEER.to_ne_bytes());
    request.extend([0xff; 8]); // No cookie.

    let kernel = rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        Some(SOCK_DIAG),
    );
    let kernel = kernel.ok()?;
    rustix::net::send(&kernel, &request, SendFlags::empty()).ok()?;
    let mut reply = [0; 256];
    // The kernel has answered by the time that the request is sent.
    rustix::net::recv(&kernel, &mut reply, RecvFlags::DONTWAIT).ok()?;
    let attribute = &reply[ATTRIBUTE_OFFSET..];
    let is_peer = reply[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes()
        && attribute[2..4] == UNIX_DIAG_PEER.to_ne_bytes();
    is_peer.then_some(u32::from_ne_bytes(attribute[4..8].try_into().ok()?))
}
