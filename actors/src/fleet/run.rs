//! One run of a fleet, on one machine or many: when tasks may start, when the run gives up, and
//! what subscribers are told. The [`Schedule`] decides the order of the tasks.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use troupe_core::{Outcome, StopReason, text};
use troupe_fleet::{FleetEvent, Schedule, TaskReport, TaskStatus};

use super::updates::FleetSnapshot;
use super::{FleetResult, FleetUpdate, FleetUpdates, Retry};
use crate::limits::SharedBudget;

/// The fleet stops when this many tasks in a row fail with no answer and the same message.
const MAX_IDENTICAL_FAILURES: usize = 20;
/// The fleet stops when the budget cannot pay for this many tasks in a row. A single such task may
/// only have a large prompt.
const MAX_UNAFFORDABLE_TASKS: usize = 20;

/// The state of a fleet from one start or resume to its result. It does no I/O.
pub(super) struct FleetRun {
    schedule: Schedule,
    shared_budget: Arc<SharedBudget>,
    /// Why no more tasks start, once the run is stopping.
    stop_outcome: Option<Outcome>,
    failure_streak: FailureStreak,
    /// How many tasks in a row the budget could not pay for.
    unaffordable_tasks: usize,
    /// The providers whose latest task to end was suspended. The empty name is the default model's.
    suspended_providers: HashMap<String, SuspensionStreak>,
    latest_suspension: Option<Outcome>,
    /// The tasks that an earlier run started. They run first, so they must not stop this run too.
    resumed_tasks: HashSet<usize>,
    sent_warnings: HashSet<String>,
    snapshot: watch::Sender<FleetSnapshot>,
}

/// The latest tasks in a row that failed on their first attempt, with no answer and one message.
#[derive(Default)]
struct FailureStreak {
    message: String,
    count: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum SuspensionStreak {
    /// The task's own request may be at fault, so the provider's tasks are tried one at a time.
    One,
    /// No more of the provider's tasks start.
    Several,
}

pub(super) fn cancelled_outcome() -> Outcome {
    Outcome::Stopped { reason: StopReason::Interrupted, message: "the fleet was cancelled".into() }
}

impl FleetRun {
    pub(super) fn new(schedule: Schedule) -> Self {
        let progress = schedule.progress();
        let ended = schedule.reports().filter(|report| report.status != TaskStatus::Waiting);
        let history = ended.map(FleetUpdate::Earlier).collect();
        let snapshot = FleetSnapshot { history, progress, ..FleetSnapshot::default() };

        let mut spent = progress.tally;
        spent.cost_usd = Some(schedule.reports().filter_map(|report| report.tally.cost_usd).sum());
        let shared_budget = SharedBudget::new("the fleet's", schedule.plan().budget, spent, None);

        let tasks = 0..schedule.plan().tasks.len();
        let resumed_tasks =
            tasks.filter(|&task| schedule.attempts(task).session.is_some()).collect();
        Self {
            schedule,
            shared_budget,
            stop_outcome: None,
            failure_streak: FailureStreak::default(),
            unaffordable_tasks: 0,
            suspended_providers: HashMap::new(),
            latest_suspension: None,
            resumed_tasks,
            sent_warnings: HashSet::new(),
            snapshot: watch::Sender::new(snapshot),
        }
    }

    pub(super) fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    #[cfg(feature = "nats")]
    pub(super) fn into_schedule(self) -> Schedule {
        self.schedule
    }

    pub(super) fn shared_budget(&self) -> &Arc<SharedBudget> {
        &self.shared_budget
    }

    /// Why no more tasks start, if the run is stopping.
    #[cfg(feature = "nats")]
    pub(super) fn stop_outcome(&self) -> Option<&Outcome> {
        self.stop_outcome.as_ref()
    }

    /// Lets no more tasks start.
    pub(super) fn stop(&mut self, outcome: Outcome) {
        self.stop_outcome = Some(outcome);
    }

    /// Returns the run's updates, which end when the run is dropped.
    pub(super) fn subscribe(&self) -> FleetUpdates {
        FleetUpdates::new(self.snapshot.subscribe())
    }

    /// Applies an event that has been recorded, and publishes what the event changes.
    pub(super) fn apply(&mut self, event: &FleetEvent) {
        if let FleetEvent::Ended { task, report } = event {
            self.track_failures(report);
            self.track_unfinished(*task, report);
        }
        let ended = self.schedule.apply(event);
        self.publish(ended);
    }

    /// Publishes a warning, unless the run has published the same text before.
    pub(super) fn warn(&mut self, message: String) {
        if self.sent_warnings.insert(message.clone()) {
            self.snapshot
                .send_modify(|snapshot| snapshot.history.push(FleetUpdate::Warning(message)));
        }
    }

    pub(super) fn publish_retry(&self, task: usize, cause: String) {
        let task = self.schedule.plan().tasks[task].id.clone();
        self.snapshot.send_modify(|snapshot| {
            let count = snapshot.latest_retry.as_ref().map_or(0, |retry| retry.count) + 1;
            snapshot.latest_retry = Some(Retry { count, task, cause });
        });
    }

    /// The tasks that are ready, except those whose provider is unavailable.
    #[cfg(feature = "nats")]
    pub(super) fn ready_tasks(&self) -> impl Iterator<Item = usize> {
        let is_idle = self.schedule.progress().running == 0;
        self.schedule.ready().filter(move |&task| self.is_provider_available(task, is_idle))
    }

