//! Kernels that give less, as a process sees them.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::Command;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// What a sandbox can be made of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kernel {
    /// All that this machine has.
    Unrestricted,
    /// User namespaces are refused, as on Ubuntu 24.04.
    WithoutNamespaces,
    /// So is taking another process's descriptor, as under Docker's default filter.
    Container,
}

impl Kernel {
    pub const ALL: [Self; 3] = [Self::Unrestricted, Self::WithoutNamespaces, Self::Container];

    /// Has `command` see such a kernel.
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
            Self::Container => drop(calls.insert(libc::SYS_pidfd_getfd, vec![])),
        }
        refuse(command, calls, libc::EPERM)
    }
}

/// Has Landlock's system calls fail for `command` as if they did not exist.
pub fn without_landlock(command: &mut Command) -> &mut Command {
    refuse(command, [(libc::SYS_landlock_create_ruleset, vec![])].into(), libc::ENOSYS)
}

#[allow(unsafe_code, reason = "the filter must be applied between fork and exec")]
fn refuse(
    command: &mut Command,
    calls: BTreeMap<i64, Vec<SeccompRule>>,
    error: i32,
) -> &mut Command {
    let machine = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(
        calls,
        SeccompAction::Allow,
        SeccompAction::Errno(error as u32),
        machine,
    );
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    // SAFETY: applying a filter makes two system calls, and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            seccompiler::apply_filter(&program).or(Err(std::io::ErrorKind::Other.into()))
        })
    }
}
