//! A cap on the memory of a command and all that it starts.
//!
//! A cgroup would need set-up, and a resource limit counts address space, of which the JVM, Go and
//! sanitizers reserve far more than they use. So the processes are measured, more often near the
//! cap.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::procfs::{ProcFile, all_processes, session_of};

/// Faster than a few cores can fill fresh memory.
const FASTEST_GROWTH_BYTES_PER_SECOND: f64 = 8e9;
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Kills a command's processes once they use more memory than a cap. Dropping it stops the
/// monitoring.
pub struct MemoryLimit {
    leader: mpsc::Sender<Pid>,
    was_exceeded: Arc<AtomicBool>,
}

impl MemoryLimit {
    /// Whether this system exposes the memory use that the monitor reads.
    pub const IS_SUPPORTED: bool = cfg!(target_os = "linux");

    /// Starts the monitor's thread. Call this before starting the command, so that a failure leaves
    /// nothing running.
    pub fn new(max_bytes: u64) -> io::Result<Self> {
        let (leader, receiver) = mpsc::channel();
        let was_exceeded = Arc::new(AtomicBool::new(false));
        let flag = was_exceeded.clone();
        let thread = std::thread::Builder::new().name("memory-limit".into());
        thread.spawn(move || monitor(&receiver, max_bytes, &flag))?;
        Ok(Self { leader, was_exceeded })
    }

    /// Starts measuring the session that `leader` leads.
    pub fn watch(&self, leader: Pid) {
        let _ = self.leader.send(leader);
    }

    /// Whether the processes were killed.
    pub fn was_exceeded(&self) -> bool {
        self.was_exceeded.load(Ordering::SeqCst)
    }
}

fn monitor(receiver: &mpsc::Receiver<Pid>, max_bytes: u64, was_exceeded: &AtomicBool) {
    let Ok(leader) = receiver.recv() else { return };
    let mut sessions =
        CommandSessions { sessions: HashSet::from([leader]), outsiders: HashSet::new() };
    loop {
        let processes = sessions.list();
        let used = bytes_used(&processes, "status", ["RssAnon", "RssShmem", "VmSwap"]);
        // Forked processes share pages, which only the slower measurement counts once.
        if used > max_bytes
            && bytes_used(&processes, "smaps_rollup", ["Pss_Anon", "Pss_Shmem", "SwapPss"])
                > max_bytes
        {
            was_exceeded.store(true, Ordering::SeqCst);
            for &process in &processes {
                let _ = kill_process(process, Signal::KILL);
            }
        }

        let room = max_bytes.abs_diff(used) as f64;
        let pause = Duration::from_secs_f64(room / FASTEST_GROWTH_BYTES_PER_SECOND);
        let waited = receiver.recv_timeout(pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        if waited != Err(RecvTimeoutError::Timeout) {
            return;
        }
    }
}

/// The command's own session, and the sessions that its processes have started.
struct CommandSessions {
    sessions: HashSet<Pid>,
    /// The sessions that are known not to belong to the command.
    outsiders: HashSet<Pid>,
}

impl CommandSessions {
    fn list(&mut self) -> Vec<Pid> {
        let sessions: HashMap<Pid, Pid> =
            all_processes().filter_map(|process| Some((process, session_of(process)?))).collect();
        let living: HashSet<Pid> = sessions.values().copied().collect();
        self.outsiders.retain(|session| living.contains(session));

        for &session in &living {
            if self.sessions.contains(&session) || self.outsiders.contains(&session) {
                continue;
            }
            let parent =
                ProcFile::read(session, "status").ok().and_then(|status| status.process("PPid"));
            let parent_session = parent.and_then(session_of);
            if parent_session.is_some_and(|parent_session| self.sessions.contains(&parent_session))
            {
                self.sessions.insert(session);
            } else {
                self.outsiders.insert(session);
            }
        }

        let own = sessions.into_iter().filter(|(_, session)| self.sessions.contains(session));
        own.map(|(process, _)| process).collect()
    }
}

fn bytes_used(processes: &[Pid], file: &str, names: [&str; 3]) -> u64 {
    let files = processes.iter().filter_map(|&process| ProcFile::read(process, file).ok());
    let kibibytes = files.flat_map(|fields| names.map(|name| fields.number::<u64>(name)));
    kibibytes.flatten().sum::<u64>() * 1024
}
