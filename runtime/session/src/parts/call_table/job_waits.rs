//! The calls of `Jobs` that wait for a job.

use std::collections::BTreeMap;
use std::time::Duration;

use troupe_core::state::Job;
use troupe_core::{CallId, Digest, JobId, Output, State, Timestamp};

use super::running_call::ProgressCounters;
use crate::context::Context;

/// A shorter wait is a poll, and counts as a repeated call.
const SHORTEST_REAL_WAIT: Duration = Duration::from_secs(1);
/// How many checks in a row may find more output, before a wait returns what there is.
const MAX_CHECKS_WITH_OUTPUT: u32 = 10;

pub(super) struct JobWait {
    /// `None` waits for any job.
    pub(super) job: Option<JobId>,
    pub(super) goal: WaitGoal,
    pub(super) progress_at_start: ProgressCounters,
    pub(super) started: Timestamp,
    pub(super) timeout: Duration,
}

/// What a call waits for. The end of its job is always enough.
pub(super) enum WaitGoal {
    End,
    /// The end of a job that the call has told to stop.
    Stop,
    Output(OutputWait),
}

pub(super) struct OutputWait {
    /// The text that the output must contain.
    text: String,
    /// The session's uptime at which the wait gives up.
    pub(super) deadline: Duration,
    last_output: Option<Digest>,
    checks_with_output: u32,
}

impl OutputWait {
    pub(super) fn new(text: String, deadline: Duration) -> Self {
        Self { text, deadline, last_output: None, checks_with_output: 0 }
    }

    /// Whether the wait is over, given the job's `unread` output. Output comes in bursts, so a wait
    /// for any output lasts until a pause.
    pub(super) fn check(&mut self, unread: &str) -> bool {
        if !self.text.is_empty() {
            return unread.contains(&self.text);
        }
        if unread.trim().is_empty() {
            return false;
        }
        let digest = Digest::of(unread);
        self.checks_with_output += 1;
        self.last_output.replace(digest) == Some(digest)
            || self.checks_with_output >= MAX_CHECKS_WITH_OUTPUT
    }
}

impl JobWait {
    pub(super) fn is_stop(&self) -> bool {
        matches!(self.goal, WaitGoal::Stop)
    }
}

/// Whether `job` counts for `call`, which waits for any job. A Script's own job does not, and neither
/// does one that another running Script has started.
pub(super) fn counts_as_any(job: &Job, call: CallId, state: &State) -> bool {
    Some(job.call) != call.parent()
        && job.owner(state).is_none_or(|owner| Some(owner) == call.parent())
}

#[derive(Default)]
pub(super) struct JobWaits {
    waits: BTreeMap<CallId, JobWait>,
    /// When the last wait that saw no progress ended.
    last_idle_wait: Option<Timestamp>,
}

impl JobWaits {
    pub(super) fn insert(&mut self, call: CallId, wait: JobWait) {
        self.waits.insert(call, wait);
    }

    pub(super) fn remove(&mut self, call: CallId) -> Option<JobWait> {
        self.waits.remove(&call)
    }

    pub(super) fn has_wait_of(&self, script: CallId) -> bool {
        self.waits.keys().any(|call| call.parent() == Some(script))
    }

    pub(super) fn take_matching(
        &mut self,
        matches: impl Fn(CallId, &JobWait) -> bool,
    ) -> Vec<(CallId, JobWait)> {
        self.waits.extract_if(.., |call, wait| matches(*call, wait)).collect()
    }

    /// Marks the result of a wait that its job outlasted, so that the rules can tell a model that
    /// follows real progress from one that waits for nothing.
    pub(super) fn mark_result(
        &mut self,
        call: CallId,
        wait: &JobWait,
        progress: &ProgressCounters,
        output: &mut Output,
        context: &Context,
    ) {
        if progress.has_grown_since(&wait.progress_at_start) || self.was_suspended(wait, context) {
            output.repeat_key = Some(Digest::of(call.to_string()));
        } else if wait.timeout >= SHORTEST_REAL_WAIT {
            output.waited = true;
            self.last_idle_wait = Some(context.now.timestamp);
        }
    }

    /// The rules time a series of idle waits by the clock, so the count must start again if the
    /// process was suspended during one.
    fn was_suspended(&self, wait: &JobWait, context: &Context) -> bool {
        let is_in_series = context.state().run.waiting_since.is_some();
        let since = self.last_idle_wait.filter(|_| is_in_series).unwrap_or(wait.started);
        let expected = wait.timeout.saturating_add(context.limits().sleep);
        context.now.timestamp.since(since) > expected
    }
}
