//! Synchronization for mock servers that answer many sessions at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use crate::eventually;

/// Counts the requests that are being handled at the same time. Clones share the count.
#[derive(Clone, Default)]
pub struct InFlightCounter {
    current: Arc<AtomicUsize>,
    peak: Arc<AtomicUsize>,
}

impl InFlightCounter {
    /// Holds the calling request for `milliseconds`. Returns how many requests were in progress
    /// when it arrived, including itself.
    pub fn hold(&self, milliseconds: u64) -> usize {
        self.hold_until_concurrent(0, milliseconds)
    }

    /// Like `hold`, but first waits until `count` requests have been in progress at once, however
    /// slow the machine is. The very first request does not wait, because Troupe's rate limiter
    /// holds back the others until that request is answered.
    pub fn hold_until_concurrent(&self, count: usize, milliseconds: u64) -> usize {
        let present = self.current.fetch_add(1, Ordering::SeqCst) + 1;
        if self.peak.fetch_max(present, Ordering::SeqCst) > 0 {
            eventually("a crowd", || (self.peak() >= count).then_some(()));
        }

        std::thread::sleep(Duration::from_millis(milliseconds));
        self.current.fetch_sub(1, Ordering::SeqCst);
        present
    }

    /// Returns the most requests that were ever in progress at once.
    pub fn peak(&self) -> usize {
        self.peak.load(Ordering::SeqCst)
    }
}

/// A flag that one thread sets and other threads wait for. Clones share the flag.
#[derive(Clone, Default)]
pub struct Latch(Arc<AtomicBool>);

impl Latch {
    /// Opens the latch. Returns true only for the call that opened it.
    pub fn open(&self) -> bool {
        !self.0.swap(true, Ordering::SeqCst)
    }

    pub fn is_open(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }

    #[track_caller]
    pub fn wait(&self) {
        eventually("a latch", || self.is_open().then_some(()));
    }
}
