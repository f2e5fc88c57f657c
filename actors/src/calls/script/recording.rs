//! What the journal holds of work that a crash cut short.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde_json::Value;
use troupe_core::{Autonomy, CallId, Digest, Event, Record, SessionId, State, call_label};
use troupe_journal::{JournalError, Reader, SessionFiles};
use troupe_session::{UnansweredRecord, UnfinishedWork};

/// The unfinished work of a session.
#[derive(Debug, Default)]
pub(crate) struct Recordings {
    pub(crate) work: UnfinishedWork,
    /// What each unfinished Script had done.
    pub(crate) scripts: BTreeMap<CallId, Recording>,
}

/// What one Script did and was given, which its replay must repeat.
#[derive(Debug, Default)]
pub(crate) struct Recording {
    /// The Script's results and ticks, in order.
    inputs: VecDeque<Arc<Record>>,
    /// How many values the replay has yet to store again.
    stores: usize,
    /// The calls that the replay has yet to make again, by number.
    calls: BTreeMap<u32, RecordedCall>,
}

#[derive(Debug)]
struct RecordedCall {
    /// The digest of the tool and input. A call that was refused before it ran has none.
    fingerprint: Option<Digest>,
    label: String,
}

/// How a call that a program makes compares with the recording.
pub(super) enum ReplayCheck {
    /// The recording has no call with this number.
    New,
    Same,
    Different,
}

impl Recordings {
    /// Reads the journal only if `state` has unfinished work.
    pub(crate) fn read(files: &SessionFiles, state: &State) -> Result<Self, JournalError> {
        let scripts = state.scripts.keys().map(|&call| (call, Recording::default())).collect();
        let mut recordings = Self { scripts, ..Self::default() };

        let has_unfinished_work = !recordings.scripts.is_empty()
            || state.jobs.running().any(|job| is_agent_job(state, job.call))
            || state.calls.iter().any(|open| open.started);
        if has_unfinished_work {
            for record in Reader::open(files)? {
                let record = record?;
                recordings.track_unanswered(&record, files.id());
                recordings.track_calls(&record.event, state);
                recordings.add_to_script(record);
            }
        }
        for (call, recording) in &recordings.scripts {
            recordings.work.scripts.insert(*call, recording.calls.len());
        }
        Ok(recordings)
    }

    fn track_unanswered(&mut self, record: &Record, session: &SessionId) {
        match &record.event {
            Event::ApprovalAsked(approval) => {
                let own_call = (approval.agent == *session).then_some(approval.call);
                self.work.unanswered.insert(record.seq, UnansweredRecord::Approval(own_call));
            }
            Event::QuestionAsked(_) => {
                self.work.unanswered.insert(record.seq, UnansweredRecord::Question);
            }
            Event::ApprovalAnswered { approval: asked, .. }
            | Event::QuestionAnswered { question: asked, .. } => {
                self.work.unanswered.remove(asked);
            }
            Event::RunEnded { suspended: false, .. } | Event::Rewound { .. } => {
                self.work.unanswered.clear();
            }
            _ => {}
        }
    }

    fn track_calls(&mut self, event: &Event, state: &State) {
        match event {
            Event::ToolCall { call, tool, input }
                if state.is_open(*call)
                    || state.scripts.contains_key(call)
                    || is_agent_job(state, *call) =>
            {
                self.work.calls.insert(*call, (tool.clone(), input.clone()));
            }
            Event::Permission(permission)
                if permission.needs > Autonomy::ReadOnly && state.is_open(permission.call) =>
            {
                self.work.may_have_acted.insert(permission.call);
            }
            _ => {}
        }
    }

    fn add_to_script(&mut self, record: Record) {
        let script = match &record.event {
            Event::ToolCall { call, .. } | Event::ToolResult { call, .. } => call.parent(),
            Event::Tick { call, .. } | Event::Stored { call, .. } => Some(*call),
            _ => None,
        };
        if let Some(recording) = script.and_then(|script| self.scripts.get_mut(&script)) {
            recording.add(record);
        }
    }
}

/// Whether `call` runs a sub-agent in the background.
fn is_agent_job(state: &State, call: CallId) -> bool {
    state.agents.for_call(call).is_some() && state.jobs.running_for_call(call).is_some()
}

impl Recording {
    /// How many calls the Script had made.
    pub(super) fn call_count(&self) -> usize {
        self.calls.len()
    }

    pub(super) fn take_inputs(&mut self) -> VecDeque<Arc<Record>> {
        std::mem::take(&mut self.inputs)
    }

    /// Compares call `number` with the recording, and ticks it off if it is the same.
    pub(super) fn replay_call(&mut self, number: u32, tool: &str, input: &Value) -> ReplayCheck {
        let Some(recorded) = self.calls.get(&number) else { return ReplayCheck::New };
        if recorded.fingerprint.is_some_and(|recorded| recorded != fingerprint(tool, input)) {
            return ReplayCheck::Different;
        }
        self.calls.remove(&number);
        ReplayCheck::Same
    }

    /// Ticks off one stored value. Returns whether the journal has it already.
    pub(super) fn replay_store(&mut self) -> bool {
        let is_recorded = self.stores > 0;
        self.stores = self.stores.saturating_sub(1);
        is_recorded
    }

    /// The number of the first recorded call that has not been made again.
    pub(super) fn next_call(&self) -> Option<u32> {
        self.calls.keys().next().copied()
    }

    /// The label of a recorded call that has not been made again.
    pub(super) fn label(&self, number: u32) -> String {
        self.calls.get(&number).map(|call| call.label.clone()).unwrap_or_default()
    }

    fn add(&mut self, record: Record) {
        match &record.event {
            Event::ToolCall { call, tool, input } => {
                let fingerprint = Some(fingerprint(tool, input));
                let recorded = RecordedCall { fingerprint, label: call_label(tool, input) };
                self.calls.insert(call.number().unwrap_or_default(), recorded);
            }
            Event::Stored { .. } => self.stores += 1,
            Event::ToolResult { call, tool, .. } => {
                let refused = || RecordedCall { fingerprint: None, label: tool.clone() };
                self.calls.entry(call.number().unwrap_or_default()).or_insert_with(refused);
                self.inputs.push_back(record.into());
            }
            _ => self.inputs.push_back(record.into()),
        }
    }
}

fn fingerprint(tool: &str, input: &Value) -> Digest {
    Digest::of(format!("{tool} {input}"))
}
