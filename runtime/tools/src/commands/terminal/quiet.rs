//! Decides when a program has answered. To answer too soon costs the model another request, so
//! silence alone is enough only where the system does not tell what the program is doing.

use std::time::Duration;

use tokio::time::Instant;
use troupe_process::TerminalActivity;

/// The silence that is needed from a program that is blocked in a read of its input.
const READ_SILENCE: Duration = Duration::from_millis(50);
/// The same for a program that shows a prompt, and waits for input among other events.
const PROMPT_SILENCE: Duration = Duration::from_millis(150);
/// The same for a program that has answered, if nothing else is known.
const UNKNOWN_SILENCE: Duration = Duration::from_secs(1);
/// The same for a program that may be waiting for something else, such as a server.
const LONG_SILENCE: Duration = Duration::from_secs(3);
/// The default limit for a program that is ready for input, but keeps on drawing or computing.
const READY_LIMIT: Duration = Duration::from_secs(3);
/// The default limit for a busy program that has printed something.
const ANSWERED_LIMIT: Duration = Duration::from_secs(10);
/// The default limit for a program that has printed nothing.
pub(super) const DEFAULT_LIMIT: Duration = Duration::from_secs(20);

/// One look at a terminal.
pub(super) struct Sample {
    pub(super) activity: TerminalActivity,
    pub(super) last_output: Instant,
    pub(super) shows_prompt: bool,
    /// Whether there is unread text besides the echo of the input.
    pub(super) has_answer: bool,
}

/// Why a wait is over.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum WaitEnd {
    Answered,
    StillBusy,
}

pub(super) struct QuietDetector {
    /// If the caller has set a limit, the shorter default limits do not apply.
    has_own_limit: bool,
    started: Instant,
    last_sample: Instant,
    last_activity: Option<TerminalActivity>,
    activity_since: Instant,
    /// For how long in all the program has been seen ready for input.
    time_ready: Duration,
}

impl QuietDetector {
    pub(super) fn new(has_own_limit: bool) -> Self {
        let now = Instant::now();
        Self {
            has_own_limit,
            started: now,
            last_sample: now,
            last_activity: None,
            activity_since: now,
            time_ready: Duration::ZERO,
        }
    }

    pub(super) fn check(&mut self, sample: &Sample) -> Option<WaitEnd> {
        use TerminalActivity::{Blocked, ComputesAndAwaitsInput, PollsInput, ReadsInput, Unknown};

        let now = Instant::now();
        if self.last_activity.replace(sample.activity) != Some(sample.activity) {
            self.activity_since = now;
        } else if matches!(sample.activity, ReadsInput | PollsInput | ComputesAndAwaitsInput) {
            self.time_ready += now - self.last_sample;
        }
        self.last_sample = now;

        let needed_silence = match sample.activity {
            ReadsInput => READ_SILENCE,
            PollsInput if sample.shows_prompt => PROMPT_SILENCE,
            Unknown if sample.has_answer => UNKNOWN_SILENCE,
            Blocked if sample.has_answer => LONG_SILENCE,
            PollsInput | Unknown => LONG_SILENCE,
            _ => Duration::MAX,
        };
        if now - self.activity_since.max(sample.last_output) >= needed_silence {
            Some(WaitEnd::Answered)
        } else if self.has_own_limit || !sample.has_answer {
            None
        } else if self.time_ready >= READY_LIMIT {
            Some(WaitEnd::Answered)
        } else {
            (now - self.started >= ANSWERED_LIMIT).then_some(WaitEnd::StillBusy)
        }
    }
}
