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
    pub(crate) fn new(leader: Option<Pid>, reaper: Arc<Reaper>) -> Self {
        Self { id: leader, reaper }
    }

    pub(crate) fn signal(&self, signal: Signal) {
        signal_all(&self.id.into_iter().collect(), signal);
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
        let is_dead =
            |it: &mut Self| !it.has_group() && it.id.is_none_or(|id| !living.contains(&id));
        families.extract_if(.., is_dead).for_each(|mut family| family.release());
    }

    /// The same as dropping each, with one look through all processes.
    pub(crate) fn kill_all(families: Vec<Self>) {
        signal_all(&families.iter().filter_map(|it| it.id).collect(), Signal::KILL);
        families.into_iter().for_each(|mut family| family.release());
    }

    fn release(&mut self) {
        self.id.take().into_iter().for_each(|id| self.reaper.release(id));
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        self.release();
    }
}

fn signal_all(families: &HashSet<Pid>, signal: Signal) {
    if families.is_empty() {
        return;
    }
    families.iter().for_each(|&id| _ = kill_process_group(id, signal));
    for (process, _) in sessions().filter(|(_, session)| families.contains(session)) {
        let _ = kill_process(process, signal);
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
