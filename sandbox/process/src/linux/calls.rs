//! Which system calls go to the broker, and what their arguments mean.

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, EACCES, ENOSYS, EPERM};

use super::filter::{Action, Condition, Filter, FilterBuilder};
use crate::NetworkPolicy;

/// These have one number on every processor.
const SYS_FCHMODAT2: i64 = 452;
const SYS_SETXATTRAT: i64 = 463;
const SYS_REMOVEXATTRAT: i64 = 466;
const SYS_FILE_SETATTR: i64 = 469;
const F_SETOWN_EX: i32 = 15;
/// FIOSETOWN and SIOCSPGRP, which choose who is signalled; FS_IOC_SETFLAGS and FS_IOC_FSSETXATTR, which
/// change a file that is open only for reading; TIOCSTI and TIOCLINUX, which type into a terminal.
const REFUSED_IOCTLS: [i32; 6] = [0x8901, 0x8902, 0x4008_6602, 0x401c_5820, 0x5412, 0x541c];

/// What these do cannot be seen from their arguments, or is the user's keyring. Programs do without them
/// on older kernels.
pub(super) const UNSEEN: &[i64] = &[
    libc::SYS_io_uring_setup,
    libc::SYS_openat2,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    SYS_SETXATTRAT,
    SYS_REMOVEXATTRAT,
    SYS_FILE_SETATTR,
];
/// The first argument of each is the process that it acts on.
const ON_A_PROCESS: &[i64] = &[
    libc::SYS_kill,
    libc::SYS_tkill,
    libc::SYS_tgkill,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
    libc::SYS_prlimit64,
    libc::SYS_sched_setaffinity,
    libc::SYS_sched_setattr,
    libc::SYS_sched_setparam,
    libc::SYS_sched_setscheduler,
];
/// Above the number of any call that is decoded.
const CALL_NUMBERS: std::ops::Range<i64> = 0..512;

/// A path, as a call names it.
#[derive(Clone, Copy)]
pub(super) struct PathArgument {
    /// The descriptor of the folder that it starts from.
    pub(super) folder: i32,
    /// Where its text is.
    pub(super) address: u64,
}

/// A call that the broker is asked about. Each `u64` that is not a size is an address.
pub(super) enum Call {
    File(FileCall),
    /// `flags` are `AT_*`. With `AT_EMPTY_PATH` and no text, it is about the descriptor itself.
    Attribute {
        path: PathArgument,
        flags: i32,
        change: AttributeChange,
    },
    SetUmask,
    Socket {
        family: i32,
        kind: i32,
    },
    Bind(SocketArgument),
    Connect(SocketArgument),
    /// It acts on this process, or on the group with the opposite number.
    OnProcess(i32),
    BeginSession,
}

#[derive(Clone, Copy)]
pub(super) enum FileCall {
    Open { path: PathArgument, flags: i32, mode: u32 },
    MakeFolder { path: PathArgument, mode: u32 },
    MakeNode { path: PathArgument, mode: u32 },
    Symlink { target: u64, path: PathArgument },
    Link { from: PathArgument, to: PathArgument, flags: i32 },
    Rename { from: PathArgument, to: PathArgument, flags: u32 },
    Remove { path: PathArgument, flags: i32 },
    Truncate { path: PathArgument, length: u64 },
}

#[derive(Clone, Copy)]
pub(super) enum AttributeChange {
    Mode(u32),
    Owner { user: u32, group: u32 },
    Times { times: u64, unit: TimeUnit },
    SetExtended { name: u64, value: u64, size: u64, flags: u32 },
    RemoveExtended { name: u64 },
}

#[derive(Clone, Copy)]
#[cfg_attr(
    not(target_arch = "x86_64"),
    expect(dead_code, reason = "only older calls use the others")
)]
pub(super) enum TimeUnit {
    Seconds,
    Microseconds,
    Nanoseconds,
}

#[derive(Clone, Copy)]
pub(super) struct SocketArgument {
    pub(super) socket: i32,
    pub(super) address: u64,
    pub(super) length: u32,
}

pub(super) fn decode(number: i64, arguments: [u64; 6]) -> Option<Call> {
    let int = |index: usize| arguments[index] as i32;
    let socket = SocketArgument { socket: int(0), address: arguments[1], length: int(2) as u32 };
    Some(match number {
        libc::SYS_umask => Call::SetUmask,
        libc::SYS_socket => Call::Socket { family: int(0), kind: int(1) },
        libc::SYS_bind => Call::Bind(socket),
        libc::SYS_connect => Call::Connect(socket),
        libc::SYS_setsid => Call::BeginSession,
        libc::SYS_fcntl => Call::OnProcess(int(2)),
        libc::SYS_setpriority | libc::SYS_ioprio_set => Call::OnProcess(int(1)),
        _ if ON_A_PROCESS.contains(&number) => Call::OnProcess(int(0)),
        _ => {
            return decode_file(number, arguments)
                .map(Call::File)
                .or_else(|| decode_attribute(number, arguments));
        }
    })
}

