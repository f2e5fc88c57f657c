//! Builds a command's seccomp filter, which decides the calls that go to the broker.

use libc::{EACCES, ENOSYS, EPERM};

use crate::kernel::seccomp::{Condition, Filter, FilterBuilder, SeccompAction};
use crate::kernel::syscalls::{
    PROCESS_CALLS, SOCKET_TYPE_MASK, UNINSPECTABLE_CALLS, attribute_calls, file_calls,
};
use crate::policy::NetworkPolicy;

const F_SETOWN_EX: i32 = 15;
/// FIOSETOWN and SIOCSPGRP, which choose who is signalled; FS_IOC_SETFLAGS and FS_IOC_FSSETXATTR,
/// which change a file that is open only for reading; TIOCSTI and TIOCLINUX, which type into a
/// terminal.
const REFUSED_IOCTLS: [i32; 6] = [0x8901, 0x8902, 0x4008_6602, 0x401c_5820, 0x5412, 0x541c];

/// The facts that decide which of a command's calls are intercepted.
pub(super) struct InterceptionSettings<'a> {
    pub(super) has_namespaces: bool,
    pub(super) intercepts_reads: bool,
    pub(super) network: &'a NetworkPolicy,
}

pub(super) fn build(interception: &InterceptionSettings<'_>) -> Filter {
    let mut builder = FilterBuilder::default();
    builder.always(UNINSPECTABLE_CALLS, SeccompAction::Fail(ENOSYS));
    for request in REFUSED_IOCTLS {
        builder.when(libc::SYS_ioctl, &[Condition::equals(1, request)], SeccompAction::Fail(EPERM));
    }

    if !interception.intercepts_reads {
        let writes = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;
        builder.when(libc::SYS_openat, &[Condition::lacks_bits(2, writes)], SeccompAction::Allow);
        #[cfg(target_arch = "x86_64")]
        builder.when(libc::SYS_open, &[Condition::lacks_bits(1, writes)], SeccompAction::Allow);
    }
    builder.always(&Vec::from_iter(file_calls().chain(attribute_calls())), SeccompAction::Notify);
    builder.always(&[libc::SYS_umask], SeccompAction::Notify);

    add_socket_rules(&mut builder, interception);
    if !interception.has_namespaces {
        add_process_rules(&mut builder);
    }
    builder.build()
}

/// A datagram carries its own address, which no filter can see. So datagrams may be sent only on a
/// private network, and never on a Unix socket.
fn add_socket_rules(builder: &mut FilterBuilder, interception: &InterceptionSettings<'_>) {
    if matches!(interception.network, NetworkPolicy::Open) {
        return;
    }

    let family = |family| Condition::equals(0, family);
    let kind = |kind: i32| Condition { argument: 1, mask: SOCKET_TYPE_MASK, value: kind as u32 };
    let unix_kinds = [libc::SOCK_STREAM, libc::SOCK_SEQPACKET]
        .map(|unix_kind| [family(libc::AF_UNIX), kind(unix_kind)]);
    for conditions in unix_kinds {
        builder.when(libc::SYS_socketpair, &conditions, SeccompAction::Allow);
    }

    if matches!(interception.network, NetworkPolicy::Gated(_)) {
        for conditions in unix_kinds {
            builder.when(libc::SYS_socket, &conditions, SeccompAction::Allow);
        }
        let netlink_route = [family(libc::AF_NETLINK), Condition::equals(2, libc::NETLINK_ROUTE)];
        builder.when(libc::SYS_socket, &netlink_route, SeccompAction::Allow);
        for internet in [libc::AF_INET, libc::AF_INET6].map(family) {
            if interception.has_namespaces {
                builder.when(libc::SYS_socket, &[internet], SeccompAction::Allow);
                continue;
            }
            for (socket_kind, default_protocol) in
                [(libc::SOCK_STREAM, libc::IPPROTO_TCP), (libc::SOCK_DGRAM, libc::IPPROTO_UDP)]
            {
                for protocol in [0, default_protocol] {
                    let conditions = [internet, kind(socket_kind), Condition::equals(2, protocol)];
                    builder.when(libc::SYS_socket, &conditions, SeccompAction::Notify);
                }
            }
        }

        builder.always(&[libc::SYS_bind, libc::SYS_connect], SeccompAction::Notify);
        // With `MSG_FASTOPEN`, a send also connects.
        for (call, flags) in
            [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)]
        {
            builder.when(
                call,
                &[Condition::has_bits(flags, libc::MSG_FASTOPEN)],
                SeccompAction::Fail(libc::EOPNOTSUPP),
            );
        }
    }
    builder.always(&[libc::SYS_socket, libc::SYS_socketpair], SeccompAction::Fail(EACCES));
}

/// Without a PID namespace, the broker must check every call that acts on another process.
fn add_process_rules(builder: &mut FilterBuilder) {
    const IOPRIO_WHO_PROCESS: i32 = 1;
    for &call in PROCESS_CALLS {
        builder.when(call, &[Condition::equals(0, 0)], SeccompAction::Allow);
        builder.when(call, &[], SeccompAction::Notify);
    }
    for (call, one_process) in
        [(libc::SYS_setpriority, 0), (libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS)]
    {
        builder.when(call, &[Condition::equals(0, one_process)], SeccompAction::Notify);
        builder.when(call, &[], SeccompAction::Fail(EPERM));
    }
    builder.when(libc::SYS_fcntl, &[Condition::equals(1, libc::F_SETOWN)], SeccompAction::Notify);
    builder.when(libc::SYS_fcntl, &[Condition::equals(1, F_SETOWN_EX)], SeccompAction::Fail(EPERM));
    // The pidfd could be swapped for another after a check.
    builder.always(&[libc::SYS_pidfd_send_signal], SeccompAction::Fail(ENOSYS));
    builder.always(&[libc::SYS_setsid], SeccompAction::Notify);
}
