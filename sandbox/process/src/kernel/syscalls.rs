//! Decodes the arguments of the system calls that the sandbox intercepts.

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW};

/// These calls have the same number on every architecture.
const SYS_FCHMODAT2: i64 = 452;
const SYS_SETXATTRAT: i64 = 463;
const SYS_REMOVEXATTRAT: i64 = 466;
const SYS_FILE_SETATTR: i64 = 469;

/// The calls whose effects cannot be seen from their arguments, and those for the user's keyring.
/// Programs fall back from them, as they do on older kernels.
pub(crate) const UNINSPECTABLE_CALLS: &[i64] = &[
    libc::SYS_io_uring_setup,
    libc::SYS_openat2,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    SYS_SETXATTRAT,
    SYS_REMOVEXATTRAT,
    SYS_FILE_SETATTR,
];
/// The calls whose first argument is the process that they act on.
pub(crate) const PROCESS_CALLS: &[i64] = &[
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
/// The bits of a socket's type that are not flags.
pub(crate) const SOCKET_TYPE_MASK: u32 = 0xf;
/// A range that contains the number of every call that is decoded.
const CALL_NUMBERS: std::ops::Range<i64> = 0..512;

/// A path argument of a system call.
#[derive(Clone, Copy)]
pub(crate) struct PathArgument {
    /// The descriptor of the folder that a relative path starts from.
    pub(crate) folder: i32,
    /// The address of the path's text in the caller's memory.
    pub(crate) address: u64,
}

/// A decoded system call. Each `u64` that is not a size is an address in the caller's memory.
pub(crate) enum Syscall {
    File(FileSyscall),
    /// `flags` are `AT_*`. With `AT_EMPTY_PATH` and an empty path, the call applies to the
    /// descriptor itself.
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
    /// The call acts on this process, or on a process group if the number is negative.
    OnProcess(i32),
    BeginSession,
}

#[derive(Clone, Copy)]
pub(crate) enum FileSyscall {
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
pub(crate) enum AttributeChange {
    SetMode(u32),
    SetOwner { user: u32, group: u32 },
    SetTimes { times: u64, unit: TimeUnit },
    SetExtended { name: u64, value: u64, size: u64, flags: u32 },
    RemoveExtended { name: u64 },
}

#[derive(Clone, Copy)]
#[cfg_attr(
    not(target_arch = "x86_64"),
    expect(dead_code, reason = "only older calls use the others")
)]
pub(crate) enum TimeUnit {
    Seconds,
    Microseconds,
    Nanoseconds,
}

#[derive(Clone, Copy)]
pub(crate) struct SocketArgument {
    pub(crate) socket: i32,
    pub(crate) address: u64,
    pub(crate) length: u32,
}

pub(crate) fn decode(number: i64, arguments: [u64; 6]) -> Option<Syscall> {
    let int = |index: usize| arguments[index] as i32;
    let socket = SocketArgument { socket: int(0), address: arguments[1], length: int(2) as u32 };
    Some(match number {
        libc::SYS_umask => Syscall::SetUmask,
        libc::SYS_socket => Syscall::Socket { family: int(0), kind: int(1) },
        libc::SYS_bind => Syscall::Bind(socket),
        libc::SYS_connect => Syscall::Connect(socket),
        libc::SYS_setsid => Syscall::BeginSession,
        libc::SYS_fcntl => Syscall::OnProcess(int(2)),
        libc::SYS_setpriority | libc::SYS_ioprio_set => Syscall::OnProcess(int(1)),
        _ if PROCESS_CALLS.contains(&number) => Syscall::OnProcess(int(0)),
        _ => {
            return decode_file(number, arguments)
                .map(Syscall::File)
                .or_else(|| decode_attribute(number, arguments));
        }
    })
}

fn decode_file(number: i64, arguments: [u64; 6]) -> Option<FileSyscall> {
    use FileSyscall::*;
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
        // The C libraries of arm64 use `renameat`, but not all of them define its number.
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

fn decode_attribute(number: i64, arguments: [u64; 6]) -> Option<Syscall> {
    use AttributeChange::*;
    let int = |index: usize| arguments[index] as i32;
    let bits = |index: usize| arguments[index] as u32;
    let at = PathArgument { folder: int(0), address: arguments[1] };
    let path = PathArgument { folder: AT_FDCWD, address: arguments[0] };
    let descriptor = PathArgument { folder: int(0), address: 0 };
    let owner = |index: usize| SetOwner { user: bits(index), group: bits(index + 1) };
    let times = |index: usize, unit| SetTimes { times: arguments[index], unit };
    let set =
        SetExtended { name: arguments[1], value: arguments[2], size: arguments[3], flags: bits(4) };
    let remove = RemoveExtended { name: arguments[1] };

    let (path, flags, change) = match number {
        libc::SYS_fchmod => (descriptor, AT_EMPTY_PATH, SetMode(bits(1))),
        libc::SYS_fchmodat => (at, 0, SetMode(bits(2))),
        SYS_FCHMODAT2 => (at, int(3), SetMode(bits(2))),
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
            libc::SYS_chmod => (path, 0, SetMode(bits(1))),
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
    Some(Syscall::Attribute { path, flags, change })
}

/// The calls that open, create, move or remove a file.
pub(crate) fn file_calls() -> impl Iterator<Item = i64> {
    CALL_NUMBERS.filter(|&number| decode_file(number, [0; 6]).is_some())
}

/// The calls that change a file's mode, owner, times or extended attributes.
pub(crate) fn attribute_calls() -> impl Iterator<Item = i64> {
    CALL_NUMBERS.filter(|&number| decode_attribute(number, [0; 6]).is_some())
}
