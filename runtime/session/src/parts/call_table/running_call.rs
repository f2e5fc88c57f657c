//! What is known of one call that has begun and has not ended.

use std::collections::{BTreeMap, VecDeque};

use serde_json::{Value, json};
use troupe_core::{CallId, Digest, JobId, Output, TerminalReport, Timestamp, call_label};

use crate::ToolKind;
use crate::context::Context;

/// How many of a Script's results are remembered, to tell polling from progress.
const REMEMBERED_RESULTS: usize = 16;

pub(super) struct RunningCall {
    pub(super) tool: String,
    pub(super) label: String,
    pub(super) kind: ToolKind,
    pub(super) is_cancelled: bool,
    /// Whether it was cancelled by a stop that was asked for, and not by an interrupt or a crash.
    pub(super) is_stopped: bool,
    /// The job whose final result this call's result will hold.
    pub(super) delivers: Option<JobId>,
    /// Its result, while that waits for the end of the job that it delivers.
    pub(super) held_result: Option<Output>,
    /// Its terminal's first report, if the command had ended by then. It waits for the call's end.
    pub(super) held_report: Option<TerminalReport>,
    /// Set if the call is a Script.
    pub(super) script: Option<ScriptState>,
}

impl RunningCall {
    pub(super) fn new(tool: &str, input: &Value, kind: ToolKind) -> Self {
        Self {
            tool: tool.into(),
            label: call_label(tool, input),
            kind,
            is_cancelled: false,
            is_stopped: false,
            delivers: None,
            held_result: None,
            held_report: None,
            script: None,
        }
    }
}

#[derive(Default)]
pub(super) struct ScriptState {
    pub(super) calls_made: usize,
    /// What it has said of the calls that it left running.
    pub(super) remark: String,
    /// The end of its latest long sleep. Time that passes until then counts as progress.
    pub(super) sleeps_until: Timestamp,
    /// The same for its latest long wait for a job.
    pub(super) waits_until: Timestamp,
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
                let busy_until = script.sleeps_until.max(script.waits_until);
                counter += script.new_results + busy_until.min(context.now.timestamp).0;
            }
            counters.insert(call, counter);
        }
        Self(counters)
    }

    pub(super) fn has_grown_since(&self, earlier: &Self) -> bool {
        self.0.iter().any(|(call, now)| earlier.0.get(call).is_some_and(|before| now > before))
    }
}
