//! A cap on the memory of a command and all that it starts.
//!
//! A cgroup would take set-up, and a resource limit counts address space, of which the JVM, Go and
//! sanitizers reserve far more than they use. So the processes are measured, more often near the cap.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::process_tree::{ProcFields, all_processes, session_of};

/// Faster than a few cores can fill fresh memory.
const FASTEST_GROWTH_BYTES_PER_SECOND: f64 = 8e9;
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Kills a command's processes once they use more than a cap. Dropping it ends the watch.
pub struct MemoryLimit {
    leader: mpsc::Sender<Pid>,
    was_exceeded: Arc<AtomicBool>,
}

impl MemoryLimit {
    /// Whether this system shows what the watch must read.
    pub const IS_SUPPORTED: bool = cfg!(target_os = "linux");

    /// This comes before the command's start, so that a failure leaves nothing running.
    pub fn new(most_bytes: u64) -> io::Result<Self> {
        let (leader, receiver) = mpsc::channel();
        let was_exceeded = Arc::new(AtomicBool::new(false));
        let flag = was_exceeded.clone();
        let thread = std::thread::Builder::new().name("memory-limit".into());
        thread.spawn(move || watch(&receiver, most_bytes, &flag))?;
        Ok(Self { leader, was_exceeded })
    }

    /// Begins to measure the session that `leader` began.
    pub fn watch(&self, leader: Pid) {
        let _ = self.leader.send(leader);
    }

    /// Whether the processes were killed.
    pub fn was_exceeded(&self) -> bool {
        self.was_exceeded.load(Ordering::SeqCst)
    }
}

fn watch(receiver: &mpsc::Receiver<Pid>, most_bytes: u64, was_exceeded: &AtomicBool) {
    let Ok(leader) = receiver.recv() else { return };
    let mut members = Members { sessions: HashSet::from([leader]), outsiders: HashSet::new() };
    loop {
        let processes = members.list();
        let used = bytes_used(&processes, "status", ["RssAnon", "RssShmem", "VmSwap"]);
        // Processes that fork share pages, which only the slower measure counts once.
        if used > most_bytes
            && bytes_used(&processes, "smaps_rollup", ["Pss_Anon", "Pss_Shmem", "SwapPss"])
                > most_bytes
        {
            was_exceeded.store(true, Ordering::SeqCst);
            processes.iter().for_each(|&process| _ = kill_process(process, Signal::KILL));
        }
        let room = most_bytes.abs_diff(used) as f64;
        let pause = Duration::from_secs_f64(room / FASTEST_GROWTH_BYTES_PER_SECOND);
        let waited = receiver.recv_timeout(pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        if waited != Err(RecvTimeoutError::Timeout) {
            return;
        }
    }
}

/// The command's own session, and those that its processes have begun.
struct Members {
    sessions: HashSet<Pid>,
    /// The sessions that are known to be others'.
    outsiders: HashSet<Pid>,
}

impl Members {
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
                ProcFields::read(session, "status").ok().and_then(|status| status.process("PPid"));
            match parent
                .and_then(session_of)
                .is_some_and(|parents| self.sessions.contains(&parents))
            {
                true => self.sessions.insert(session),
                false => self.outsiders.insert(session),
            };
        }
        let own = sessions.into_iter().filter(|(_, session)| self.sessions.contains(session));
        own.map(|(process, _)| process).collect()
    }
}

fn bytes_used(processes: &[Pid], file: &str, names: [&str; 3]) -> u64 {
    let files = processes.iter().filter_map(|&process| ProcFields::read(process, file).ok());
    let kibibytes = files.flat_map(|fields| names.map(|name| fields.number::<u64>(name)));
    kibibytes.flatten().sum::<u64>() * 1024
}
