//! A command and all that it started.
//!
//! A process group is not enough: `timeout` and shells with job control make groups of their own.
//! They stay in the command's session, whose members `/proc` lists. Where there is no `/proc`, the
//! first group is all that is reached. A process that calls `setsid` has chosen to leave.

use std::collections::HashSet;
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};

use crate::reaper::Reaper;

/// The processes of one session, killed when this is dropped.
pub(crate) struct Family {
    /// The id of the session and of its first group.
    id: Option<Pid>,
    reaper: Arc<Reaper>,
}

impl Family {
    pub(crate) fn new(leader: Option<u32>, reaper: Arc<Reaper>) -> Self {
        Self { id: leader.and_then(|id| Pid::from_raw(id as i32)), reaper }
    }

    pub(crate) fn signal(&self, signal: Signal) {
        let Some(id) = self.id else { return };
        let _ = kill_process_group(id, signal);
        for (process, _) in sessions().filter(|&(_, session)| session == id) {
            let _ = kill_process(process, signal);
        }
    }

    /// Leaves them running, for the reaper to end with the runtime.
    pub(crate) fn disown(mut self) {
        self.id = None;
    }

    /// Whether anything is left in the first group, which is quick to tell.
    pub(crate) fn has_group(&self) -> bool {
        self.id.is_some_and(|id| test_kill_process_group(id).is_ok())
    }

    /// Drops the families that have died out, since their ids may then be given to others.
    pub(crate) fn forget_the_dead(families: &mut Vec<Self>) {
        let living: HashSet<_> = sessions().map(|(_, session)| session).collect();
        families.retain_mut(|family| {
            let is_alive = family.has_group() || family.id.is_some_and(|id| living.contains(&id));
            family.id.take_if(|_| !is_alive).into_iter().for_each(|id| family.reaper.release(id));
            is_alive
        });
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        self.id.into_iter().for_each(|id| self.reaper.release(id));
    }
}

/// Every process, with its session.
fn sessions() -> impl Iterator<Item = (Pid, Pid)> {
    std::fs::read_dir("/proc").into_iter().flatten().filter_map(|entry| {
        let process = entry.ok()?.file_name().to_str()?.parse().ok()?;
        // A kernel thread's session is 0, which rustix's getsid cannot return.
        let session = nix::unistd::getsid(Some(nix::unistd::Pid::from_raw(process))).ok()?;
        Pid::from_raw(process).zip(Pid::from_raw(session.as_raw()))
    })
}
