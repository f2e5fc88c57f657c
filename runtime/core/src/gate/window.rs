//! How many requests may be under way, learned from rate limits as TCP learns from losses.

use super::Lesson;

/// The fewest answers that show a size to be safe.
const LEAST_PROOF: usize = 8;

pub(super) struct Window {
    under_way: usize,
    size: usize,
    ceiling: usize,
    /// Up to here each answer widens it. Beyond, a whole window of them does, by a step that doubles.
    safe: usize,
    answers: usize,
    step: usize,
    /// Grows each time that `safe` is cut, so that one burst of refusals cuts it once.
    round: u64,
}

impl Window {
    pub(super) fn new(ceiling: usize) -> Self {
        Self { under_way: 0, size: ceiling, ceiling, safe: ceiling, answers: 0, step: 1, round: 0 }
    }

    pub(super) fn has_room(&self) -> bool {
        self.under_way < self.size
    }

    pub(super) fn enter(&mut self) -> u64 {
        self.under_way += 1;
        self.round
    }

    /// A request that had no company says nothing of how many may go together.
    pub(super) fn leave(&mut self, round: u64, lesson: Lesson, had_company: bool) {
        if lesson.throttled && had_company {
            if round == self.round {
                self.safe = (self.under_way * 3 / 4).max(1);
                (self.round, self.answers, self.step) = (round + 1, 0, 1);
            }
            // Once a burst's refusals are in, what is still under way is what the server took.
            self.size = self.size.min(self.safe).min(self.under_way - 1).max(1);
        } else if lesson.answered && round == self.round {
            self.widen();
        }
        self.under_way -= 1;
    }

    fn widen(&mut self) {
        if self.size < self.safe {
            self.size += 1;
            return;
        }
        self.answers += 1;
        if self.answers >= self.size.max(LEAST_PROOF) {
            self.size = (self.size + self.step).min(self.ceiling);
            (self.answers, self.step) = (0, (self.step * 2).min(self.size));
        }
    }
}
