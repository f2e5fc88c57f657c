//! The deadlines that a session can set.

use troupe_core::CallId;

/// A deadline. An alarm may ring just as it is cleared, so each one names its subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Alarm {
    /// The first request of a run has waited long enough for `git status`.
    GitStatus,
    /// The response to the request with this `seq` has gone silent.
    StreamSilence(u64),
    /// The response to the request with this `seq` has taken too long.
    ResponseDeadline(u64),
    /// A failed request is due to be sent again.
    Retry,
    /// The provider may have been unavailable for longer than `limits.outage`.
    OutageLimit,
    /// The provider's cache entry is about to expire.
    RenewCache,
    /// The model has waited long enough for this Script, or in this call of `Jobs`.
    CallWait(CallId),
    /// This call was cancelled, and has not stopped.
    CancelTimeout(CallId),
    /// A job has ended, and other jobs have had a moment to end too.
    WakeModel,
    /// The sleep that began with the record with this `seq` has lasted long enough.
    LongSleep(u64),
    /// The run with this number may have used up its time.
    RunTimeLimit(u64),
    /// The user has not answered the record with this `seq`.
    Unanswered(u64),
    /// The turn loop has not handled the record with this `seq`.
    TurnLoopStuck(u64),
    /// The turn loop is due to be started again.
    RestartTurnLoop,
}

impl Alarm {
    /// Whether time counts while the process is suspended. It does for pauses and the time budget.
    /// The other alarms wait for an event, and a suspended process cannot see one.
    pub fn counts_suspended_time(self) -> bool {
        matches!(
            self,
            Self::GitStatus
                | Self::Retry
                | Self::RenewCache
                | Self::WakeModel
                | Self::RunTimeLimit(_)
                | Self::RestartTurnLoop
        )
    }
}
