//! All of a session's deadlines, on one timer.

use std::collections::HashMap;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use troupe_process::deadline::Deadline;
use troupe_session::{Alarm, TimerEffect};

use crate::SessionMsg;
use crate::base::actor::{send_to, spawn_owned_task};
use crate::session::internal_message::report;

pub(crate) struct Watchdog;

#[derive(Debug)]
pub(crate) enum WatchdogMsg {
    Change(TimerEffect),
    /// Start the alarm's wait afresh, if it is set.
    Postpone(Alarm),
    /// The Watchdog's own timer has run out.
    Check,
}

pub(crate) struct WatchdogState {
    supervisor: ActorRef<SessionMsg>,
    alarms: HashMap<Alarm, Deadline>,
    /// The timer, and when it runs out.
    timer: Option<(Instant, AbortOnDropHandle<()>)>,
}

impl Actor for Watchdog {
    type Msg = WatchdogMsg;
    type State = WatchdogState;
    type Arguments = ActorRef<SessionMsg>;

    async fn pre_start(
        &self,
        _: ActorRef<WatchdogMsg>,
        supervisor: ActorRef<SessionMsg>,
    ) -> Result<WatchdogState, ActorProcessingErr> {
        Ok(WatchdogState { supervisor, alarms: HashMap::new(), timer: None })
    }

    async fn handle(
        &self,
        myself: ActorRef<WatchdogMsg>,
        message: WatchdogMsg,
        state: &mut WatchdogState,
    ) -> Result<(), ActorProcessingErr> {
        let now = Instant::now();
        match message {
            WatchdogMsg::Change(TimerEffect::Set(alarm, wait)) => state.set(alarm, wait, now),
            WatchdogMsg::Change(TimerEffect::Clear(alarm)) => _ = state.alarms.remove(&alarm),
            WatchdogMsg::Change(TimerEffect::ClearAll) => {
                state.alarms = HashMap::new();
                state.timer = None;
            }
            WatchdogMsg::Postpone(alarm) => {
                if let Some(deadline) = state.alarms.get_mut(&alarm) {
                    deadline.restart(now);
                }
            }
            WatchdogMsg::Check => state.ring_due_alarms(now),
        }
        state.update_timer(myself);
        Ok(())
    }
}

impl WatchdogState {
    fn set(&mut self, alarm: Alarm, wait: Duration, now: Instant) {
        if self.alarms.get(&alarm).is_some_and(|deadline| deadline.remaining(now) <= wait) {
            return;
        }
        let deadline = if alarm.counts_suspended_time() {
            Deadline::after_wall_clock(wait, now)
        } else {
            Deadline::after(wait, now)
        };
        self.alarms.insert(alarm, deadline);
    }

    fn ring_due_alarms(&mut self, now: Instant) {
        self.timer = None;
        for (alarm, _) in self.alarms.extract_if(|_, deadline| deadline.check(now)) {
            report(&self.supervisor, alarm);
        }
    }

    /// A timer that is early does no harm, so it is only ever set to run out sooner.
    fn update_timer(&mut self, myself: ActorRef<WatchdogMsg>) {
        let Some(due) = self.alarms.values().map(Deadline::next_check).min() else { return };
        if self.timer.as_ref().is_some_and(|(set, _)| *set <= due) {
            return;
        }
        let task = spawn_owned_task(myself.get_cell(), async move {
            tokio::time::sleep_until(due).await;
            send_to(&myself, WatchdogMsg::Check);
        });
        self.timer = Some((due, task));
    }
}
