//! A session's updates, as an editor's.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use agent_client_protocol_schema::v1 as acp;
use troupe_actors::{Approval, Event, Record, Todo, TodoStatus};

use super::calls::Calls;
use super::content::fenced;
use super::permission;
use crate::client::Session;
use crate::protocol::Update;
use crate::rpc::{self, Caller, Frame};

/// Speaks to the editor of one session.
#[derive(Clone)]
pub(super) struct Voice {
    pub(super) editor: Caller,
    pub(super) session: Session,
}

impl Voice {
    pub(super) fn new(editor: Caller, session: Session) -> Self {
        Self { editor, session }
    }

    pub(super) fn say(&self, update: acp::SessionUpdate) {
        let notification = acp::SessionNotification::new(self.session.id().to_string(), update);
        if let Ok(params) = rpc::json(&notification) {
            self.editor.send(Frame::request(None, "session/update", params));
        }
    }

    /// The runtime's own words, apart from the model's.
    pub(super) fn remark(&self, heading: &str, words: &str) {
        let text = format!("\n\n**{heading}**\n{}\n\n", fenced("", words));
        self.say(acp::SessionUpdate::AgentMessageChunk(chunk(&text)));
    }
}

fn chunk(text: &str) -> acp::ContentChunk {
    acp::ContentChunk::new(text.into())
}

pub(super) struct Narrator {
    voice: Voice,
    calls: Calls,
    own_prompts: Arc<AtomicUsize>,
    /// What has been sent of the response under way, unless that is a summary.
    said: Option<String>,
    /// The approvals that wait, by their records.
    asked: BTreeMap<u64, Arc<Approval>>,
    is_replaying: bool,
}

impl Narrator {
    pub(super) fn new(voice: Voice, own_prompts: Arc<AtomicUsize>) -> Self {
        let (calls, said) = (Calls::new(voice.clone()), Some(String::new()));
        Self { voice, calls, own_prompts, said, asked: BTreeMap::new(), is_replaying: false }
    }

    pub(super) fn is_of_asking(update: &Update) -> bool {
        use Event::{ApprovalAnswered, ApprovalAsked, RunEnded};
        let Update::Record(record) = update else { return false };
        matches!(record.event, ApprovalAsked(_) | ApprovalAnswered { .. } | RunEnded { .. })
    }

    pub(super) async fn replay(&mut self, past: Vec<Update>, is_running: bool) {
        let mut counting = Vec::<Arc<Record>>::new();
        for update in past {
            let Update::Record(record) = update else { continue };
            match record.event {
                Event::Rewound { to } => {
                    counting.truncate(counting.partition_point(|it| it.seq < to))
                }
                _ => counting.push(record),
            }
        }
        self.is_replaying = true;
        for record in counting {
            self.record(&record).await;
        }
        if !is_running {
            self.rest();
        }
        self.is_replaying = false;
        for (seq, approval) in &self.asked {
            self.calls.await_leave(approval);
            permission::ask(&self.voice, *seq, approval);
        }
    }

    pub(super) async fn tell(&mut self, update: &Update) {
        match (update, &mut self.said) {
            (Update::Record(record), _) => self.record(record).await,
            (Update::Text { text }, Some(said)) => {
                *said += text;
                self.voice.say(acp::SessionUpdate::AgentMessageChunk(chunk(text)));
            }
            (Update::Reasoning { text }, Some(_)) => {
                self.voice.say(acp::SessionUpdate::AgentThoughtChunk(chunk(text)))
            }
            _ => {}
        }
    }

    async fn record(&mut self, Record { event, seq, .. }: &Record) {
        let voice = &self.voice;
        match event {
            Event::Prompt { text, .. } if self.own_prompts.load(Ordering::SeqCst) == 0 => {
                voice.say(acp::SessionUpdate::UserMessageChunk(chunk(text)))
            }
            Event::Request { summary, .. } => self.said = summary.is_none().then(String::new),
            Event::Response(reply) => {
                let (whole, said) = (reply.text(), self.said.take());
                let rest =
                    said.and_then(|said| whole.strip_prefix(&said)).filter(|it| !it.is_empty());
                rest.iter()
                    .for_each(|it| voice.say(acp::SessionUpdate::AgentMessageChunk(chunk(it))));
            }
            // What was said of it cannot be taken back.
            Event::RequestFailed { failure, retry_in_ms: Some(_) } if !self.is_replaying => {
                voice.remark("Trying again", &failure.to_string())
            }
            Event::Warning { message } if !self.is_replaying => voice.remark("Warning", message),
            Event::Compacted { tokens_before, .. } => {
                voice.remark("Compacted", &format!("A summary replaces {tokens_before} tokens."))
            }
            Event::Todos { todos } => voice
                .say(acp::SessionUpdate::Plan(acp::Plan::new(todos.iter().map(entry).collect()))),
            Event::ApprovalAsked(approval) => {
                self.asked.insert(*seq, approval.clone());
                if !self.is_replaying {
                    self.calls.await_leave(approval);
                    permission::ask(voice, *seq, approval);
                }
            }
            Event::ApprovalAnswered { approval, allowed } => {
                let asked = self.asked.remove(approval).filter(|_| !self.is_replaying);
                asked.inspect(|it| self.calls.answered(it, *allowed));
            }
            Event::RunEnded { .. } => self.rest(),
            event => self.calls.follow(event).await,
        }
    }

    fn rest(&mut self) {
        for approval in std::mem::take(&mut self.asked).values().filter(|_| !self.is_replaying) {
            self.calls.answered(approval, false);
        }
        self.calls.abandon();
    }
}

fn entry(todo: &Todo) -> acp::PlanEntry {
    let status = match todo.status {
        TodoStatus::InProgress => acp::PlanEntryStatus::InProgress,
        TodoStatus::Completed => acp::PlanEntryStatus::Completed,
        _ => acp::PlanEntryStatus::Pending,
    };
    acp::PlanEntry::new(&todo.content, acp::PlanEntryPriority::Medium, status)
}
