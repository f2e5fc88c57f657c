//! One run of a fleet, on one machine or many: when its tasks may start, when it gives up, and what
//! its followers are told. Which task is next is the [`Schedule`]'s to say.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use troupe_core::{Outcome, StopReason, text};
use troupe_fleet::{FleetEvent, Schedule, TaskReport, TaskStatus};

use super::handle::{Board, Retry};
use super::{FleetResult, FleetUpdate, FleetUpdates};
use crate::limits::SharedBudget;

/// So many tasks in a row that fail with no answer and one message stop the fleet.
const FALSE_STARTS: usize = 20;
/// The same for tasks that the budget cannot pay for. One alone may only have a large prompt.
const UNAFFORDABLE_TASKS: usize = 20;

pub(super) struct Course {
    pub(super) schedule: Schedule,
    pub(super) shared_budget: Arc<SharedBudget>,
    /// Why no more tasks start, once that is so.
    pub(super) stopped: Option<Outcome>,
    /// The message that the latest tasks all failed with, having no answer, and how many did.
    false_starts: (String, usize),
    /// How many of the latest tasks the budget could not pay for.
    unaffordable: usize,
    /// The providers whose latest task to end was suspended. The empty name is the default model's.
    suspended_providers: HashMap<String, SuspensionStreak>,
    latest_suspension: Option<Outcome>,
    /// The tasks that an earlier run began. They come first, so they must not stop this run again.
    begun_earlier: HashSet<usize>,
    warned: HashSet<String>,
    board: watch::Sender<Board>,
}

#[derive(Clone, Copy, PartialEq)]
enum SuspensionStreak {
    /// That task's own request may be at fault, so one more at a time is tried.
    One,
    /// No more of the provider's tasks start.
    InARow,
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
        let shared_budget = SharedBudget::new("the fleet's", schedule.plan().budget, spent, None);
        let tasks = 0..schedule.plan().tasks.len();
        let begun_earlier =
            tasks.filter(|&task| schedule.attempts(task).session.is_some()).collect();
        Self {
            schedule,
            shared_budget,
            stopped: None,
            false_starts: Default::default(),
            unaffordable: 0,
            suspended_providers: HashMap::new(),
            latest_suspension: None,
            begun_earlier,
            warned: HashSet::new(),
            board: watch::Sender::new(board),
        }
    }

    /// They end when this is dropped.
    pub(super) fn updates(&self) -> FleetUpdates {
        FleetUpdates::new(self.board.subscribe())
    }

    pub(super) fn apply(&mut self, event: &FleetEvent) {
        if let FleetEvent::Ended { task, report } = event {
            self.stop_after_false_starts(report);
            self.stop_after_unfinished(*task, report);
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

    /// The tasks that are ready, but for those whose provider is not to be had.
    pub(super) fn ready(&self) -> impl Iterator<Item = usize> {
        let is_idle = self.schedule.progress().running == 0;
        self.schedule.ready().filter(move |&task| {
            match self.suspended_providers.get(self.provider_of(task)) {
                None => true,
                Some(SuspensionStreak::One) => is_idle,
                Some(SuspensionStreak::InARow) => false,
            }
        })
    }

    pub(super) fn next(&self) -> Option<usize> {
        self.ready().next()
    }

    /// To be asked only for a task that is ready, since a budget that is spent then stops the fleet.
    pub(super) fn may_start(&mut self) -> bool {
        if self.stopped.is_none() && self.shared_budget.is_spent() {
            self.stopped = self.refusal();
        }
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
        let stopped = failure.or(self.stopped.clone()).or(self.refusal());
        let stopped = stopped.or(self.latest_suspension.clone()).unwrap_or_else(interrupted);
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
        self.shared_budget.refusal().map(|(reason, message)| Outcome::Stopped { reason, message })
    }

    /// A wrong model name would fail every task in turn.
    fn stop_after_false_starts(&mut self, report: &TaskReport) {
        let (Some(Outcome::Failed { message }), TaskStatus::Failed) =
            (&report.outcome, report.status)
        else {
            return self.false_starts = Default::default();
        };
        let is_false_start = report.attempts <= 1 && report.answer.is_empty();
        let earlier = if self.false_starts.0 == *message { self.false_starts.1 } else { 0 };
        self.false_starts = (message.clone(), if is_false_start { earlier + 1 } else { 0 });
        if self.false_starts.1 >= FALSE_STARTS {
            let message = format!(
                "{FALSE_STARTS} tasks in a row failed alike, so no more were started: {message}"
            );
            self.stopped.get_or_insert(Outcome::Failed { message });
        }
    }

    /// A full disk, an outage or a spent budget would leave every task unfinished in turn.
    fn stop_after_unfinished(&mut self, task: usize, report: &TaskReport) {
        let provider = self.provider_of(task).to_owned();
        let is_new = !self.begun_earlier.contains(&task);
        match report.outcome.clone().filter(|_| report.status == TaskStatus::Unfinished) {
            Some(outcome @ Outcome::Failed { .. }) => {
                self.suspended_providers
                    .entry(provider)
                    .and_modify(|count| {
                        *count = if is_new { SuspensionStreak::InARow } else { *count }
                    })
                    .or_insert(SuspensionStreak::One);
                self.latest_suspension = Some(outcome);
            }
            Some(outcome @ Outcome::Stopped { reason, .. }) if reason.is_budget() => {
                self.unaffordable += usize::from(is_new);
                if self.unaffordable >= UNAFFORDABLE_TASKS {
                    self.stopped.get_or_insert(outcome);
                }
            }
            _ => {
                self.unaffordable = 0;
                if self.suspended_providers.get(&provider) == Some(&SuspensionStreak::One) {
                    self.suspended_providers.remove(&provider);
                }
            }
        }
    }

    fn provider_of(&self, task: usize) -> &str {
        let model = self.schedule.plan().tasks.get(task).and_then(|task| task.model.as_ref());
        model.map_or("", |model| model.provider())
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