    /// Chooses up to `limit` ready tasks. The tasks in `starting` were chosen before, and count as
    /// running although the schedule still lists them as ready.
    pub(super) fn choose_tasks_to_start(
        &mut self,
        limit: usize,
        starting: &HashSet<usize>,
    ) -> Vec<usize> {
        if limit == 0 || self.stop_outcome.is_some() {
            return Vec::new();
        }

        let mut is_idle = self.schedule.progress().running == 0 && starting.is_empty();
        let mut chosen = Vec::new();
        for task in self.schedule.ready() {
            if starting.contains(&task) || !self.is_provider_available(task, is_idle) {
                continue;
            }
            chosen.push(task);
            is_idle = false;
            if chosen.len() == limit {
                break;
            }
        }

        if !chosen.is_empty() && !self.may_start_task() {
            chosen.clear();
        }
        chosen
    }

    /// Call this only when a task is ready, since it stops the run if the budget is spent.
    pub(super) fn may_start_task(&mut self) -> bool {
        if self.stop_outcome.is_none() && self.shared_budget.is_spent() {
            self.stop_outcome = self.budget_outcome();
        }
        self.stop_outcome.is_none()
    }

    pub(super) fn out_of_time_outcome(&self) -> Outcome {
        let limit = self.schedule.plan().budget.time.unwrap_or_default();
        let limit = humantime::format_duration(limit);
        let message = format!("the fleet's budget is spent (all of {limit})");
        Outcome::Stopped { reason: StopReason::MaxTime, message }
    }

    /// Ends the run: marks the remaining tasks as unfinished, and publishes the result.
    pub(super) fn conclude(&mut self, failure: Option<Outcome>, duration: Duration) -> Outcome {
        let stop_outcome = failure
            .or_else(|| self.stop_outcome.clone())
            .or_else(|| self.budget_outcome())
            .or_else(|| self.latest_suspension.clone())
            .unwrap_or_else(|| Outcome::Stopped {
                reason: StopReason::Interrupted,
                message: "a task was interrupted".into(),
            });
        let unfinished = self.schedule.mark_unfinished(Some(&stop_outcome));
        self.publish(unfinished);

        let progress = self.schedule.progress();
        let outcome = if progress.unfinished > 0 {
            stop_outcome
        } else if progress.failed > 0 {
            Outcome::Failed { message: format!("{} failed", text::count(progress.failed, "task")) }
        } else {
            Outcome::Done
        };
        let tasks = self.schedule.reports().collect();
        let result = FleetResult { outcome: outcome.clone(), tasks, progress, duration };
        self.snapshot.send_modify(|snapshot| snapshot.result = Some(result));
        outcome
    }

    /// The outcome to stop with, if the budget has refused a request or is spent.
    fn budget_outcome(&self) -> Option<Outcome> {
        let (reason, message) = self.shared_budget.refusal()?;
        Some(Outcome::Stopped { reason, message })
    }

    /// Stops the run when many tasks fail alike. A wrong model name would fail every task in turn.
    fn track_failures(&mut self, report: &TaskReport) {
        let failed_at_once =
            report.status == TaskStatus::Failed && report.attempts <= 1 && report.answer.is_empty();
        let message = match &report.outcome {
            Some(Outcome::Failed { message }) if failed_at_once => message,
            _ => {
                self.failure_streak = FailureStreak::default();
                return;
            }
        };

        if self.failure_streak.message != *message {
            self.failure_streak = FailureStreak { message: message.clone(), count: 0 };
        }
        self.failure_streak.count += 1;
        if self.failure_streak.count >= MAX_IDENTICAL_FAILURES {
            let message = format!(
                "{MAX_IDENTICAL_FAILURES} tasks in a row failed alike, so no more were started: {message}"
            );
            self.stop_outcome.get_or_insert(Outcome::Failed { message });
        }
    }

    /// Holds tasks back when others end unfinished. A full disk, an outage or a spent budget would
    /// leave every task unfinished in turn.
    fn track_unfinished(&mut self, task: usize, report: &TaskReport) {
        let provider = self.provider_name(task).to_owned();
        let is_resumed = self.resumed_tasks.contains(&task);
        match (report.status, &report.outcome) {
            (TaskStatus::Unfinished, Some(outcome @ Outcome::Failed { .. })) => {
                let streak = match self.suspended_providers.get(&provider) {
                    None => SuspensionStreak::One,
                    Some(&streak) if is_resumed => streak,
                    Some(_) => SuspensionStreak::Several,
                };
                self.suspended_providers.insert(provider, streak);
                self.latest_suspension = Some(outcome.clone());
            }
            (TaskStatus::Unfinished, Some(outcome @ Outcome::Stopped { reason, .. }))
                if reason.is_budget() =>
            {
                if !is_resumed {
                    self.unaffordable_tasks += 1;
                }
                if self.unaffordable_tasks >= MAX_UNAFFORDABLE_TASKS {
                    self.stop_outcome.get_or_insert_with(|| outcome.clone());
                }
            }
            _ => {
                self.unaffordable_tasks = 0;
                if self.suspended_providers.get(&provider) == Some(&SuspensionStreak::One) {
                    self.suspended_providers.remove(&provider);
                }
            }
        }
    }

    fn is_provider_available(&self, task: usize, is_fleet_idle: bool) -> bool {
        match self.suspended_providers.get(self.provider_name(task)) {
            None => true,
            Some(SuspensionStreak::One) => is_fleet_idle,
            Some(SuspensionStreak::Several) => false,
        }
    }

    fn provider_name(&self, task: usize) -> &str {
        let model = self.schedule.plan().tasks.get(task).and_then(|task| task.model.as_ref());
        model.map_or("", |model| model.provider())
    }

    /// Publishes the progress, and the reports of `ended_tasks`.
    fn publish(&self, ended_tasks: Vec<usize>) {
        self.snapshot.send_modify(|snapshot| {
            for task in ended_tasks {
                snapshot.history.push(FleetUpdate::Ended(self.schedule.report(task)));
            }
            snapshot.progress = self.schedule.progress();
        });
    }
}
