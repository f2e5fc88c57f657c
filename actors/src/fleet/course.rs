//! One run of a fleet, on one machine or many: when its tasks may start, when it gives up, and what
//! its followers are told. Which task is next is the [`Schedule`]'s to say.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use troupe_core::{Outcome, StopReason, text};
use troupe_fleet::{FleetEvent, Schedule, TaskReport, TaskStatus};

use super::handle::{Board, Retry};
use super::{FleetResult, FleetUpdate, FleetUpdates};
use crate::admission::Purse;

/// So many tasks in a row that fail with no answer and one message stop the fleet.
const FALSE_STARTS: usize = 20;

pub(super) struct Course {
    pub(super) schedule: Schedule,
    pub(super) purse: Arc<Purse>,
    /// Why no more tasks start, once that is so.
    pub(super) stopped: Option<Outcome>,
    /// The message that the latest tasks all failed with, having no answer, and how many did.
    false_starts: (String, usize),
    warned: HashSet<String>,
    board: watch::Sender<Board>,
}

pub(super) fn cancelled() -> Outcome {
    Outcome::Stopped { reason: StopReason::Interrupted, message: "the fleet was cancelled".into() }
}

impl Course {
    pub(super) fn new(schedule: Schedule) -> Self {
        let progress = schedule.progress();
        let ended = schedule.reports().filter(|report| report.status != TaskStatus::Waiting);
        let board = Board {
            ended: ended.map(FleetUpdate::Earlier).collect(),
            progress,
            ..Board::default()
        };
        let mut spent = progress.tally;
        spent.cost_usd = Some(schedule.reports().filter_map(|it| it.tally.cost_usd).sum());
        let purse = Purse::new("the fleet's", schedule.plan().budget, spent, None);
        let (stopped, false_starts, warned) = Default::default();
        Self { schedule, purse, stopped, false_starts, warned, board: watch::Sender::new(board) }
    }

    /// They end when this is dropped.
    pub(super) fn updates(&self) -> FleetUpdates {
        FleetUpdates::new(self.board.subscribe())
    }

    pub(super) fn apply(&mut self, event: &FleetEvent) {
        if let FleetEvent::Ended { report, .. } = event {
            self.stop_if_hopeless(report);
        }
        let ended = self.schedule.apply(event);
        self.publish(ended);
    }

    pub(super) fn warn(&mut self, message: String) {
        if self.warned.insert(message.clone()) {
            self.board.send_modify(|board| board.ended.push(FleetUpdate::Warning(message)));
        }
    }

    pub(super) fn retrying(&self, task: usize, cause: String) {
        self.board.send_modify(|board| {
            let count = board.retry.as_ref().map_or(0, |latest| latest.count) + 1;
            board.retry =
                Some(Retry { count, task: self.schedule.plan().tasks[task].id.clone(), cause });
        })
    }

    /// To be asked only for a task that is ready, since a budget that is spent then stops the fleet.
    pub(super) fn may_start(&mut self) -> bool {
        self.stopped = self.stopped.take().or_else(|| self.refusal());
        self.stopped.is_none()
    }

    pub(super) fn out_of_time(&self) -> Outcome {
        let limit =
            humantime::format_duration(self.schedule.plan().budget.time.unwrap_or_default());
        let message = format!("the fleet's budget is spent (all of {limit})");
        Outcome::Stopped { reason: StopReason::MaxTime, message }
    }

    /// Ends it with nothing running, and gives its followers the result.
    pub(super) fn conclude(&mut self, failure: Option<Outcome>, duration: Duration) -> Outcome {
        let interrupted = || Outcome::Stopped {
            reason: StopReason::Interrupted,
            message: "a task was interrupted".into(),
        };
        let stopped =
            failure.or(self.stopped.clone()).or(self.refusal()).unwrap_or_else(interrupted);
        let cut = self.schedule.leave_unfinished(Some(&stopped));
        self.publish(cut);
        let progress = self.schedule.progress();
        let outcome = match progress.failed {
            _ if progress.unfinished > 0 => stopped,
            0 => Outcome::Done,
            failed => {
                Outcome::Failed { message: format!("{} failed", text::count(failed, "task")) }
            }
        };
        let tasks = self.schedule.reports().collect();
        let result = FleetResult { outcome: outcome.clone(), tasks, progress, duration };
        self.board.send_modify(|board| board.result = Some(result));
        outcome
    }

    fn refusal(&self) -> Option<Outcome> {
        self.purse.refusal().map(|(reason, message)| Outcome::Stopped { reason, message })
    }

    /// A full disk or a wrong key would fail every task in turn.
    fn stop_if_hopeless(&mut self, report: &TaskReport) {
        let Some(Outcome::Failed { message }) = &report.outcome else {
            return self.false_starts = Default::default();
        };
        let is_false_start = report.attempts <= 1 && report.answer.is_empty();
        let earlier = if self.false_starts.0 == *message { self.false_starts.1 } else { 0 };
        self.false_starts = (message.clone(), if is_false_start { earlier + 1 } else { 0 });
        let message = match report.status {
            TaskStatus::Unfinished => message.clone(),
            _ if self.false_starts.1 >= FALSE_STARTS => format!(
                "{FALSE_STARTS} tasks in a row failed alike, so no more were started: {message}"
            ),
            _ => return,
        };
        self.stopped.get_or_insert(Outcome::Failed { message });
    }

    fn publish(&self, ended: Vec<usize>) {
        self.board.send_modify(|board| {
            board.ended.extend(
                ended.into_iter().map(|task| FleetUpdate::Ended(self.schedule.report(task))),
            );
            board.progress = self.schedule.progress();
        });
    }
}
