//! How full the context window is: the provider's last count, plus an estimate of what came since.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::State;
use crate::text::{estimate_tokens, min_tokens, overestimate_tokens};
use crate::{Block, Event, FailureKind, ModelResponse, RequestPrefix, ToolSpec};

const TOKENS_PER_IMAGE: u64 = 2500;

/// The size of the next request, in tokens.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ContextSize {
    /// The size of the whole request.
    pub tokens: u64,
    /// The size of the system prompt and the tools.
    pub prefix: u64,
    /// Whether the request holds anything that a summary would replace.
    pub compactable: bool,
    /// The size that the last compaction left: an estimate, until the provider has counted it.
    pub floor: Option<u64>,
    /// How much the server read of a request that it truncated, if that has happened in this run.
    pub served_window: Option<u64>,
    /// The size of each part, estimated from its text.
    parts: ContextUse,
    /// A lower bound on the tokens of the messages.
    least_tokens: u64,
    /// The same bound at the time of the latest request.
    least_tokens_sent: u64,
    /// How far the estimate may be too low, for the text that the provider has not counted yet.
    uncounted_margin: u64,
    /// The provider's count of the last request that it answered, and `least_tokens_sent` for that.
    last_count: (u64, u64),
    /// The size at the last response that was not refused.
    tokens_when_answered: u64,
}

/// What fills a session's context, in tokens. The total is the provider's last count plus an
/// estimate of what came since. It is divided among the parts by the size of their text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ContextUse {
    /// The system prompt.
    pub system: u64,
    /// The declared tools.
    pub tools: u64,
    /// The runtime's notes, such as instructions, skills and nudges.
    pub notes: u64,
    /// The summary of what was compacted.
    pub summary: u64,
    /// The user's prompts.
    pub prompts: u64,
    /// The model's text, reasoning and calls.
    pub replies: u64,
    /// The results of calls and jobs.
    pub results: u64,
}

impl ContextUse {
    /// Returns the name and the tokens of each part.
    pub fn parts(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        let mut copy = *self;
        copy.parts_mut().map(|(name, tokens)| (name, *tokens)).into_iter()
    }

    /// Returns the sum of all parts.
    pub fn total(&self) -> u64 {
        self.parts().map(|(_, tokens)| tokens).sum()
    }

    fn parts_mut(&mut self) -> [(&'static str, &mut u64); 7] {
        [
            ("system", &mut self.system),
            ("tools", &mut self.tools),
            ("notes", &mut self.notes),
            ("summary", &mut self.summary),
            ("prompts", &mut self.prompts),
            ("replies", &mut self.replies),
            ("results", &mut self.results),
        ]
    }

    fn with_prefix(self, setup: &RequestPrefix) -> Self {
        Self {
            system: estimate_tokens(&setup.system),
            tools: setup.tools.iter().map(tool_tokens).sum(),
            ..self
        }
    }
}

impl ContextSize {
    /// Returns the size of each part, scaled so that the parts add up to the total.
    pub fn breakdown(&self) -> ContextUse {
        let mut parts = self.parts;
        let estimated = parts.total().max(1);
        for (_, part) in parts.parts_mut() {
            *part = (*part as f64 * self.tokens as f64 / estimated as f64).round() as u64;
        }
        parts
    }

    /// Returns a lower bound on the count of a server that reads the whole of the latest request.
    pub fn min_tokens_sent(&self) -> u64 {
        // A prefix is prose and schemas, for which the usual estimate is never twice too high.
        self.prefix / 2 + self.least_tokens_sent
    }

    /// Returns a high estimate of the size, for a budget to reserve.
    pub fn overestimated_tokens(&self) -> u64 {
        self.tokens + self.uncounted_margin
    }

    /// If the provider counted `count` last time too, returns the fewest tokens added since.
    /// Otherwise returns zero.
    pub fn growth_if_same_count(&self, count: u64) -> u64 {
        let (last_count, sent_then) = self.last_count;
        if count == last_count { self.least_tokens_sent.saturating_sub(sent_then) } else { 0 }
    }

