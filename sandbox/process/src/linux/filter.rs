//! Seccomp filters. They are put together here, since `seccompiler` has no action that asks a listener.
#![allow(unsafe_code, reason = "no library installs a filter with a listener")]

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W,
    sock_filter,
};

use super::calls;
use crate::Reach;

/// `AUDIT_ARCH_*`. A filter knows one table of system calls, so a program that uses another is killed.
#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;
#[cfg(target_arch = "riscv64")]
const ARCHITECTURE: u32 = 0xc000_00f3;
/// The calls of the x32 table have this bit.
const OTHER_TABLE: u32 = 0x4000_0000;
/// Offsets in `seccomp_data`.
const NUMBER_OFFSET: u32 = 0;
const ARCHITECTURE_OFFSET: u32 = 4;
const ARGUMENTS_OFFSET: u32 = 16;

/// What comes of a call.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Allow,
    /// The broker is asked.
    Notify,
    Fail(i32),
}

/// Holds if the low 32 bits of an argument, under a mask, have a value.
#[derive(Clone, Copy)]
pub(super) struct Condition {
    pub(super) argument: u32,
    pub(super) mask: u32,
    pub(super) value: u32,
}

impl Condition {
    pub(super) fn equals(argument: u32, value: i32) -> Self {
        Self { argument, mask: u32::MAX, value: value as u32 }
    }

    pub(super) fn has_bits(argument: u32, bits: i32) -> Self {
        Self { argument, mask: bits as u32, value: bits as u32 }
    }

    pub(super) fn lacks_bits(argument: u32, bits: i32) -> Self {
        Self { argument, mask: bits as u32, value: 0 }
    }
}

/// Rules by system call. Of one call's, the first whose conditions all hold decides; with none, it runs.
#[derive(Default)]
pub(super) struct FilterBuilder(BTreeMap<i64, Vec<sock_filter>>);

impl FilterBuilder {
    pub(super) fn always(&mut self, calls: &[i64], action: Action) {
        calls.iter().for_each(|&call| self.when(call, &[], action));
    }

    pub(super) fn when(&mut self, call: i64, conditions: &[Condition], action: Action) {
        let block = self.0.entry(call).or_default();
        for (index, condition) in conditions.iter().enumerate() {
            let rest = 3 * (conditions.len() - index - 1) + 1;
            block.push(load(ARGUMENTS_OFFSET + 8 * condition.argument));
            block.push(instruction(BPF_ALU | BPF_AND | BPF_K, condition.mask));
            block.push(skip_unless_equal(condition.value, rest));
        }
        block.push(decide(action));
    }

    pub(super) fn build(self) -> Filter {
        let kill = instruction(BPF_RET | BPF_K, libc::SECCOMP_RET_KILL_PROCESS);
        let mut program = vec![
            load(ARCHITECTURE_OFFSET),
            sock_filter { jt: 1, ..instruction(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE) },
            kill,
            load(NUMBER_OFFSET),
        ];
        // Each block serves the calls from its number up to the next block's.
        let mut blocks = BTreeMap::from([(0, vec![decide(Action::Allow)])]);
        for (call, mut block) in self.0 {
            if block.len() > 1 {
                block.push(decide(Action::Allow));
            }
            blocks.insert(call as u32, block);
            blocks.insert(call as u32 + 1, vec![decide(Action::Allow)]);
        }
        blocks.insert(OTHER_TABLE, vec![decide(Action::Fail(libc::ENOSYS))]);
        let mut blocks = Vec::from_iter(blocks);
        blocks.dedup_by(|(_, one), (_, other)| matches!((&one[..], &other[..]), ([one], [other]) if one.k == other.k));
        program.extend(search(&blocks));
        Filter(program)
    }
}

/// A binary search for a call's block. The kernel tries a filter on every call when it is installed, so
/// a plain list would slow the start of each command.
fn search(blocks: &[(u32, Vec<sock_filter>)]) -> Vec<sock_filter> {
    if let [(_, block)] = blocks {
        return block.clone();
    }
    let (lower, upper) = blocks.split_at(blocks.len() / 2);
    let lower = search(lower);
    let is_upper = instruction(BPF_JMP | BPF_JGE | BPF_K, upper[0].0);
    let choice = match lower.len().try_into() {
        Ok(jt) => vec![sock_filter { jt, ..is_upper }],
        // A conditional jump reaches only 255 instructions.
        Err(_) => vec![
            sock_filter { jf: 1, ..is_upper },
            instruction(BPF_JMP | libc::BPF_JA, lower.len() as u32),
        ],
    };
    [choice, lower, search(upper)].concat()
}

fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: u32) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn skip_unless_equal(value: u32, count: usize) -> sock_filter {
    let jf = count.try_into().expect("no call has so many rules");
    sock_filter { jf, ..instruction(BPF_JMP | BPF_JEQ | BPF_K, value) }
}

fn decide(action: Action) -> sock_filter {
    let result = match action {
        Action::Allow => libc::SECCOMP_RET_ALLOW,
        Action::Notify => libc::SECCOMP_RET_USER_NOTIF,
        Action::Fail(number) => libc::SECCOMP_RET_ERRNO | number as u32,
    };
    instruction(BPF_RET | BPF_K, result)
}

/// Installing one binds the calling thread and all that it starts, and does not allocate.
pub(crate) struct Filter(Vec<sock_filter>);

impl Filter {
    pub(crate) fn install(&self) -> io::Result<()> {
        self.install_with(0).map(drop)
    }

    /// Gives the listener. A call that the broker has begun on is not started again after a signal.
    pub(super) fn install_with_listener(&self) -> io::Result<OwnedFd> {
        let flags =
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        // SAFETY: with these flags the call gives a new descriptor.
        self.install_with(flags).map(|listener| unsafe { OwnedFd::from_raw_fd(listener) })
    }

    fn install_with(&self, flags: libc::c_ulong) -> io::Result<i32> {
        rustix::thread::set_no_new_privs(true)?;
        let program =
            libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // SAFETY: the kernel only reads the program, which outlives the call.
        let result = unsafe {
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
        };
        Ok(nix::Error::result(result)? as i32)
    }
}

pub(super) fn for_probe() -> Filter {
    FilterBuilder::default().build()
}

/// For Troupe's own work, which has no broker.
pub(crate) fn for_own_work(reach: Reach) -> Filter {
    let mut builder = FilterBuilder::default();
    builder.always(calls::UNSEEN, Action::Fail(libc::ENOSYS));
    builder.always(&[libc::SYS_socket], Action::Fail(libc::EACCES));
    if reach < Reach::Attributes {
        let calls = calls::attribute_calls().chain([libc::SYS_truncate]);
        builder.always(&Vec::from_iter(calls), Action::Fail(libc::EACCES));
    }
    builder.build()
}
