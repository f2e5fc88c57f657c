//! The fold of one session's records.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use troupe_core::{
    CallId, Event, JobId, Output, PermissionDecision, Record, SessionId, State, Timestamp,
};

use crate::{CallAgent, CallJob, CallView, Notice, UserAsk, ViewChange};

/// The open calls of one session, and what the session waits for from the user.
///
/// The default view does not know its session's id, so it cannot tell the session's own approvals
/// and questions from those of a distant sub-agent, and marks none of its own calls as waiting.
#[derive(Debug, Default)]
pub struct SessionView {
    session: Option<SessionId>,
    /// The running calls, and the calls that were cut short but that a later run may resume.
    calls: BTreeMap<CallId, CallView>,
    /// By the `seq` of the record that asks.
    asks: BTreeMap<u64, UserAsk>,
    /// When the previous record was written.
    last_record_at: Timestamp,
    /// The changes so far of the record that is being applied.
    changes: Vec<ViewChange>,
}

impl SessionView {
    /// An empty view of `session`.
    pub fn new(session: SessionId) -> Self {
        Self { session: Some(session), ..Self::default() }
    }

    /// Folds in the next record, and returns what it changes.
    pub fn apply(&mut self, record: &Record) -> Vec<ViewChange> {
        self.apply_to_run(record);
        self.apply_to_calls(record);
        self.apply_to_permissions(&record.event);
        self.apply_to_asks(record);
        if let Some(notice) = Notice::for_event(&record.event) {
            self.changes.push(ViewChange::Notice { notice });
        }

        self.last_record_at = record.at;
        std::mem::take(&mut self.changes)
    }

    /// Starts the calls that an earlier process left open and that this view has not seen. This is
    /// for a follower that has the session's `state`, but none of the records before `record`.
    pub fn adopt_open_calls(&mut self, state: &State, record: &Record) -> Vec<ViewChange> {
        let mut open_calls: BTreeMap<CallId, &str> = BTreeMap::new();
        open_calls.extend(state.scripts.keys().map(|id| (*id, "Script")));
        open_calls.extend(state.script_calls.iter().map(|(id, tool)| (*id, tool.as_str())));
        for open in state.calls.iter().filter(|open| open.started) {
            open_calls.insert(open.id, &open.call.name);
        }
        // A sub-agent's job outlives the process that started it, but a command's job does not.
        for job in state.jobs.running().filter(|job| state.agents.for_call(job.call).is_some()) {
            open_calls.insert(job.call, "Task");
        }

        for (id, tool) in open_calls {
            if self.calls.contains_key(&id) {
                continue;
            }
            let mut call = CallView::new(id, tool, Value::Null, record);
            call.job = state
                .jobs
                .running_for_call(id)
                .map(|job| CallJob { id: job.id, is_awaited: job.wake });
            let agent =
                state.agents.for_call(id).and_then(|agent| state.agents.find(agent.as_str()));
            call.agent = agent.map(|(session, kind)| CallAgent::new(session, kind));
            self.start_call(call);
        }
        std::mem::take(&mut self.changes)
    }

    /// Cuts short everything that is open. Call this on learning that the session's process has
    /// died, which no record says. A later run resumes the calls.
    pub fn cut_short(&mut self) -> Vec<ViewChange> {
        self.cut_short_at(self.last_record_at);
        std::mem::take(&mut self.changes)
    }

    /// The call `id`, if it is running.
    pub fn running_call(&self, id: CallId) -> Option<&CallView> {
        self.calls.get(&id).filter(|call| call.is_running())
    }

    /// The running calls, jobs included, with each Script before its own calls.
    pub fn running_calls(&self) -> impl Iterator<Item = &CallView> {
        self.calls.values().filter(|call| call.is_running())
    }

    /// The running jobs.
    pub fn running_jobs(&self) -> impl Iterator<Item = CallJob> {
        self.running_calls().filter_map(|call| call.job)
    }

