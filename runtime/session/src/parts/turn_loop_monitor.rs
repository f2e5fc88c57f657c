//! Keeping a turn loop running. It holds nothing that the journal does not, so a failed one is simply
//! replaced, and the running calls never notice.

use crate::context::Context;
use crate::{Alarm, RequestEffect, TurnLoopEffect};

pub(crate) struct TurnLoopMonitor {
    /// The first record that the running turn loop answers for. It is `None` between a failure and
    /// the restart.
    running_since: Option<u64>,
}

impl TurnLoopMonitor {
    /// A session is opened with a turn loop that has seen the records up to `last_seq`.
    pub(crate) fn new(last_seq: u64) -> Self {
        Self { running_since: Some(last_seq) }
    }

    pub(crate) fn start_if_stopped(&mut self, context: &mut Context) {
        if self.running_since.is_some() {
            return;
        }
        let until = context.last_turn_seq();
        tracing::info!(until, "restarting the turn loop");
        self.running_since = Some(until);
        // The alarm may have been running while there was no turn loop to clear it.
        context.clear_alarm(Alarm::TurnLoopStuck(until));
        context.set_alarm(Alarm::TurnLoopStuck(until), context.limits().wedged);
        context.emit(TurnLoopEffect::Start { until });
    }

    /// Whether the running turn loop should have handled the record `seq`.
    pub(crate) fn is_responsible_for(&self, seq: u64) -> bool {
        self.running_since.is_some_and(|since| seq >= since)
    }

    /// Kills the turn loop, and gives whether one was running.
    pub(crate) fn kill(&mut self, cause: &str, context: &mut Context) -> bool {
        if self.running_since.take().is_none() {
            return false;
        }
        tracing::warn!(cause, "the turn loop failed");
        // Requests that wait to read the cache should not wait for one that has died.
        context.emit(RequestEffect::MarkPrefixCached);
        context.emit(TurnLoopEffect::Kill);
        true
    }
}

#[cfg(test)]
mod tests {
    use troupe_core::Event;

    use super::*;
    use crate::testing::Fixture;

    #[test]
    fn a_new_turn_loop_is_not_blamed_for_the_records_of_the_old_one() {
        let mut fixture = Fixture::new();
        let context = &mut fixture.context();
        let mut monitor = TurnLoopMonitor::new(0);
        let first = context.record(Event::Prompt { text: "one".into(), key: None });
        let second = context.record(Event::Prompt { text: "two".into(), key: None });

        assert!(monitor.kill("a bug", context));
        assert!(!monitor.kill("the same bug", context));
        assert!(!monitor.is_responsible_for(second));
        monitor.start_if_stopped(context);

        assert!(!monitor.is_responsible_for(first));
        assert!(monitor.is_responsible_for(second));
    }
}
