//! All of a session's deadlines, on one timer.

use std::collections::HashMap;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use troupe_core::CallId;
use troupe_tools::deadline::Deadline;

use crate::SessionMsg;
use crate::base::actor::send_to;

/// A deadline. One may ring just as it is cleared, so each says what it is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Alarm {
    /// The first request has waited long enough for git.
    Briefing,
    /// The response to this request has gone silent.
    Silence(u64),
    /// The response to this request has taken too long.
    Deadline(u64),
    /// A failed request is due to be sent again.
    Retry,
    /// The provider may have been away for too long.
    Outage,
    /// The cache entry is about to expire.
    Renew,
    /// The model has waited long enough for this Script, or in this call of `Jobs`.
    Patience(CallId),
    /// This call was told to stop, and has not.
    Abandon(CallId),
    /// A job has ended, and others have had their moment to end too.
    Wake,
    /// The sleep that began with this record has lasted long enough.
    Sleep(u64),
    /// The run that began then has had all its time.
    OutOfTime(Instant),
    /// The user has not answered the question in this record.
    Unanswered(u64),
    /// The Session has not dealt with this record.
    Wedged(u64),
    /// The Session is due to be started again.
    Restart,
}

impl Alarm {
    /// Pauses and the time budget go by the clock. The rest wait for something to happen, which
    /// cannot be seen while the process is suspended.
    fn deadline(self, wait: Duration, now: Instant) -> Deadline {
        match self {
            Self::Briefing
            | Self::Retry
            | Self::Renew
            | Self::Wake
            | Self::OutOfTime(_)
            | Self::Restart => Deadline::by_the_clock(wait, now),
            _ => Deadline::after(wait, now),
        }
    }
}

pub(crate) struct Watchdog;

pub(crate) enum WatchdogMsg {
    /// Ring after so long, unless it is set to ring sooner.
    Set(Alarm, Duration),
    /// Start its wait afresh, if it is set.
    Postpone(Alarm),
    Clear(Alarm),
    ClearAll,
    /// From its own timer.
    Check,
}

pub(crate) struct Deadlines {
    supervisor: ActorRef<SessionMsg>,
    alarms: HashMap<Alarm, Deadline>,
    timer: Option<(Instant, AbortOnDropHandle<()>)>,
}

impl Actor for Watchdog {
    type Msg = WatchdogMsg;
    type State = Deadlines;
    type Arguments = ActorRef<SessionMsg>;

    async fn pre_start(
        &self,
        _: ActorRef<WatchdogMsg>,
        supervisor: ActorRef<SessionMsg>,
    ) -> Result<Deadlines, ActorProcessingErr> {
        Ok(Deadlines { supervisor, alarms: HashMap::new(), timer: None })
    }

    async fn handle(
        &self,
        myself: ActorRef<WatchdogMsg>,
        message: WatchdogMsg,
        deadlines: &mut Deadlines,
    ) -> Result<(), ActorProcessingErr> {
        let (now, Deadlines { supervisor, alarms, timer }) = (Instant::now(), deadlines);
        match message {
            WatchdogMsg::Set(alarm, wait) => {
                if alarms.get(&alarm).is_none_or(|set| wait < set.remaining(now)) {
                    alarms.insert(alarm, alarm.deadline(wait, now));
                }
            }
            WatchdogMsg::Postpone(alarm) => {
                alarms.entry(alarm).and_modify(|deadline| deadline.restart(now));
            }
            WatchdogMsg::Clear(alarm) => drop(alarms.remove(&alarm)),
            WatchdogMsg::ClearAll => (*alarms, *timer) = Default::default(),
            WatchdogMsg::Check => {
                *timer = None;
                for (alarm, _) in alarms.extract_if(|_, deadline| deadline.check(now)) {
                    send_to(supervisor, alarm.into());
                }
            }
        }
        // A timer that is early does no harm, so postponing and clearing leave it alone.
        let next = alarms.values().map(Deadline::next_check).min();
        if let Some(due) = next.filter(|due| timer.as_ref().is_none_or(|(set, _)| due < set)) {
            let task = tokio::spawn(async move {
                tokio::time::sleep_until(due).await;
                send_to(&myself, WatchdogMsg::Check);
            });
            *timer = Some((due, AbortOnDropHandle::new(task)));
        }
        Ok(())
    }
}