    /// The running call that the sub-agent `agent` works for.
    pub fn call_of_agent(&self, agent: &SessionId) -> Option<&CallView> {
        self.running_calls()
            .find(|call| call.agent.as_ref().is_some_and(|known| known.session == *agent))
    }

    /// What waits for the user, by the `seq` of the record that asks.
    pub fn asks(&self) -> &BTreeMap<u64, UserAsk> {
        &self.asks
    }

    fn apply_to_run(&mut self, record: &Record) {
        match &record.event {
            // After a crash or a suspension, the new run either continues each open call or
            // records a result for it. It asks again for any approval that it still needs.
            Event::RunStarted { .. } => {
                self.withdraw_asks(self.last_record_at);
                for call in self.calls.values_mut().filter(|call| !call.is_running()) {
                    call.resume();
                    self.changes.push(ViewChange::CallResumed { call: call.clone() });
                }
            }
            Event::RunEnded { suspended, .. } => {
                self.cut_short_at(record.at);
                if !suspended {
                    self.calls.clear();
                }
            }
            Event::Forked { .. } => self.cut_short_at(self.last_record_at),
            Event::Rewound { to } => {
                self.cut_short_at(self.last_record_at);
                self.calls.retain(|_, call| call.seq < *to);
                self.changes.push(ViewChange::Rewound { to: *to });
            }
            _ => {}
        }
    }

    fn cut_short_at(&mut self, at: Timestamp) {
        self.withdraw_asks(at);
        for call in self.calls.values_mut().filter(|call| call.is_running()) {
            call.cut_short(at);
            self.changes.push(ViewChange::CallEnded { call: call.clone() });
        }
    }

    fn apply_to_calls(&mut self, record: &Record) {
        match &record.event {
            Event::ToolCall { call, tool, input } => {
                self.start_call(CallView::new(*call, tool, input.clone(), record));
            }
            Event::ToolResult { call, tool, output, .. } => {
                self.apply_result(*call, tool, output, record);
            }
            Event::JobStarted { job, call, label, wake } => {
                self.start_job(*call, CallJob { id: *job, is_awaited: *wake }, label, record);
            }
            Event::JobEnded { job, output } => self.end_job(*job, output, record.at),
            Event::AgentStarted { call, agent, kind } => {
                if !self.calls.contains_key(call) {
                    self.start_call(CallView::new(*call, "Task", Value::Null, record));
                }
                self.update_call(*call, |call| call.agent = Some(CallAgent::new(agent, kind)));
            }
            Event::AgentSpent { agent, total, doing } => {
                let Some(call) = self.call_of_agent(agent) else { return };
                self.update_call(call.id, |call| {
                    if let Some(agent) = &mut call.agent {
                        agent.doing.clone_from(doing);
                        agent.turns = total.all_turns();
                    }
                });
            }
            _ => {}
        }
    }

    fn start_call(&mut self, call: CallView) {
        self.changes.push(ViewChange::CallStarted { call: call.clone() });
        self.calls.insert(call.id, call);
    }

    fn update_call(&mut self, id: CallId, update: impl FnOnce(&mut CallView)) {
        if let Some(call) = self.calls.get_mut(&id) {
            update(call);
            self.changes.push(ViewChange::CallUpdated { call: call.clone() });
        }
    }

    fn apply_result(&mut self, id: CallId, tool: &str, output: &Output, record: &Record) {
        // A call that was never run has only its result.
        let known = self.calls.remove(&id);
        let mut call = known.unwrap_or_else(|| CallView::new(id, tool, Value::Null, record));

        if call.job.is_some() {
            call.output = Some(Arc::new(output.clone()));
            self.changes.push(ViewChange::CallDetached { call: call.clone() });
            self.calls.insert(id, call);
        } else {
            call.finish(output, record.at);
            self.changes.push(ViewChange::CallEnded { call });
        }
    }

