//! Keeps a command's orphans within the broker's reach where there is no PID namespace.
//!
//! With Yama, as on Ubuntu, a process may read only the memory of its descendants. A server whose
//! shell has exited would no longer be a descendant. So this process adopts orphans, and must then
//! reap them.

use std::io;
use std::sync::Mutex;

use rustix::process::{Pid, WaitOptions, geteuid, getpid, set_child_subreaper, waitpid};
use signal_hook::consts::SIGCHLD;
use signal_hook::iterator::Signals;

use crate::lock;
use crate::procfs::session_of;

const ONLY_DESCENDANTS: u8 = 1;
const ONLY_ROOT: u8 = 2;

fn yama_scope() -> u8 {
    let setting = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    setting.ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0)
}

pub(super) fn may_read_descendants() -> bool {
    let scope = yama_scope();
    scope < ONLY_ROOT || (scope == ONLY_ROOT && geteuid().is_root())
}

pub(super) fn adopt_if_needed() -> io::Result<()> {
    static IS_ADOPTING: Mutex<bool> = Mutex::new(false);
    let mut is_adopting = lock(&IS_ADOPTING);
    if *is_adopting || yama_scope() != ONLY_DESCENDANTS {
        return Ok(());
    }

    let mut signals = Signals::new([SIGCHLD])?;
    let thread = std::thread::Builder::new().name("orphan-reaper".into());
    thread.spawn(move || signals.forever().for_each(|_| reap_adopted()))?;
    set_child_subreaper(Some(getpid()))?;
    *is_adopting = true;
    Ok(())
}

/// Reaps adopted children only. A child that this process started is in its session or leads a
/// session, and is left for the code that waits for it.
fn reap_adopted() {
    let own = getpid();
    // The kernel gives orphans to the main thread.
    let children =
        std::fs::read_to_string(format!("/proc/self/task/{}/children", own.as_raw_pid()))
            .unwrap_or_default();
    for child in children.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)) {
        let is_adopted = session_of(child)
            .is_some_and(|session| session != child && Some(session) != session_of(own));
        if is_adopted {
            let _ = waitpid(Some(child), WaitOptions::NOHANG);
        }
    }
}
