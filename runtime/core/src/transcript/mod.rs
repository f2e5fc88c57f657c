//! The conversation as the model sees it, built by applying a journal's records.

mod message;
mod summary;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::message::runtime_note;
pub use self::message::{Message, UserTurn};
pub use self::summary::SummaryRequest;
use crate::state::RefusalScope;
use crate::{
    CallId, Event, FailureKind, ModelResponse, Output, RequestFingerprint, RequestPrefix, State,
    SummaryPlan, ToolSpec,
};

const WITHHELD_RESULT: &str =
    "The call ran, but its result is left out: the request that held it was refused.";

/// The messages of a session. Within an [epoch](Self::epoch) they only grow at the end.
#[derive(Debug, Default)]
pub struct Transcript {
    setup: Option<Arc<RequestPrefix>>,
    messages: Vec<Message>,
    epoch: u32,
    turns: u32,
    cache_key: Option<String>,
    /// Set if the latest request asks for a summary.
    summary_plan: Option<SummaryPlan>,
    /// The output limit that a budget gave the latest request.
    output_limit: Option<u64>,
    /// The index of the message that has the first prompt of the current task.
    task_start: usize,
    /// The last response's calls and their results, until a request sends the results.
    results: BTreeMap<CallId, Option<Output>>,
    /// Prompts and notes wait here for the next request, so that those that arrive during a request
    /// come after its response.
    unsent: UserTurn,
    /// The tools that the model has found, by the index of the message that they follow.
    late_tools: BTreeMap<usize, Vec<ToolSpec>>,
    last_answered: Option<RequestFingerprint>,
}

impl Transcript {
    /// Returns the model, system prompt and tools that requests begin with.
    pub fn setup(&self) -> Option<&Arc<RequestPrefix>> {
        self.setup.as_ref()
    }

    /// Returns the messages, up to the latest request or response.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Returns the tools that are first declared right after the user message at `index`.
    pub fn tools_after(&self, index: usize) -> &[ToolSpec] {
        self.late_tools.get(&index).map_or(&[], Vec::as_slice)
    }

    /// Returns a number that changes whenever the request prefix or an earlier message does.
    pub fn epoch(&self) -> u32 {
        self.epoch
    }

    /// Returns how many responses the session has had.
    pub fn turns(&self) -> u32 {
        self.turns
    }

    /// Returns the prompt cache key that the session shares with its siblings, or with the session
    /// that it was forked from. Without one, the key is the session's id.
    pub fn cache_key(&self) -> Option<&str> {
        self.cache_key.as_deref()
    }

    /// Returns the checksums of the last request that was answered.
    pub fn last_answered(&self) -> Option<RequestFingerprint> {
        self.last_answered
    }

    /// Returns the summary request, if the latest request is one.
    pub fn summary_request(&self) -> Option<SummaryRequest> {
        self.summary_plan.map(|plan| summary::build_request(plan, &self.messages))
    }

    /// Returns the output limit of the latest request, if that is lower than the model's limit.
    pub fn output_limit(&self) -> Option<u64> {
        let summary_tokens = self.summary_plan.map(|plan| plan.summary_tokens);
        self.output_limit.into_iter().chain(summary_tokens).min()
    }

