//! What is known of one call that has begun and has not ended.

use std::collections::{BTreeMap, VecDeque};

use serde_json::json;
use troupe_core::{CallId, Digest, Output, Timestamp};

use crate::ToolKind;
use crate::context::Context;

/// How many of a Script's results are remembered, to tell polling from progress.
const REMEMBERED_RESULTS: usize = 16;

pub(super) struct RunningCall {
    pub(super) tool: String,
    pub(super) label: String,
    pub(super) kind: ToolKind,
    pub(super) is_cancelled: bool,
    /// Set if the call is a Script.
    pub(super) script: Option<ScriptState>,
}

#[derive(Default)]
pub(super) struct ScriptState {
    pub(super) calls_made: usize,
    /// What it has said of the calls that it left running.
    pub(super) remark: String,
    /// The end of its latest long sleep. Time that passes until then counts as progress.
    pub(super) sleeps_until: Timestamp,
    new_results: u64,
    recent_results: VecDeque<Digest>,
}

impl ScriptState {
    pub(super) fn new(calls_made: usize) -> Self {
        Self { calls_made, ..Self::default() }
    }

    /// Counts the result of one of its calls as progress, unless it has had the same one lately.
    pub(super) fn count_result(&mut self, label: &str, output: &Output) {
        let digest = Digest::of(json!([label, output.text, output.value]).to_string());
        if !self.recent_results.contains(&digest) {
            self.recent_results.truncate(REMEMBERED_RESULTS - 1);
            self.recent_results.push_front(digest);
            self.new_results += 1;
        }
    }
}

/// For each call that the run waits for, a number that grows when the call makes progress.
#[derive(Default)]
pub(super) struct ProgressCounters(BTreeMap<CallId, u64>);

impl ProgressCounters {
    pub(super) fn read(running: &BTreeMap<CallId, RunningCall>, context: &Context) -> Self {
        let mut counters = BTreeMap::new();
        for (&call, running_call) in running {
            if context.state().jobs.running_for_call(call).is_some_and(|job| !job.wake) {
                continue;
            }
            let mut counter = context.environment.output_bytes(call);
            if let Some(script) = &running_call.script {
                counter += script.new_results + script.sleeps_until.min(context.now.timestamp).0;
            }
            counters.insert(call, counter);
        }
        Self(counters)
    }

    pub(super) fn has_grown_since(&self, earlier: &Self) -> bool {
        self.0.iter().any(|(call, now)| earlier.0.get(call).is_some_and(|before| now > before))
    }
}
