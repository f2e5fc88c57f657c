//! A model's response, in a form common to all providers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{CacheCheck, Usage};

/// One complete response of a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ModelResponse {
    /// The response's content, in order.
    pub blocks: Vec<Block>,
    /// Why the response ended.
    pub stop: FinishReason,
    /// The tokens that the request and the response used.
    pub usage: Usage,
    /// The cost in US dollars, if known.
    pub cost_usd: Option<f64>,
    /// The US dollars that the prompt cache saved. A first write to the cache makes this negative.
    #[serde(default, skip_serializing_if = "super::cache::is_zero")]
    pub saved_usd: f64,
    /// How the request used the prompt cache. Unset for a custom provider, which encodes its own
    /// requests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache: Option<CacheCheck>,
    /// Whether this is a refusal that is left out of the history, together with the turn that it
    /// answered. The runtime sets this.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withdrawn: bool,
}

impl ModelResponse {
    /// Creates a finished response with no token counts and an unknown cost.
    pub fn new(blocks: impl IntoIterator<Item = Block>) -> Self {
        Self {
            blocks: blocks.into_iter().collect(),
            stop: FinishReason::Finished,
            usage: Usage::default(),
            cost_usd: None,
            saved_usd: 0.0,
            cache: None,
            withdrawn: false,
        }
    }

    /// Sets why the response ended.
    pub fn with_stop(self, stop: FinishReason) -> Self {
        Self { stop, ..self }
    }

    /// Sets the token counts.
    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// Sets the cost in US dollars, unless the response already has a cost.
    pub fn with_default_cost(self, cost_usd: Option<f64>) -> Self {
        Self { cost_usd: self.cost_usd.or(cost_usd), ..self }
    }

    /// Returns the visible text.
    pub fn text(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match block {
            Block::Text { text, .. } => Some(text.as_str()),
            Block::Reasoning { .. } | Block::Call(_) => None,
        });
        texts.collect()
    }

    /// Returns the tool calls, including truncated calls. A withdrawn refusal has none.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        let blocks = if self.withdrawn { &[] } else { self.blocks.as_slice() };
        blocks.iter().filter_map(|block| match block {
            Block::Call(call) => Some(call),
            Block::Text { .. } | Block::Reasoning { .. } => None,
        })
    }
}

/// A part of a response.
///
/// `native` holds what only the model that wrote the block can read back: signatures, encrypted
/// reasoning, item ids. It is stored unchanged and never sent to another model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    /// Text for the user.
    Text {
        /// The text.
        text: String,
        /// Provider-specific data, which is sent back only to the model that wrote it.
        #[serde(default, skip_serializing_if = "Map::is_empty")]
        native: Map<String, Value>,
    },
    /// The model's reasoning.
    Reasoning {
        /// Provider-specific data, which is sent back only to the model that wrote it.
        native: Map<String, Value>,
    },
    /// A tool call.
    Call(ToolCall),
}

impl Block {
    /// Creates a text block.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), native: Map::new() }
    }

    /// Creates a call of `tool` with JSON input.
    pub fn call(tool: impl Into<String>, input: &Value) -> Self {
        Self::Call(ToolCall {
            name: tool.into(),
            arguments: input.to_string(),
            ..ToolCall::default()
        })
    }
}

/// A tool call as the model wrote it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolCall {
    /// The provider's id for the call.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The input, unparsed, since it may be malformed.
    pub arguments: String,
    /// How to read `arguments`.
    pub form: ArgumentFormat,
    /// Whether the output limit truncated the call. A truncated call is never run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut: bool,
    /// Provider-specific data, which is sent back only to the model that wrote it.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub native: Map<String, Value>,
}

impl ToolCall {
    /// Parses the input. Raw text becomes the value of `text_field`.
    pub fn parse_input(&self, text_field: Option<&str>) -> serde_json::Result<Map<String, Value>> {
        match (self.form, text_field) {
            (ArgumentFormat::Text, Some(field)) => {
                Ok(Map::from_iter([(field.to_owned(), self.arguments.as_str().into())]))
            }
            _ if matches!(self.arguments.trim(), "" | "null") => Ok(Map::new()),
            _ => serde_json::from_str(&self.arguments),
        }
    }
}

/// How a call's arguments are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ArgumentFormat {
    /// As a JSON object.
    #[default]
    Json,
    /// As raw text.
    Text,
}

/// Why a response ended. Providers misreport whether tools should run, so only the response's calls
/// decide that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FinishReason {
    /// The model had finished.
    Finished,
    /// The output limit or the context window truncated the response.
    Cut,
    /// The model or the provider's filter declined.
    Refused,
}