    /// Applies the next event, which `state` has already applied.
    pub(crate) fn apply(&mut self, event: &Event, state: &State) {
        self.turns = state.total.turns;
        self.last_answered = state.cache.sent;
        if self.cache_key.is_none() {
            self.cache_key = match &state.origin {
                Some(origin) => Some(origin.cache_key.clone()),
                None => state.fork_root.as_ref().map(ToString::to_string),
            };
        }

        match event {
            Event::Configured(setup) => {
                // The signature of reasoning covers the system prompt and the tools.
                let before = self.setup.replace(setup.clone());
                if before.is_some_and(|old| old.system != setup.system || old.tools != setup.tools)
                {
                    self.forget_reasoning();
                }
                self.epoch += 1;
            }
            Event::RequestFailed { failure, .. } if failure.kind == FailureKind::StaleReasoning => {
                self.forget_reasoning();
                self.epoch += 1;
            }
            Event::Prompt { text, .. } if !text.trim().is_empty() => {
                if state.prompts.len() == 1 {
                    self.task_start = self.messages.len();
                }
                self.unsent.texts.push(text.clone());
            }
            Event::Note(note) => {
                self.unsent.texts.push(runtime_note(&note.text));
                self.unsent.images.extend_from_slice(&note.images);
            }
            Event::ToolResult { call, output, .. } => {
                if let Some(slot) = self.results.get_mut(call) {
                    slot.get_or_insert_with(|| output.clone());
                }
            }
            Event::Request { attempt, summary, output_limit } => {
                // A retry sends the same bytes, so anything new waits for the next request.
                if *attempt == 1 {
                    self.close_user_turn(state);
                }
                self.summary_plan = *summary;
                self.output_limit = *output_limit;
            }
            Event::Compacted { summary, standing, .. } => {
                let texts = summary::opening_texts(summary, standing, state);
                self.unsent = UserTurn { texts, ..UserTurn::default() };
                self.setup = state.setup.clone();
                self.messages = Vec::new();
                self.late_tools.clear();
                self.task_start = 0;
                self.epoch += 1;
            }
            Event::Response(reply) if reply.withdrawn => self.withdraw_refused(state),
            Event::Response(reply) => self.push_response(reply, state),
            _ => {}
        }
    }

    fn push_response(&mut self, reply: &Arc<ModelResponse>, state: &State) {
        // Only a damaged journal lacks the request that closes the turn.
        if !self.results.is_empty() {
            self.close_user_turn(state);
        }
        let ids = (1..).map(|index| (CallId::new(self.turns, index), None));
        self.results = ids.take(reply.calls().count()).collect();
        let origin = self.setup.as_ref().map(|setup| setup.model.clone());
        self.messages.push(Message::Assistant { reply: reply.clone(), origin });
    }

    /// Adds the unsent turn to the messages. Every request does this, so every call gets a result.
    fn close_user_turn(&mut self, state: &State) {
        let mut turn = std::mem::take(&mut self.unsent);
        for result in std::mem::take(&mut self.results).into_values() {
            let mut output = result.unwrap_or_else(|| {
                Output::error("The record of this call was lost; its outcome is unknown.")
            });
            if output.text.trim().is_empty() {
                output.text = "(no output)".into();
            }
            turn.results.push(output);
        }
        if turn == UserTurn::default() {
            return;
        }

        let declared = self.late_tools.values().map(Vec::len).sum();
        let new_tools = state.found_tools.get(declared..).unwrap_or_default();
        if !new_tools.is_empty() {
            self.late_tools.insert(self.messages.len(), new_tools.to_vec());
        }
        self.messages.push(Message::User(turn));
    }

    fn forget_reasoning(&mut self) {
        for message in &mut self.messages {
            if let Message::Assistant { origin, .. } = message {
                *origin = None;
            }
        }
    }

    /// Removes the refused turn, since a provider that has refused a conversation also refuses
    /// every longer conversation that contains it. `state` has already applied the refusal.
    fn withdraw_refused(&mut self, state: &State) {
        let is_response = |message: &Message| matches!(message, Message::Assistant { .. });
        let mut kept = self.messages.iter().rposition(is_response).map_or(0, |index| index + 1);
        if state.refusal == Some(RefusalScope::OfTask) {
            kept = kept.min(self.task_start);
        }
        let withdrawn = self.messages.split_off(kept);
        self.late_tools.split_off(&kept);
        self.task_start = self.task_start.min(kept);
        self.epoch += 1;

        self.results.clear();
        if let Some(Message::Assistant { reply, .. }) = self.messages.last() {
            for index in 1..=reply.calls().count() as u32 {
                let withheld = Output::text(WITHHELD_RESULT);
                self.results.insert(CallId::new(self.turns, index), Some(withheld));
            }
        }

        // Keep the background notes, a summary and the prompts that were not refused. The model is
        // sent these only once, and needs them whatever it is asked next.
        let background: Vec<_> =
            state.background_notes.values().map(|note| runtime_note(note)).collect();
        let mut texts = Vec::new();
        for message in withdrawn {
            if let Message::User(turn) = message {
                texts.extend(turn.texts);
            }
        }
        texts.retain(|text| {
            background.contains(text) || summary::is_summary(text) || state.prompts.contains(text)
        });
        self.unsent.texts.splice(0..0, texts);
    }
}
