//! Builds and installs seccomp filters. They are assembled here because `seccompiler` has no action
//! that notifies a listener.
#![allow(unsafe_code, reason = "no library installs a filter with a listener")]

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W,
    sock_filter,
};

/// `AUDIT_ARCH_*`. A filter knows one architecture's system calls, so a program that uses another's
/// is killed.
#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;
#[cfg(target_arch = "riscv64")]
const ARCHITECTURE: u32 = 0xc000_00f3;
/// The calls of the x32 table have this bit.
const X32_SYSCALL_BIT: u32 = 0x4000_0000;
/// Offsets in `seccomp_data`.
const NUMBER_OFFSET: u32 = 0;
const ARCHITECTURE_OFFSET: u32 = 4;
const ARGUMENTS_OFFSET: u32 = 16;

/// What a filter does with a call.
#[derive(Clone, Copy)]
pub(crate) enum SeccompAction {
    Allow,
    /// Passes the call to the broker.
    Notify,
    Fail(i32),
}

/// Holds if the low 32 bits of an argument, after masking, equal a value.
#[derive(Clone, Copy)]
pub(crate) struct Condition {
    pub(crate) argument: u32,
    pub(crate) mask: u32,
    pub(crate) value: u32,
}

impl Condition {
    pub(crate) fn equals(argument: u32, value: i32) -> Self {
        Self { argument, mask: u32::MAX, value: value as u32 }
    }

    pub(crate) fn has_bits(argument: u32, bits: i32) -> Self {
        Self { argument, mask: bits as u32, value: bits as u32 }
    }

    pub(crate) fn lacks_bits(argument: u32, bits: i32) -> Self {
        Self { argument, mask: bits as u32, value: 0 }
    }
}

/// Rules by system call. The first rule whose conditions all hold decides. If none holds, the call
/// is allowed.
#[derive(Default)]
pub(crate) struct FilterBuilder(BTreeMap<i64, Vec<sock_filter>>);

impl FilterBuilder {
    pub(crate) fn always(&mut self, calls: &[i64], action: SeccompAction) {
        for &call in calls {
            self.when(call, &[], action);
        }
    }

    pub(crate) fn when(&mut self, call: i64, conditions: &[Condition], action: SeccompAction) {
        let block = self.0.entry(call).or_default();
        for (index, condition) in conditions.iter().enumerate() {
            let instructions_to_next_rule = 3 * (conditions.len() - index - 1) + 1;
            block.push(load(ARGUMENTS_OFFSET + 8 * condition.argument));
            block.push(instruction(BPF_ALU | BPF_AND | BPF_K, condition.mask));
            block.push(skip_unless_equal(condition.value, instructions_to_next_rule));
        }
        block.push(return_action(action));
    }

    pub(crate) fn build(self) -> Filter {
        let kill = instruction(BPF_RET | BPF_K, libc::SECCOMP_RET_KILL_PROCESS);
        let mut program = vec![
            load(ARCHITECTURE_OFFSET),
            sock_filter { jt: 1, ..instruction(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE) },
            kill,
            load(NUMBER_OFFSET),
        ];

        // Each block serves the calls from its number up to the next block's.
        let mut blocks = BTreeMap::from([(0, vec![return_action(SeccompAction::Allow)])]);
        for (call, mut block) in self.0 {
            if block.len() > 1 {
                block.push(return_action(SeccompAction::Allow));
            }
            blocks.insert(call as u32, block);
            blocks.insert(call as u32 + 1, vec![return_action(SeccompAction::Allow)]);
        }
        blocks.insert(X32_SYSCALL_BIT, vec![return_action(SeccompAction::Fail(libc::ENOSYS))]);

        let mut blocks = Vec::from_iter(blocks);
        blocks.dedup_by(|(_, block), (_, previous)| is_same_unconditional_action(block, previous));
        program.extend(binary_search(&blocks));
        Filter(program)
    }
}

fn is_same_unconditional_action(one: &[sock_filter], other: &[sock_filter]) -> bool {
    matches!((one, other), ([one], [other]) if one.k == other.k)
}

/// Emits a binary search for a call's block. The kernel runs a filter for every call number when it
/// is installed, so a linear list would slow the start of each command.
fn binary_search(blocks: &[(u32, Vec<sock_filter>)]) -> Vec<sock_filter> {
    if let [(_, block)] = blocks {
        return block.clone();
    }
    let (lower, upper) = blocks.split_at(blocks.len() / 2);
    let lower = binary_search(lower);
    let is_upper = instruction(BPF_JMP | BPF_JGE | BPF_K, upper[0].0);
    let choice = match lower.len().try_into() {
        Ok(jt) => vec![sock_filter { jt, ..is_upper }],
        // A conditional jump reaches only 255 instructions.
        Err(_) => vec![
            sock_filter { jf: 1, ..is_upper },
            instruction(BPF_JMP | libc::BPF_JA, lower.len() as u32),
        ],
    };
    [choice, lower, binary_search(upper)].concat()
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

fn return_action(action: SeccompAction) -> sock_filter {
    let result = match action {
        SeccompAction::Allow => libc::SECCOMP_RET_ALLOW,
        SeccompAction::Notify => libc::SECCOMP_RET_USER_NOTIF,
        SeccompAction::Fail(number) => libc::SECCOMP_RET_ERRNO | number as u32,
    };
    instruction(BPF_RET | BPF_K, result)
}

/// A compiled filter. Installing it binds the calling thread and all that it starts, and does not
/// allocate.
pub(crate) struct Filter(Vec<sock_filter>);

impl Filter {
    pub(crate) fn install(&self) -> io::Result<()> {
        self.install_with(0).map(drop)
    }

    /// Installs the filter and returns its listener. A call that the broker has received is not
    /// restarted after a signal.
    pub(crate) fn install_with_listener(&self) -> io::Result<OwnedFd> {
        let flags =
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        // SAFETY: with these flags the call returns a new descriptor, which nothing else owns.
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
