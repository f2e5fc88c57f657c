//! The calls of `Jobs` that wait for a job to end.

use std::collections::BTreeMap;
use std::time::Duration;

use troupe_core::{CallId, Digest, JobId, Output, Timestamp};

use super::running_call::ProgressCounters;
use crate::context::Context;

/// A shorter wait is a poll, and counts as a repeated call.
const SHORTEST_REAL_WAIT: Duration = Duration::from_secs(1);

pub(super) struct JobWait {
    /// `None` waits for any job.
    pub(super) job: Option<JobId>,
    pub(super) progress_at_start: ProgressCounters,
    pub(super) started: Timestamp,
    pub(super) timeout: Duration,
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

    pub(super) fn take_all(&mut self) -> BTreeMap<CallId, JobWait> {
        std::mem::take(&mut self.waits)
    }

    /// Takes the calls that the end of `job` answers.
    pub(super) fn take_waiting_for(&mut self, job: JobId) -> Vec<CallId> {
        let answered = self.waits.extract_if(.., |_, wait| wait.job.is_none_or(|id| id == job));
        answered.map(|(call, _)| call).collect()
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
