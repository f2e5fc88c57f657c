//! How full the model's window is: its own last count, and an estimate of what came since.

use serde::{Deserialize, Serialize};

use super::State;
use crate::text::tokens;
use crate::{Block, Event, Setup, ToolSpec};

const IMAGE_TOKENS: u64 = 2500;

/// The size of the next request.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Context {
    /// All of it.
    pub tokens: u64,
    /// The system prompt and the tools.
    pub prefix: u64,
    /// Whether it holds anything that a summary would replace.
    pub compactable: bool,
    /// The size that the last compaction left, as the provider counted it once it could.
    pub floor: Option<u64>,
}

impl Context {
    /// The context after `event`. `state` has not had that yet.
    pub(super) fn after(mut self, event: &Event, state: &State) -> Self {
        let images = |count: usize| count as u64 * IMAGE_TOKENS;
        match event {
            Event::Configured(setup) => {
                let prefix = prefix_tokens(setup);
                self.tokens = self.tokens.saturating_sub(self.prefix) + prefix;
                (self.prefix, self.floor) = (prefix, None);
            }
            Event::Prompt { text, .. } => {
                self.tokens += tokens(text);
                if state.task_over {
                    (self.compactable, self.floor) = (true, None);
                }
            }
            Event::Note(note) => self.tokens += tokens(&note.text) + images(note.images.len()),
            Event::ToolsFound { tools }
                if state.setup.as_ref().is_some_and(|it| it.declares_late()) =>
            {
                self.tokens += tools.iter().map(tool_tokens).sum::<u64>();
            }
            Event::ToolResult { call, output, .. } if call.parent().is_none() => {
                self.tokens += tokens(&output.text) + images(output.images.len());
            }
            Event::Response(reply) if reply.usage.prompt_tokens() > 0 => {
                let counted = reply.usage.prompt_tokens();
                self.floor = self.floor.map(|floor| if self.compactable { floor } else { counted });
                (self.tokens, self.compactable) =
                    (reply.usage.total_tokens().min(u32::MAX.into()), true);
            }
            Event::Response(reply) => {
                self.tokens += reply.blocks.iter().map(block_tokens).sum::<u64>();
                self.compactable = true;
            }
            Event::Compacted { summary, standing, .. } => {
                let prompts = state.prompts.iter().filter(|_| !state.has_answered());
                let kept = state.background.values().chain(prompts).chain([summary, standing]);
                self.tokens = self.prefix + kept.map(|text| tokens(text)).sum::<u64>();
                (self.compactable, self.floor) = (false, Some(self.tokens));
            }
            _ => {}
        }
        self
    }
}

fn prefix_tokens(setup: &Setup) -> u64 {
    tokens(&setup.system) + setup.tools.iter().map(tool_tokens).sum::<u64>()
}

fn tool_tokens(tool: &ToolSpec) -> u64 {
    tokens(&tool.description) + tokens(&tool.schema.to_string())
}

fn block_tokens(block: &Block) -> u64 {
    match block {
        Block::Text { text, .. } => tokens(text),
        Block::Call(call) => tokens(&call.arguments),
        Block::Reasoning { native } => {
            native.values().filter_map(|it| it.as_str()).map(tokens).sum()
        }
    }
}
