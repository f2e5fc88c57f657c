//! Seccomp filters that make the kernel look more limited to one process.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::Command;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// The kernel features that are available to build a sandbox from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kernel {
    /// Every feature of this machine.
    Unrestricted,
    /// User namespaces are refused, as on Ubuntu 24.04.
    WithoutNamespaces,
    /// User namespaces and `pidfd_getfd` are refused, as under Docker's default filter.
    Container,
}

impl Kernel {
    pub const ALL: [Self; 3] = [Self::Unrestricted, Self::WithoutNamespaces, Self::Container];

    /// Restricts `command` to this kernel's features.
    pub fn apply(self, command: &mut Command) -> &mut Command {
        let flag = libc::CLONE_NEWUSER as u64;
        let condition =
            SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(flag), flag);
        let new_user = vec![SeccompRule::new(vec![condition.unwrap()]).unwrap()];
        let mut calls =
            BTreeMap::from([(libc::SYS_clone, new_user.clone()), (libc::SYS_unshare, new_user)]);
        match self {
            Self::Unrestricted => return command,
            Self::WithoutNamespaces => {}
            Self::Container => {
                calls.insert(libc::SYS_pidfd_getfd, vec![]);
            }
        }
        deny_system_calls(command, calls, libc::EPERM)
    }
}

/// Makes Landlock's system calls fail for `command`, as if they did not exist.
pub fn without_landlock(command: &mut Command) -> &mut Command {
    deny_system_calls(command, [(libc::SYS_landlock_create_ruleset, vec![])].into(), libc::ENOSYS)
}

#[allow(unsafe_code, reason = "the filter must be applied between fork and exec")]
fn deny_system_calls(
    command: &mut Command,
    calls: BTreeMap<i64, Vec<SeccompRule>>,
    error: i32,
) -> &mut Command {
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(
        calls,
        SeccompAction::Allow,
        SeccompAction::Errno(error as u32),
        architecture,
    );
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    // SAFETY: applying a filter makes two system calls, and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            seccompiler::apply_filter(&program).or(Err(std::io::ErrorKind::Other.into()))
        })
    }
}
