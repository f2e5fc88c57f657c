//! A kernel with no Landlock, as a process sees it.

use std::os::unix::process::CommandExt;
use std::process::Command;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

/// Has Landlock's system calls fail for `command` as if they did not exist.
#[allow(unsafe_code, reason = "the filter must be applied between fork and exec")]
pub fn without_landlock(command: &mut Command) -> &mut Command {
    let calls = [(libc::SYS_landlock_create_ruleset, vec![])].into();
    let (missing, machine) = (SeccompAction::Errno(libc::ENOSYS as u32), std::env::consts::ARCH);
    let filter =
        SeccompFilter::new(calls, SeccompAction::Allow, missing, machine.try_into().unwrap());
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    // SAFETY: applying a filter makes two system calls, and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            seccompiler::apply_filter(&program).or(Err(std::io::ErrorKind::Other.into()))
        })
    }
}
