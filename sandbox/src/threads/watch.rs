//! The thread that holds programs to their time, since a native loop looks at no clock.

use std::collections::BTreeMap;
use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::Run;

/// Its thread ends when the last copy is dropped.
#[derive(Clone)]
pub(super) struct Watch(mpsc::Sender<Weak<Run>>);

impl Watch {
    pub(super) fn start() -> io::Result<Self> {
        let (sender, runs) = mpsc::channel();
        std::thread::Builder::new().name("script watch".into()).spawn(move || watch(&runs))?;
        Ok(Self(sender))
    }

    /// Has `run` inspected now, and then as often as it asks.
    pub(super) fn look_at(&self, run: &Arc<Run>) {
        let _ = self.0.send(Arc::downgrade(run));
    }
}

fn watch(runs: &mpsc::Receiver<Weak<Run>>) {
    // The turn keeps apart two looks that are due at one instant.
    let mut looks = BTreeMap::<(Instant, u64), Weak<Run>>::new();
    for turn in 0.. {
        let wait =
            looks.keys().next().map(|(due, _)| due.saturating_duration_since(Instant::now()));
        let run = match runs.recv_timeout(wait.unwrap_or(Duration::MAX)) {
            Ok(run) => run,
            Err(RecvTimeoutError::Timeout) => looks.pop_first().map(|it| it.1).unwrap_or_default(),
            Err(RecvTimeoutError::Disconnected) => return,
        };
        if let Some(wait) = run.upgrade().and_then(|run| run.inspect()) {
            looks.insert((Instant::now() + wait, turn), run);
        }
    }
}
