//! For policies that answer many sessions at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use crate::eventually;

/// Counts how many requests are in hand at once.
#[derive(Clone, Default)]
pub struct Crowd(Arc<[AtomicUsize; 2]>);

impl Crowd {
    /// Stays for a while, and gives how many were there on arrival, itself included.
    pub fn linger(&self, milliseconds: u64) -> usize {
        self.gather(0, milliseconds)
    }

    /// The same, and at least until there have been `count` at once, however slow the machine is. The
    /// first of all does not wait, since the gate holds the rest back until it is answered.
    pub fn gather(&self, count: usize, milliseconds: u64) -> usize {
        let [now, peak] = &*self.0;
        let present = now.fetch_add(1, Ordering::SeqCst) + 1;
        if peak.fetch_max(present, Ordering::SeqCst) > 0 {
            eventually("a crowd", || (self.peak() >= count).then_some(()));
        }
        std::thread::sleep(Duration::from_millis(milliseconds));
        now.fetch_sub(1, Ordering::SeqCst);
        present
    }

    pub fn peak(&self) -> usize {
        self.0[1].load(Ordering::SeqCst)
    }
}

/// Something that one thread lets happen, and others wait for.
#[derive(Clone, Default)]
pub struct Latch(Arc<AtomicBool>);

impl Latch {
    /// Gives whether it was shut.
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
