//! The runs and compactions that a tab is waiting for.
//!
//! A run's result and its records arrive separately. The result is held back until the
//! conversation shows the run's last record, so that whatever follows the run is printed after it.

use std::collections::VecDeque;

use troupe_daemon::protocol::Fault;

/// How a run ended. `R` is the type of its result.
pub(in crate::tui::app) struct RunEnd<R> {
    /// `Ok(None)` if another client's run left no result.
    pub(super) result: Result<Option<R>, Fault>,
    /// The prompt that started the run, if it was typed in this tab.
    pub(super) prompt: Option<String>,
}

pub(super) struct RunTracker<R> {
    /// How many runs are awaited, including those in `ended`.
    awaited: usize,
    /// The ends that are held back, each with the number of the run's last record, if it has one.
    ended: VecDeque<(RunEnd<R>, Option<u64>)>,
    /// The record at which the tab last joined a run of another client's.
    joined_at_seq: u64,
}

impl<R> Default for RunTracker<R> {
    fn default() -> Self {
        Self { awaited: 0, ended: VecDeque::new(), joined_at_seq: 0 }
    }
}

impl<R> RunTracker<R> {
    pub(super) fn is_busy(&self) -> bool {
        self.awaited > 0
    }

    pub(super) fn start(&mut self) {
        self.awaited += 1;
    }

    /// Starts to await a run that the records up to `seq` show, and returns true, unless a run is
    /// awaited already. Each attempt needs a newer record, so that a dead run causes no busy loop.
    pub(super) fn try_join(&mut self, seq: u64) -> bool {
        if self.is_busy() || seq <= self.joined_at_seq {
            return false;
        }
        self.joined_at_seq = seq;
        self.start();
        true
    }

    pub(super) fn record_end(&mut self, end: RunEnd<R>, last_seq: Option<u64>) {
        self.ended.push_back((end, last_seq));
    }

    /// Takes the oldest end, if the records up to `shown_seq` include all of its run. `shown_seq`
    /// is `None` when no more records will arrive.
    pub(super) fn take_ended(&mut self, shown_seq: Option<u64>) -> Option<RunEnd<R>> {
        let (end, _) = self.ended.pop_front_if(|(_, last_seq)| match (*last_seq, shown_seq) {
            (Some(last), Some(shown)) => last <= shown,
            _ => true,
        })?;
        self.awaited = self.awaited.saturating_sub(1);
        Some(end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ended_at(last_seq: Option<u64>) -> RunTracker<()> {
        let mut runs = RunTracker::default();
        runs.start();
        runs.record_end(RunEnd { result: Ok(None), prompt: None }, last_seq);
        runs
    }

    #[test]
    fn a_run_is_awaited_until_its_last_record_is_shown() {
        let mut runs = ended_at(Some(7));
        assert!(runs.take_ended(Some(6)).is_none() && runs.is_busy());
        assert!(runs.take_ended(Some(7)).is_some() && !runs.is_busy());
    }

    #[test]
    fn an_end_is_not_held_back_for_records_that_will_never_arrive() {
        assert!(ended_at(Some(7)).take_ended(None).is_some());
        assert!(ended_at(None).take_ended(Some(0)).is_some());
    }

    #[test]
    fn another_clients_run_is_joined_once_for_each_record() {
        let mut runs = RunTracker::<()>::default();
        assert!(runs.try_join(3));
        assert!(!runs.try_join(4));
        runs.record_end(RunEnd { result: Ok(None), prompt: None }, None);
        runs.take_ended(Some(3));
        assert!(!runs.try_join(3));
        assert!(runs.try_join(4));
    }
}