fn decode_file(number: i64, arguments: [u64; 6]) -> Option<FileCall> {
    use FileCall::*;
    let int = |index: usize| arguments[index] as i32;
    let bits = |index: usize| arguments[index] as u32;
    let at = |index: usize| PathArgument { folder: int(index), address: arguments[index + 1] };
    let path = |index: usize| PathArgument { folder: AT_FDCWD, address: arguments[index] };
    Some(match number {
        libc::SYS_openat => Open { path: at(0), flags: int(2), mode: bits(3) },
        libc::SYS_mkdirat => MakeFolder { path: at(0), mode: bits(2) },
        libc::SYS_mknodat => MakeNode { path: at(0), mode: bits(2) },
        libc::SYS_symlinkat => Symlink { target: arguments[0], path: at(1) },
        libc::SYS_linkat => Link { from: at(0), to: at(2), flags: int(4) },
        libc::SYS_renameat2 => Rename { from: at(0), to: at(2), flags: bits(4) },
        libc::SYS_unlinkat => Remove { path: at(0), flags: int(2) },
        libc::SYS_truncate => Truncate { path: path(0), length: arguments[1] },
        #[cfg(target_arch = "x86_64")]
        libc::SYS_renameat => Rename { from: at(0), to: at(2), flags: 0 },
        // The C libraries of arm64 use this call, but not all of them name it.
        #[cfg(target_arch = "aarch64")]
        38 => Rename { from: at(0), to: at(2), flags: 0 },
        #[cfg(target_arch = "x86_64")]
        _ => match number {
            libc::SYS_open => Open { path: path(0), flags: int(1), mode: bits(2) },
            libc::SYS_creat => Open {
                path: path(0),
                flags: libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC,
                mode: bits(1),
            },
            libc::SYS_mkdir => MakeFolder { path: path(0), mode: bits(1) },
            libc::SYS_mknod => MakeNode { path: path(0), mode: bits(1) },
            libc::SYS_symlink => Symlink { target: arguments[0], path: path(1) },
            libc::SYS_link => Link { from: path(0), to: path(1), flags: 0 },
            libc::SYS_rename => Rename { from: path(0), to: path(1), flags: 0 },
            libc::SYS_unlink => Remove { path: path(0), flags: 0 },
            libc::SYS_rmdir => Remove { path: path(0), flags: libc::AT_REMOVEDIR },
            _ => return None,
        },
        #[cfg(not(target_arch = "x86_64"))]
        _ => return None,
    })
}

fn decode_attribute(number: i64, arguments: [u64; 6]) -> Option<Call> {
    use AttributeChange::*;
    let int = |index: usize| arguments[index] as i32;
    let bits = |index: usize| arguments[index] as u32;
    let at = PathArgument { folder: int(0), address: arguments[1] };
    let path = PathArgument { folder: AT_FDCWD, address: arguments[0] };
    let descriptor = PathArgument { folder: int(0), address: 0 };
    let owner = |index: usize| Owner { user: bits(index), group: bits(index + 1) };
    let times = |index: usize, unit| Times { times: arguments[index], unit };
    let set =
        SetExtended { name: arguments[1], value: arguments[2], size: arguments[3], flags: bits(4) };
    let remove = RemoveExtended { name: arguments[1] };
    let (path, flags, change) = match number {
        libc::SYS_fchmod => (descriptor, AT_EMPTY_PATH, Mode(bits(1))),
        libc::SYS_fchmodat => (at, 0, Mode(bits(2))),
        SYS_FCHMODAT2 => (at, int(3), Mode(bits(2))),
        libc::SYS_fchown => (descriptor, AT_EMPTY_PATH, owner(1)),
        libc::SYS_fchownat => (at, int(4), owner(2)),
        libc::SYS_utimensat if at.address == 0 => {
            (descriptor, AT_EMPTY_PATH, times(2, TimeUnit::Nanoseconds))
        }
        libc::SYS_utimensat => (at, int(3), times(2, TimeUnit::Nanoseconds)),
        libc::SYS_setxattr => (path, 0, set),
        libc::SYS_lsetxattr => (path, AT_SYMLINK_NOFOLLOW, set),
        libc::SYS_fsetxattr => (descriptor, AT_EMPTY_PATH, set),
        libc::SYS_removexattr => (path, 0, remove),
        libc::SYS_lremovexattr => (path, AT_SYMLINK_NOFOLLOW, remove),
        libc::SYS_fremovexattr => (descriptor, AT_EMPTY_PATH, remove),
        #[cfg(target_arch = "x86_64")]
        _ => match number {
            libc::SYS_chmod => (path, 0, Mode(bits(1))),
            libc::SYS_chown => (path, 0, owner(1)),
            libc::SYS_lchown => (path, AT_SYMLINK_NOFOLLOW, owner(1)),
            libc::SYS_utime => (path, 0, times(1, TimeUnit::Seconds)),
            libc::SYS_utimes => (path, 0, times(1, TimeUnit::Microseconds)),
            libc::SYS_futimesat => (
                at,
                if at.address == 0 { AT_EMPTY_PATH } else { 0 },
                times(2, TimeUnit::Microseconds),
            ),
            _ => return None,
        },
        #[cfg(not(target_arch = "x86_64"))]
        _ => return None,
    };
    Some(Call::Attribute { path, flags, change })
}

