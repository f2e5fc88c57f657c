//! The model, system prompt and tools that every request of a session begins with.

use std::fmt::{self, Display};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::parse::{ParseError, keywords, serde_as_text};

keywords! {
    /// How the model calls tools.
    ToolMode {
        /// Only from Scripts. `Script` and `Jobs` are the only declared tools.
        Script = "script",
        /// As ordinary tool calls.
        Direct = "direct",
        /// From Scripts and as ordinary tool calls.
        Both = "both",
    }
}

keywords! {
    /// How long the model reasons. Each model accepts a subset.
    #[non_exhaustive]
    Effort {
        /// No reasoning.
        None = "none",
        /// The lowest effort that still reasons.
        Minimal = "minimal",
        /// Low effort.
        Low = "low",
        /// Medium effort.
        Medium = "medium",
        /// High effort.
        High = "high",
        /// More than high effort.
        ExtraHigh = "xhigh",
        /// The highest effort.
        Max = "max",
    }
}

/// A model's name: `PROVIDER/MODEL`, where `MODEL` may contain slashes, or `auto` for the router.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ModelName {
    provider: String,
    model: String,
}

impl ModelName {
    const AUTO: &str = "auto";

    /// Returns the name `auto`, which lets the router choose.
    pub fn auto() -> Self {
        Self { provider: Self::AUTO.into(), model: String::new() }
    }

    /// Whether the name is `auto`.
    pub fn is_auto(&self) -> bool {
        self.model.is_empty()
    }

    /// Returns the part before the first slash.
    pub fn provider(&self) -> &str {
        &self.provider
    }

    /// Returns the provider's own name for the model.
    pub fn model(&self) -> &str {
        &self.model
    }
}

impl Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_auto() {
            return f.write_str(Self::AUTO);
        }
        write!(f, "{}/{}", self.provider, self.model)
    }
}

impl FromStr for ModelName {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.trim().split_once('/') {
            Some((provider, model)) if !provider.is_empty() && !model.is_empty() => {
                Ok(Self { provider: provider.into(), model: model.into() })
            }
            None if text.trim().eq_ignore_ascii_case(Self::AUTO) => Ok(Self::auto()),
            _ => Err(ParseError::new(text, "PROVIDER/MODEL, such as anthropic/claude-opus-5-5")),
        }
    }
}
serde_as_text!(ModelName);

/// The start of every request. It is journalled, so that neither a resume nor an upgrade changes
/// the cached prefix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RequestPrefix {
    /// The model.
    pub model: ModelName,
    /// The reasoning effort. If unset, the provider decides.
    pub effort: Option<Effort>,
    /// How the model calls tools.
    pub tool_mode: ToolMode,
    /// The system prompt.
    pub system: String,
    /// The declared tools.
    pub tools: Vec<ToolSpec>,
    /// The only tools that the model may call, if the agent's type limits them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed: Option<Vec<String>>,
    /// Whether the provider is asked to stream what it would otherwise buffer: a call's input, and
    /// GPT's reasoning. This changes the declared tools, to which signed reasoning is bound.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub streams_eagerly: bool,
}

/// The name of the tool that finds the tools that are not declared up front.
pub const TOOL_SEARCH: &str = "ToolSearch";
/// The name of the tool that calls found tools, on an API that cannot declare them later.
pub const CALL_TOOL: &str = "CallTool";

impl RequestPrefix {
    /// Whether the tools that the model finds are declared to it through its API.
    #[doc(hidden)]
    pub fn declares_found_tools(&self) -> bool {
        self.tool(TOOL_SEARCH).is_some() && self.tool(CALL_TOOL).is_none()
    }

    /// Returns the declared tool called `name`.
    pub fn tool(&self, name: &str) -> Option<&ToolSpec> {
        self.tools.iter().find(|tool| tool.name == name)
    }
}

/// A tool as it is declared to the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolSpec {
    /// The name that the model calls the tool by.
    pub name: String,
    /// The description that the model reads.
    pub description: String,
    /// The JSON Schema of the tool's input.
    pub schema: Value,
    /// The input field that a raw-text call fills, if the tool takes such calls.
    pub text_field: Option<String>,
    /// Whether the tool changes nothing, and so may run concurrently with other read-only tools.
    pub read_only: bool,
}
