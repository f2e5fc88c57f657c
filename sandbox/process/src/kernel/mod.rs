//! Thin wrappers around Linux's Landlock and seccomp, which know nothing of Troupe's policies.

pub(crate) mod landlock;
pub(crate) mod seccomp;
pub(crate) mod syscalls;
