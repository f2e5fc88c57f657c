//! How far a host has got in stopping.

use std::sync::OnceLock;

use tokio_util::sync::CancellationToken;

use crate::protocol::{Fault, FaultKind};

#[derive(Default)]
pub(crate) struct Shutdown {
    /// Whether running work is left for the next daemon, rather than interrupted.
    is_pausing: OnceLock<bool>,
    begun: CancellationToken,
    finished: CancellationToken,
}

impl Shutdown {
    /// Only the first call decides whether the shutdown is a pause.
    pub(crate) fn begin(&self, is_pausing: bool) {
        self.is_pausing.get_or_init(|| is_pausing);
        self.begun.cancel();
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.begun.is_cancelled()
    }

    pub(crate) fn is_pausing(&self) -> bool {
        self.is_pausing.get() == Some(&true)
    }

    /// Refuses new work once the shutdown has begun.
    pub(crate) fn check_not_begun(&self) -> Result<(), Fault> {
        if self.has_begun() {
            return Err(FaultKind::Gone.with_message("the daemon is stopping"));
        }
        Ok(())
    }

    /// Returns `None` if the shutdown begins before `work` ends.
    pub(crate) async fn run_until_begun<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.begun.run_until_cancelled(work).await
    }

    pub(crate) fn finish(&self) {
        self.finished.cancel();
    }

    pub(crate) fn has_finished(&self) -> bool {
        self.finished.is_cancelled()
    }

    pub(crate) async fn finished(&self) {
        self.finished.cancelled().await;
    }
}

/// The answer to a client that was waiting for a run or a fleet when the daemon paused it.
pub(crate) fn paused_fault() -> Fault {
    FaultKind::Gone
        .with_message("the daemon has stopped; `troupe daemon start` goes on with this work")
}
