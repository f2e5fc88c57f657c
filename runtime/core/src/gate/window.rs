//! The limit on requests in flight. It adapts to rate limits as TCP's window adapts to packet loss.

use super::RateFeedback;

/// The fewest answers that show a size to be safe.
const MIN_ANSWERS_TO_GROW: usize = 8;

pub(super) struct ConcurrencyWindow {
    in_flight: usize,
    size: usize,
    ceiling: usize,
    /// Below this size, each answer grows the window by one. From this size on, it takes a whole
    /// window of answers to grow by `step`, which then doubles.
    safe_size: usize,
    answers: usize,
    step: usize,
    /// Increases whenever `safe_size` is cut, so that one burst of rejections cuts it only once.
    round: u64,
}

impl ConcurrencyWindow {
    pub(super) fn new(ceiling: usize) -> Self {
        Self {
            in_flight: 0,
            size: ceiling,
            ceiling,
            safe_size: ceiling,
            answers: 0,
            step: 1,
            round: 0,
        }
    }

    pub(super) fn has_room(&self) -> bool {
        self.in_flight < self.size
    }

    /// Takes a slot, and returns the round to pass to [`release`](Self::release).
    pub(super) fn acquire(&mut self) -> u64 {
        self.in_flight += 1;
        self.round
    }

    /// Frees a slot. A throttled request shrinks the window only if there are other requests, since
    /// a lone request shows nothing about concurrency.
    pub(super) fn release(&mut self, round: u64, feedback: RateFeedback, has_other_requests: bool) {
        if feedback.throttled && has_other_requests {
            self.shrink(round);
        } else if feedback.answered && round == self.round {
            self.grow();
        }
        self.in_flight -= 1;
    }

    fn shrink(&mut self, round: u64) {
        if round == self.round {
            self.safe_size = (self.in_flight * 3 / 4).max(1);
            self.round += 1;
            self.answers = 0;
            self.step = 1;
        }
        // After a burst's rejections, the requests still in flight are what the server accepted.
        self.size = self.size.min(self.safe_size).min(self.in_flight - 1).max(1);
    }

    fn grow(&mut self) {
        if self.size < self.safe_size {
            self.size += 1;
            return;
        }

        self.answers += 1;
        if self.answers >= self.size.max(MIN_ANSWERS_TO_GROW) {
            self.size = (self.size + self.step).min(self.ceiling);
            self.answers = 0;
            self.step = (self.step * 2).min(self.size);
        }
    }
}
