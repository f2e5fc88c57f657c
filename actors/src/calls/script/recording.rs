//! What the journal holds of work that a crash cut short.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use serde_json::Value;
use troupe_core::journal::{JournalError, Reader, SessionFiles};
use troupe_core::{Autonomy, CallId, Digest, Event, Record, State};
use troupe_tools::call_label;

/// The unfinished work of a session.
#[derive(Default)]
pub(crate) struct Recordings {
    /// The tool and input of each call that began and did not end.
    pub(crate) calls: BTreeMap<CallId, (String, Value)>,
    /// Those of them that were judged to do more than read. That is journalled before they do it.
    pub(crate) acting: BTreeSet<CallId>,
    /// The records that asked the user and had no answer.
    pub(crate) unanswered: BTreeMap<u64, Unanswered>,
    /// What each such Script had done.
    pub(crate) scripts: BTreeMap<CallId, Recording>,
}

pub(crate) enum Unanswered {
    /// With its call, unless that is a sub-agent's.
    Approval(Option<CallId>),
    Question,
}

/// What one Script did, and was told.
#[derive(Default)]
pub(crate) struct Recording {
    /// Its results and ticks, in order.
    pub(super) inputs: VecDeque<Arc<Record>>,
    /// How many values it stored.
    pub(super) stores: usize,
    /// The calls that it has yet to make again. One that was refused unrun has no print.
    calls: BTreeMap<u32, (Option<Digest>, String)>,
}

impl Recordings {
    /// Reads nothing unless there is such work.
    pub(crate) fn read(files: &SessionFiles, state: &State) -> Result<Self, JournalError> {
        let scripts = state.scripts.keys().map(|&call| (call, Recording::default())).collect();
        let mut this = Self { scripts, ..Self::default() };
        let is_agent_job =
            |call| state.agents.of_call(call).and(state.jobs.of_call(call)).is_some();
        let has_agents = state.jobs.running().any(|job| is_agent_job(job.call));
        if this.scripts.is_empty() && !has_agents && !state.calls.iter().any(|open| open.started) {
            return Ok(this);
        }
        for record in Reader::open(files)? {
            let record = record?;
            this.follow_asking(&record, files);
            let script = match &record.event {
                Event::ToolCall { call, tool, input } => {
                    if state.is_open(*call)
                        || state.scripts.contains_key(call)
                        || is_agent_job(*call)
                    {
                        this.calls.insert(*call, (tool.clone(), input.clone()));
                    }
                    call.parent()
                }
                Event::Permission(it)
                    if it.needs > Autonomy::ReadOnly && state.is_open(it.call) =>
                {
                    this.acting.insert(it.call);
                    None
                }
                Event::ToolResult { call, .. } => call.parent(),
                Event::Tick { call, .. } | Event::Stored { call, .. } => Some(*call),
                _ => None,
            };
            if let Some(recording) = script.and_then(|script| this.scripts.get_mut(&script)) {
                recording.add(record);
            }
        }
        Ok(this)
    }

    fn follow_asking(&mut self, Record { event, seq, .. }: &Record, files: &SessionFiles) {
        match event {
            Event::ApprovalAsked(it) => {
                let call = (it.agent == *files.id()).then_some(it.call);
                self.unanswered.insert(*seq, Unanswered::Approval(call));
            }
            Event::QuestionAsked(_) => drop(self.unanswered.insert(*seq, Unanswered::Question)),
            Event::ApprovalAnswered { approval: asked, .. }
            | Event::QuestionAnswered { question: asked, .. } => {
                self.unanswered.remove(asked);
            }
            Event::RunEnded { suspended: false, .. } | Event::Rewound { .. } => {
                self.unanswered.clear()
            }
            _ => {}
        }
    }
}

impl Recording {
    /// How many calls the Script had made.
    pub(crate) fn calls(&self) -> usize {
        self.calls.len()
    }

    /// Whether call `number` is as it was recorded, if it was.
    pub(super) fn matches(&mut self, number: u32, tool: &str, input: &Value) -> Option<bool> {
        let (recorded, _) = self.calls.get(&number)?;
        let is_same = recorded.is_none_or(|recorded| recorded == print(tool, input));
        if is_same {
            self.calls.remove(&number);
        }
        Some(is_same)
    }

    /// The first recorded call that has not been made again.
    pub(super) fn next_call(&self) -> Option<u32> {
        self.calls.keys().next().copied()
    }

    /// What such a call was.
    pub(super) fn label(&self, number: u32) -> String {
        self.calls.get(&number).map(|(_, label)| label.clone()).unwrap_or_default()
    }

    fn add(&mut self, record: Record) {
        let number = |call: &CallId| call.number().unwrap_or_default();
        match &record.event {
            Event::ToolCall { call, tool, input } => {
                self.calls
                    .insert(number(call), (Some(print(tool, input)), call_label(tool, input)));
            }
            Event::Stored { .. } => self.stores += 1,
            Event::ToolResult { call, tool, .. } => {
                self.calls.entry(number(call)).or_insert_with(|| (None, tool.clone()));
                self.inputs.push_back(record.into());
            }
            _ => self.inputs.push_back(record.into()),
        }
    }
}

fn print(tool: &str, input: &Value) -> Digest {
    Digest::of(format!("{tool} {input}"))
}