/// The calls that change a file's mode, owner, times or extended attributes.
pub(super) fn attribute_calls() -> impl Iterator<Item = i64> {
    CALL_NUMBERS.filter(|&number| decode_attribute(number, [0; 6]).is_some())
}

/// What decides which of a command's calls are intercepted.
pub(super) struct Interception<'a> {
    pub(super) has_namespaces: bool,
    pub(super) intercepts_reads: bool,
    pub(super) network: &'a NetworkPolicy,
}

pub(super) fn filter(interception: &Interception<'_>) -> Filter {
    let mut builder = FilterBuilder::default();
    builder.always(UNSEEN, Action::Fail(ENOSYS));
    for request in REFUSED_IOCTLS {
        builder.when(libc::SYS_ioctl, &[Condition::equals(1, request)], Action::Fail(EPERM));
    }
    if !interception.intercepts_reads {
        let writes = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;
        builder.when(libc::SYS_openat, &[Condition::lacks_bits(2, writes)], Action::Allow);
        #[cfg(target_arch = "x86_64")]
        builder.when(libc::SYS_open, &[Condition::lacks_bits(1, writes)], Action::Allow);
    }
    let file_calls = CALL_NUMBERS.filter(|&number| decode_file(number, [0; 6]).is_some());
    builder.always(&Vec::from_iter(file_calls.chain(attribute_calls())), Action::Notify);
    builder.always(&[libc::SYS_umask], Action::Notify);
    add_socket_rules(&mut builder, interception);
    if !interception.has_namespaces {
        add_process_rules(&mut builder);
    }
    builder.build()
}

/// A datagram carries its own address, where no filter sees it. So only a private network has any, and
/// no Unix socket does.
fn add_socket_rules(builder: &mut FilterBuilder, interception: &Interception<'_>) {
    const KIND_BITS: u32 = 0xf;
    if matches!(interception.network, NetworkPolicy::Open) {
        return;
    }
    let family = |family| Condition::equals(0, family);
    let kind = |kind: i32| Condition { argument: 1, mask: KIND_BITS, value: kind as u32 };
    let unix_kinds = [libc::SOCK_STREAM, libc::SOCK_SEQPACKET]
        .map(|unix_kind| [family(libc::AF_UNIX), kind(unix_kind)]);
    for conditions in unix_kinds {
        builder.when(libc::SYS_socketpair, &conditions, Action::Allow);
    }
    if matches!(interception.network, NetworkPolicy::Gated(_)) {
        for conditions in unix_kinds {
            builder.when(libc::SYS_socket, &conditions, Action::Allow);
        }
        let routes = [family(libc::AF_NETLINK), Condition::equals(2, libc::NETLINK_ROUTE)];
        builder.when(libc::SYS_socket, &routes, Action::Allow);
        for internet in [libc::AF_INET, libc::AF_INET6].map(family) {
            if interception.has_namespaces {
                builder.when(libc::SYS_socket, &[internet], Action::Allow);
                continue;
            }
            for protocol in [0, libc::IPPROTO_TCP] {
                let tcp = [internet, kind(libc::SOCK_STREAM), Condition::equals(2, protocol)];
                builder.when(libc::SYS_socket, &tcp, Action::Notify);
            }
        }
        builder.always(&[libc::SYS_bind, libc::SYS_connect], Action::Notify);
        // With this flag a send connects.
        for (call, flags) in
            [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)]
        {
            builder.when(
                call,
                &[Condition::has_bits(flags, libc::MSG_FASTOPEN)],
                Action::Fail(libc::EOPNOTSUPP),
            );
        }
    }
    builder.always(&[libc::SYS_socket, libc::SYS_socketpair], Action::Fail(EACCES));
}

fn add_process_rules(builder: &mut FilterBuilder) {
    const IOPRIO_WHO_PROCESS: i32 = 1;
    for &call in ON_A_PROCESS {
        builder.when(call, &[Condition::equals(0, 0)], Action::Allow);
        builder.when(call, &[], Action::Notify);
    }
    for (call, one_process) in
        [(libc::SYS_setpriority, 0), (libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS)]
    {
        builder.when(call, &[Condition::equals(0, one_process)], Action::Notify);
        builder.when(call, &[], Action::Fail(EPERM));
    }
    builder.when(libc::SYS_fcntl, &[Condition::equals(1, libc::F_SETOWN)], Action::Notify);
    builder.when(libc::SYS_fcntl, &[Condition::equals(1, F_SETOWN_EX)], Action::Fail(EPERM));
    // Its descriptor could be swapped for another after a check.
    builder.always(&[libc::SYS_pidfd_send_signal], Action::Fail(ENOSYS));
    builder.always(&[libc::SYS_setsid], Action::Notify);
}