    /// Returns the context after `event`, which `state` has not applied yet.
    pub(super) fn after(mut self, event: &Event, state: &State) -> Self {
        match event {
            Event::Configured(setup) => self.set_prefix(setup),
            // The user may have given the server a larger window since the last run.
            Event::RunStarted { .. } => self.served_window = None,
            Event::Request { attempt: 1, .. } => self.least_tokens_sent = self.least_tokens,
            Event::RequestFailed { failure, .. } if failure.kind == FailureKind::PromptCut => {
                self.served_window = Some(failure.usage.prompt_tokens());
                // The server's earlier counts may have been of truncated requests too.
                self.tokens = self.tokens.max(self.parts.total());
            }
            Event::Prompt { text, .. } => {
                self.parts.prompts += self.add_content(text, 0);
                if state.is_between_tasks() {
                    self.compactable = true;
                    self.floor = None;
                }
            }
            Event::Note(note) if note.delivers.is_empty() => {
                self.parts.notes += self.add_content(&note.text, note.images.len());
            }
            Event::Note(note) => {
                self.parts.results += self.add_content(&note.text, note.images.len());
            }
            Event::ToolResult { call, output, .. } if call.parent().is_none() => {
                self.parts.results += self.add_content(&output.text, output.images.len());
            }
            Event::ToolsFound { tools } if declares_found_tools(state) => {
                let new_tools = tools.iter().filter(|tool| state.found_tool(&tool.name).is_none());
                let added: u64 = new_tools.map(tool_tokens).sum();
                self.parts.tools += added;
                self.tokens += added;
            }
            Event::Response(reply) if reply.withdrawn => {
                self.tokens = self.tokens_when_answered.max(self.prefix);
                self.least_tokens = 0;
                self.uncounted_margin = 0;
            }
            Event::Response(reply) => self.add_response(reply),
            Event::Compacted { summary, standing, .. } => self.compact(summary, standing, state),
            _ => {}
        }
        self
    }

    fn set_prefix(&mut self, setup: &RequestPrefix) {
        self.parts = self.parts.with_prefix(setup);
        let prefix = self.parts.system + self.parts.tools;
        self.tokens = self.tokens.saturating_sub(self.prefix) + prefix;
        self.prefix = prefix;
        self.floor = None;
        self.served_window = None;
    }

    /// Adds text and images to the totals, and returns their estimated tokens.
    fn add_content(&mut self, text: &str, image_count: usize) -> u64 {
        let added = estimate_tokens(text) + image_count as u64 * TOKENS_PER_IMAGE;
        self.tokens += added;
        self.least_tokens += min_tokens(text);
        self.uncounted_margin += overestimate_tokens(text).saturating_sub(estimate_tokens(text));
        added
    }

    fn add_response(&mut self, response: &ModelResponse) {
        let added: u64 = response.blocks.iter().map(block_tokens).sum();
        self.parts.replies += added;
        self.tokens += added;
        // Reasoning and the arguments of calls are left out, since not all are sent back.
        self.least_tokens += min_tokens(&response.text());

        let counted = response.usage.prompt_tokens();
        if counted > 0 {
            self.uncounted_margin = 0;
            self.last_count = (counted, self.least_tokens_sent);
            self.tokens = response.usage.total_tokens().min(u32::MAX.into());
            // This is the first response since a compaction, so its count replaces the estimate.
            if self.floor.is_some() && !self.compactable {
                self.floor = Some(counted);
            }
        }
        self.compactable = true;
        self.tokens_when_answered = self.tokens;
    }

    fn compact(&mut self, summary: &str, open_work: &str, state: &State) {
        let prompts = if state.are_prompts_answered() { &[] } else { state.prompts.as_slice() };
        self.parts = ContextUse {
            notes: state.background_notes.values().map(|text| estimate_tokens(text)).sum(),
            summary: estimate_tokens(summary) + estimate_tokens(open_work),
            prompts: prompts.iter().map(|text| estimate_tokens(text)).sum(),
            ..ContextUse::default()
        };
        if let Some(setup) = &state.setup {
            self.parts = self.parts.with_prefix(setup);
        }
        if declares_found_tools(state) {
            self.parts.tools += state.found_tools.iter().map(tool_tokens).sum::<u64>();
        }

        let kept_texts = prompts.iter().chain(state.background_notes.values()).map(String::as_str);
        self.least_tokens = kept_texts.chain([summary]).map(min_tokens).sum();
        self.tokens = self.parts.total();
        self.tokens_when_answered = self.tokens;
        self.uncounted_margin = 0;
        self.last_count = (0, 0);
        self.compactable = false;
        self.floor = Some(self.tokens);
    }
}

fn declares_found_tools(state: &State) -> bool {
    state.setup.as_ref().is_some_and(|setup| setup.declares_found_tools())
}

fn tool_tokens(tool: &ToolSpec) -> u64 {
    estimate_tokens(&tool.description) + estimate_tokens(&tool.schema.to_string())
}

fn block_tokens(block: &Block) -> u64 {
    match block {
        Block::Text { text, .. } => estimate_tokens(text),
        Block::Call(call) => estimate_tokens(&call.arguments),
        Block::Reasoning { native } => {
            native.values().filter_map(|value| value.as_str()).map(estimate_tokens).sum()
        }
    }
}
