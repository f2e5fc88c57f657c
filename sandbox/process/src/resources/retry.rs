//! Retries work when the system is out of descriptors or threads.

use std::error::Error;
use std::io;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// A shortage that lasts this long is worth a warning.
const LONG_WAIT: Duration = Duration::from_secs(3);
/// A shortage that lasts this long is reported as a failure.
const MAX_TOTAL_WAIT: Duration = Duration::from_mins(30);

/// Whether `error`, or its cause, means too few descriptors, threads or processes.
pub fn is_shortage(error: &(dyn Error + 'static)) -> bool {
    let Some(error) = error.downcast_ref::<io::Error>() else {
        return error.source().is_some_and(is_shortage);
    };
    match error.get_ref() {
        Some(inner) => is_shortage(inner),
        None => matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::EAGAIN)),
    }
}

/// The pauses between attempts. The system does not say when a shortage is over.
#[derive(Default)]
pub struct Backoff {
    waited: Duration,
}

impl Backoff {
    /// Whether the wait has been long enough that the user should be told why.
    pub fn is_long(&self) -> bool {
        self.waited >= LONG_WAIT
    }

    /// How long to wait before another attempt, or `None` if `error` is final.
    pub fn pause_after(&mut self, error: &(dyn Error + 'static)) -> Option<Duration> {
        if !is_shortage(error) || self.waited >= MAX_TOTAL_WAIT {
            return None;
        }
        let pause = self.waited.clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.waited += pause;
        Some(pause)
    }
}

/// Repeats `attempt` while it fails from a shortage. A failed attempt must have had no effect.
pub async fn retry<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let mut backoff = Backoff::default();
    loop {
        let pause = match attempt() {
            Ok(done) => return Ok(done),
            Err(error) => backoff.pause_after(&error).ok_or(error)?,
        };
        tokio::time::sleep(pause).await;
    }
}

/// Like [`retry`], for a blocking thread, where only `cancel` can end the wait.
pub fn retry_blocking<T, E: Error + 'static>(
    cancel: &CancellationToken,
    mut attempt: impl FnMut() -> Result<T, E>,
) -> Result<T, E> {
    let mut backoff = Backoff::default();
    loop {
        let error = match attempt() {
            Ok(done) => return Ok(done),
            Err(error) => error,
        };
        let Some(pause) = backoff.pause_after(&error) else { return Err(error) };
        std::thread::sleep(pause);
        if cancel.is_cancelled() {
            return Err(error);
        }
    }
}
