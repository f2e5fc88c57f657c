//! The thread that enforces processor time limits, since a loop in native code never checks a
//! clock.

use std::collections::BTreeMap;
use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::RunControl;

/// A handle to the watchdog thread, which exits when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct CpuWatchdog(mpsc::Sender<Weak<RunControl>>);

impl CpuWatchdog {
    pub(crate) fn start() -> io::Result<Self> {
        let (sender, runs) = mpsc::channel();
        std::thread::Builder::new().name("script watch".into()).spawn(move || run_checks(&runs))?;
        Ok(Self(sender))
    }

    /// Checks `run` now, and then as often as each check asks.
    pub(super) fn schedule_check(&self, run: &Arc<RunControl>) {
        let _ = self.0.send(Arc::downgrade(run));
    }
}

fn run_checks(runs: &mpsc::Receiver<Weak<RunControl>>) {
    // The sequence number keeps apart two checks that are due at the same instant.
    let mut checks = BTreeMap::<(Instant, u64), Weak<RunControl>>::new();
    for sequence in 0.. {
        let timeout = match checks.first_key_value() {
            Some(((due, _), _)) => due.saturating_duration_since(Instant::now()),
            None => Duration::MAX,
        };
        let run = match runs.recv_timeout(timeout) {
            Ok(run) => run,
            Err(RecvTimeoutError::Timeout) => {
                checks.pop_first().map(|(_, run)| run).unwrap_or_default()
            }
            Err(RecvTimeoutError::Disconnected) => return,
        };
        if let Some(delay) = run.upgrade().and_then(|run| run.check_cpu_time()) {
            checks.insert((Instant::now() + delay, sequence), run);
        }
    }
}
