//! Landlock and seccomp. Either alone denies a worker files and TCP.

use std::collections::BTreeMap;

use landlock::{ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetStatus, Scope};
use rustix::process::{Signal, set_parent_process_death_signal};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::WorkerConfinement;

/// An older kernel enforces what it knows of this.
const LANDLOCK: ABI = ABI::V6;

/// The system calls for the worker's socket, memory, threads, signal handlers and clocks, and for
/// the kernel's version, which V8 needs.
const ALLOWED: &[libc::c_long] = &[
    libc::SYS_read,
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_ppoll,
    libc::SYS_close,
    libc::SYS_brk,
    libc::SYS_mmap,
    libc::SYS_mremap,
    libc::SYS_mprotect,
    libc::SYS_madvise,
    libc::SYS_munmap,
    libc::SYS_futex,
    libc::SYS_set_robust_list,
    libc::SYS_rseq,
    libc::SYS_sched_yield,
    libc::SYS_sched_getaffinity,
    libc::SYS_getpid,
    libc::SYS_gettid,
    libc::SYS_exit,
    libc::SYS_exit_group,
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigprocmask,
    libc::SYS_rt_sigreturn,
    libc::SYS_sigaltstack,
    libc::SYS_restart_syscall,
    libc::SYS_clock_gettime,
    libc::SYS_clock_getres,
    libc::SYS_clock_nanosleep,
    libc::SYS_nanosleep,
    libc::SYS_gettimeofday,
    libc::SYS_getrandom,
    libc::SYS_uname,
];

pub(super) fn lock_down() -> WorkerConfinement {
    // A worker also exits when its socket closes, but this works even if it is stopped or taken
    // over.
    let _ = set_parent_process_death_signal(Some(Signal::KILL));
    // If the machine runs out of memory, a worker is the cheapest thing to lose.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let _ = rustix::thread::set_name(c"troupe-worker");
    WorkerConfinement {
        landlock: deny_files().unwrap_or(false),
        seccomp: install_seccomp_filter().is_ok(),
    }
}

/// Confines the calling thread and the threads it starts. Returns whether the kernel enforces
/// Landlock.
pub(crate) fn deny_files() -> Result<bool, landlock::RulesetError> {
    let ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(LANDLOCK))?
        .handle_access(AccessNet::from_all(LANDLOCK))?
        .scope(Scope::from_all(LANDLOCK))?;
    Ok(ruleset.create()?.restrict_self()?.ruleset != RulesetStatus::NotEnforced)
}

#[allow(clippy::useless_conversion, reason = "a call's number is narrower on some targets")]
fn install_seccomp_filter() -> Result<(), seccompiler::Error> {
    let only_if = |comparison, value| {
        let first_argument = SeccompCondition::new(0, SeccompCmpArgLen::Dword, comparison, value)?;
        SeccompRule::new(vec![first_argument]).map(|rule| vec![rule])
    };
    let thread = libc::CLONE_THREAD as u64;
    let conditional = [
        (libc::SYS_clone, only_if(SeccompCmpOp::MaskedEq(thread), thread)?),
        (libc::SYS_tgkill, only_if(SeccompCmpOp::Eq, std::process::id().into())?),
        (libc::SYS_prctl, only_if(SeccompCmpOp::Eq, libc::PR_SET_NAME as u64)?),
    ];

    let rules = ALLOWED.iter().map(|&call| (call, Vec::new())).chain(conditional);
    let rules = BTreeMap::from_iter(rules.map(|(call, rules)| (call.into(), rules)));

    // Only this error makes the C library fall back from `clone3`, whose flags a filter cannot
    // read.
    let refuse = SeccompAction::Errno(libc::ENOSYS as u32);
    let filter = SeccompFilter::new(
        rules,
        refuse,
        SeccompAction::Allow,
        std::env::consts::ARCH.try_into()?,
    )?;
    seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter)?)
}
