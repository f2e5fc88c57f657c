//! Signals and kills a command together with everything that it started.
//!
//! A process group is not enough: `timeout` and shells with job control create their own groups.
//! They stay in the command's session, whose members `/proc` lists. Without `/proc`, only the first
//! group is reached. A process that calls `setsid` ends with its sandbox, if it has one.

use std::collections::HashSet;
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};

use crate::memory_limit::MemoryLimit;
use crate::procfs::{all_processes, session_of};
use crate::sandbox::Sandbox;
use crate::spawn::Reaper;

/// The processes of one session, killed when this is dropped.
pub struct ProcessTree {
    /// The id of the session and of its first group.
    id: Option<Pid>,
    reaper: Arc<Reaper>,
    /// The sandbox that the processes run in, which must outlive them.
    pub sandbox: Option<Arc<Sandbox>>,
    /// The monitor of the processes' memory.
    pub memory_limit: Option<MemoryLimit>,
}

impl ProcessTree {
    /// Takes ownership of the session that `leader` leads.
    pub fn new(leader: Option<Pid>, reaper: Arc<Reaper>) -> Self {
        Self { id: leader, reaper, sandbox: None, memory_limit: None }
    }

    /// The id of the processes' session.
    pub fn session(&self) -> Option<Pid> {
        self.id
    }

    /// Sends `signal` to every process in the session.
    pub fn signal(&self, signal: Signal) {
        signal_sessions(&self.id.into_iter().collect(), signal);
    }

    /// Leaves the processes running, for the reaper to kill when the runtime ends.
    pub fn disown(mut self) {
        self.id = None;
    }

    /// Whether any process is left in the first group. This is cheaper than checking the session.
    pub fn is_group_alive(&self) -> bool {
        self.id.is_some_and(|id| test_kill_process_group(id).is_ok())
    }

    /// Removes the trees whose processes have all exited, since their ids may be reused.
    pub fn remove_exited(trees: &mut Vec<Self>) {
        let living: HashSet<_> = all_processes().filter_map(session_of).collect();
        let is_dead = |tree: &mut Self| {
            !tree.is_group_alive() && tree.id.is_none_or(|id| !living.contains(&id))
        };
        for mut tree in trees.extract_if(.., is_dead) {
            tree.release();
        }
    }

    /// Equals dropping each tree, but scans the machine's processes only once.
    pub fn kill_all(trees: Vec<Self>) {
        signal_sessions(&trees.iter().filter_map(|tree| tree.id).collect(), Signal::KILL);
        for mut tree in trees {
            tree.release();
        }
    }

    fn release(&mut self) {
        if let Some(id) = self.id.take() {
            self.reaper.release(id);
        }
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        self.release();
    }
}

fn signal_sessions(sessions: &HashSet<Pid>, signal: Signal) {
    if sessions.is_empty() {
        return;
    }
    for &id in sessions {
        let _ = kill_process_group(id, signal);
    }
    for process in all_processes() {
        if session_of(process).is_some_and(|session| sessions.contains(&session)) {
            let _ = kill_process(process, signal);
        }
    }
}