    fn start_job(&mut self, id: CallId, job: CallJob, label: &str, record: &Record) {
        if self.calls.contains_key(&id) {
            self.update_call(id, |call| call.job = Some(job));
            return;
        }

        // The call began before the first record that was read. Its label names its tool.
        let (tool, subject) = label.split_once(' ').unwrap_or((label, ""));
        let mut call = CallView::new(id, tool, Value::Null, record);
        call.subject = subject.into();
        call.job = Some(job);
        self.start_call(call);
    }

    fn end_job(&mut self, job: JobId, output: &Output, at: Timestamp) {
        let has_job = |call: &CallView| call.job.is_some_and(|known| known.id == job);
        for (_, mut call) in self.calls.extract_if(.., |_, call| has_job(call)) {
            call.finish(output, at);
            self.changes.push(ViewChange::CallEnded { call });
        }
    }

    fn apply_to_permissions(&mut self, event: &Event) {
        let (id, lacks_permission) = match event {
            Event::Permission(permission) => {
                (permission.call, permission.decision != PermissionDecision::Allow)
            }
            Event::CallRefused(refused) if self.is_own(&refused.agent) => (refused.call, true),
            Event::AllowedAsBefore { agent, call, .. } if self.is_own(agent) => (*call, false),
            Event::ApprovalAnswered { approval, allowed } => {
                match self.asks.get(approval).map(UserAsk::source) {
                    Some((agent, call)) if self.is_own(agent) => (call, !allowed),
                    _ => return,
                }
            }
            _ => return,
        };
        if let Some(call) = self.calls.get_mut(&id) {
            call.lacks_permission = lacks_permission;
        }
    }

    fn apply_to_asks(&mut self, record: &Record) {
        match &record.event {
            Event::ApprovalAsked(approval) => {
                self.open_ask(UserAsk::Approval(approval.clone()), record);
            }
            Event::QuestionAsked(question) => {
                self.open_ask(UserAsk::Question(question.clone()), record);
            }
            Event::ApprovalAnswered { approval: seq, allowed } => {
                if let Some(UserAsk::Approval(approval)) = self.close_ask(*seq, *allowed, record.at)
                {
                    let notice = Notice::for_approval(&approval, *allowed);
                    self.changes.push(ViewChange::Notice { notice });
                }
            }
            Event::QuestionAnswered { question: seq, answer } => {
                let was_open = self.close_ask(*seq, false, record.at).is_some();
                if was_open {
                    let notice = Notice::for_answer(answer.as_deref());
                    self.changes.push(ViewChange::Notice { notice });
                }
            }
            _ => {}
        }
    }

    fn open_ask(&mut self, ask: UserAsk, record: &Record) {
        if let Some(id) = self.waiting_call(&ask) {
            self.update_call(id, |call| call.start_waiting(record.at));
        }
        self.changes.push(ViewChange::AskOpened { seq: record.seq, ask: ask.clone() });
        self.asks.insert(record.seq, ask);
    }

    fn close_ask(&mut self, seq: u64, allowed: bool, at: Timestamp) -> Option<UserAsk> {
        let ask = self.asks.remove(&seq)?;
        self.changes.push(ViewChange::AskClosed { seq, ask: ask.clone(), allowed });

        // A sub-agent may be asking several things at once.
        if let Some(id) = self.waiting_call(&ask)
            && !self.asks.values().any(|other| self.waiting_call(other) == Some(id))
        {
            self.update_call(id, |call| call.stop_waiting(at));
        }
        Some(ask)
    }

    fn withdraw_asks(&mut self, at: Timestamp) {
        while let Some(&seq) = self.asks.keys().next() {
            self.close_ask(seq, false, at);
        }
    }

    /// The call of this session that waits for `ask`. A sub-agent's calls are in the sub-agent's
    /// own journal, so here its `Task` call waits.
    fn waiting_call(&self, ask: &UserAsk) -> Option<CallId> {
        let (agent, call) = ask.source();
        if self.is_own(agent) {
            return Some(call);
        }
        self.call_of_agent(agent).map(|task| task.id)
    }

    fn is_own(&self, agent: &SessionId) -> bool {
        self.session.as_ref() == Some(agent)
    }
}
