//! Translates a session's updates into ACP's.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use agent_client_protocol_schema::v1 as acp;
use troupe_actors::view::{Notice, NoticeKind, SessionView, UserAsk, ViewChange};
use troupe_actors::{Approval, Event, Record, Todo, TodoStatus};

use super::permission::request_permission;
use super::sender::AcpSender;
use super::tool_calls::ToolCalls;
use crate::protocol::Update;

pub(super) struct AcpTranslator {
    sender: AcpSender,
    view: SessionView,
    tool_calls: ToolCalls,
    /// How many of the editor's own prompts are under way. The editor shows those itself.
    own_prompts: Arc<AtomicUsize>,
    /// The text that has been sent of the current response. `None` if the response is a summary,
    /// which the editor is not sent.
    streamed_text: Option<String>,
    is_replaying: bool,
}

impl AcpTranslator {
    pub(super) fn new(sender: AcpSender, own_prompts: Arc<AtomicUsize>) -> Self {
        Self {
            view: SessionView::new(sender.session.id().clone()),
            tool_calls: ToolCalls::new(sender.clone()),
            sender,
            own_prompts,
            streamed_text: Some(String::new()),
            is_replaying: false,
        }
    }

    /// Sends the editor the session's history, without the turns that were rewound.
    pub(super) async fn replay(&mut self, past: Vec<Update>, is_running: bool) {
        let mut history: Vec<Arc<Record>> = Vec::new();
        for update in past {
            let Update::Record(record) = update else { continue };
            match record.event {
                Event::Rewound { to } => {
                    history.truncate(history.partition_point(|earlier| earlier.seq < to));
                }
                _ => history.push(record),
            }
        }

        self.is_replaying = true;
        for record in history {
            self.translate_record(&record).await;
        }
        if !is_running {
            let changes = self.view.cut_short();
            self.translate_changes(changes).await;
        }
        self.is_replaying = false;
        self.request_pending_approvals();
    }

    /// Catches up with a running session, and sends the editor only the approvals that still wait.
    pub(super) fn skip_history(&mut self, past: &[Update]) {
        for update in past {
            if let Update::Record(record) = update {
                self.view.apply(record);
            }
        }
        self.request_pending_approvals();
    }

    pub(super) async fn translate(&mut self, update: &Update) {
        match (update, &mut self.streamed_text) {
            (Update::Record(record), _) => self.translate_record(record).await,
            (Update::Text { text }, Some(streamed_text)) => {
                streamed_text.push_str(text);
                self.sender.send_agent_text(text);
            }
            (Update::Reasoning { text }, Some(_)) => {
                self.sender.send(acp::SessionUpdate::AgentThoughtChunk(text_chunk(text)));
            }
            _ => {}
        }
    }

    async fn translate_record(&mut self, record: &Record) {
        let changes = self.view.apply(record);
        self.translate_changes(changes).await;

        match &record.event {
            Event::Prompt { text, .. } if self.own_prompts.load(Ordering::SeqCst) == 0 => {
                self.sender.send(acp::SessionUpdate::UserMessageChunk(text_chunk(text)));
            }
            Event::Request { summary, .. } => {
                self.streamed_text = summary.is_none().then(String::new);
            }
            Event::Response(reply) => {
                if let Some(streamed_text) = self.streamed_text.take()
                    && let Some(unsent) = reply.text().strip_prefix(&streamed_text)
                    && !unsent.is_empty()
                {
                    self.sender.send_agent_text(unsent);
                }
            }
            Event::Todos { todos } => {
                let plan = acp::Plan::new(todos.iter().map(plan_entry).collect());
                self.sender.send(acp::SessionUpdate::Plan(plan));
            }
            Event::FilesPlanned { call: Some(id), plan } => {
                if let Some(call) = self.view.running_call(*id) {
                    self.tool_calls.set_plan(call, plan.clone());
                }
            }
            _ => {}
        }
    }

    async fn translate_changes(&mut self, changes: Vec<ViewChange>) {
        for change in changes {
            match change {
                ViewChange::CallStarted { call } | ViewChange::CallResumed { call } => {
                    self.tool_calls.start(&call);
                }
                ViewChange::CallDetached { call } => self.tool_calls.detach(&call),
                ViewChange::CallEnded { call } => self.tool_calls.end(&call).await,
                ViewChange::Notice { notice } => self.send_notice(&notice),
                _ if self.is_replaying => {}
                ViewChange::AskOpened { seq, ask: UserAsk::Approval(approval) } => {
                    self.request_approval(seq, &approval);
                }
                ViewChange::AskClosed { ask: UserAsk::Approval(approval), allowed, .. } => {
                    self.tool_calls.mark_answered(&approval, allowed);
                }
                _ => {}
            }
        }
    }

    fn send_notice(&self, notice: &Notice) {
        let heading = match notice.kind {
            // The failed attempt's text cannot be taken back, so the user is told why it repeats.
            NoticeKind::Retry if !self.is_replaying => "Trying again",
            NoticeKind::Warning if !self.is_replaying => "Warning",
            NoticeKind::Compacted => "Compacted",
            _ => return,
        };
        self.sender.send_notice(heading, &notice.text);
    }

    fn request_pending_approvals(&mut self) {
        for (seq, ask) in self.view.asks().clone() {
            if let UserAsk::Approval(approval) = ask {
                self.request_approval(seq, &approval);
            }
        }
    }

    fn request_approval(&mut self, seq: u64, approval: &Approval) {
        self.tool_calls.mark_pending(approval);
        request_permission(&self.sender, seq, approval);
    }
}

fn text_chunk(text: &str) -> acp::ContentChunk {
    acp::ContentChunk::new(text.into())
}

fn plan_entry(todo: &Todo) -> acp::PlanEntry {
    let status = match todo.status {
        TodoStatus::InProgress => acp::PlanEntryStatus::InProgress,
        TodoStatus::Completed => acp::PlanEntryStatus::Completed,
        _ => acp::PlanEntryStatus::Pending,
    };
    acp::PlanEntry::new(&todo.content, acp::PlanEntryPriority::Medium, status)
}
