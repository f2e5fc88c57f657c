//! A model's capabilities, conventions and prices. The config supplies the values for each model.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Effort, Prices, TaskKind, ToolMode};

/// Declares [`Profile`] with its defaults, and [`ProfilePatch`] with the same fields as options.
macro_rules! profile {
    ($($(#[$doc:meta])* $field:ident: $type:ty = $default:expr,)+) => {
        /// How to use a model. The defaults are cautious, to suit an unknown model.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub struct Profile { $($(#[$doc])* pub $field: $type,)+ }

        impl Default for Profile {
            fn default() -> Self {
                Self { $($field: $default,)+ }
            }
        }

        /// An entry of a `[models]` table, which overrides some fields of a [`Profile`].
        #[derive(Clone, Debug, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct ProfilePatch { $($field: Option<$type>,)+ }

        impl ProfilePatch {
            /// Replaces each field of `profile` that this patch sets.
            pub fn apply(&self, profile: &mut Profile) {
                $(if let Some(value) = &self.$field { profile.$field.clone_from(value) })+
            }
        }
    };
}

profile! {
    /// The family whose conventions the model follows, whichever provider serves it.
    family: ModelFamily = ModelFamily::Other,
    /// The context window: the most input tokens that the model accepts.
    window: u64 = 128_000,
    /// The output limit to ask for. If unset, the provider decides, where the API allows that.
    output_tokens: Option<u64> = None,
    /// The most that the model writes when no limit is asked for, which a budget must reserve.
    output_ceiling: Option<u64> = None,
    /// How the model calls tools.
    tool_mode: ToolMode = ToolMode::Direct,
    /// The editing tool that the prompt recommends.
    edit_tool: EditTool = EditTool::Edit,
    /// Replaces the system prompt.
    prompt: Option<String> = None,
    /// Replaces the system prompt's advice on batching calls.
    calling: Option<String> = None,
    /// Text that is appended to the system prompt.
    extra_prompt: Option<String> = None,
    /// Replacement descriptions, by tool name.
    tool_descriptions: BTreeMap<String, String> = BTreeMap::new(),
    /// The supervisor's rules that do not apply to the model.
    disabled_rules: Vec<OptionalRule> = Vec::new(),
    /// The API on which the model accepts tools that are declared after the first request, if any.
    late_tools: Option<Api> = None,
    /// The reasoning effort, unless the user sets one.
    effort: Option<Effort> = None,
    /// The efforts that the model accepts. Empty if unknown.
    efforts: Vec<Effort> = Vec::new(),
    /// How the Messages API is asked for the model's reasoning.
    thinking: ThinkingMode = ThinkingMode::Adaptive,
    /// Whether the model accepts images.
    vision: bool = false,
    /// Fields that are added to the JSON body of every request.
    body: Map<String, Value> = Map::new(),
    /// The model's prices.
    prices: Option<Prices> = None,
    /// How long the provider keeps an unused cache entry.
    cache_lifetime: CacheLifetime = CacheLifetime(Duration::from_mins(5)),
    /// Whether reading an entry renews it, so that a small request can keep one alive.
    keep_alive: bool = false,
    /// The model's place in its vendor's range, which the router uses if it has no measurements.
    tier: ModelTier = ModelTier::Medium,
    /// The model's measured pass rate for each kind of task.
    success: BTreeMap<TaskKind, Fraction> = BTreeMap::new(),
}

/// A line of models with common conventions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelFamily {
    /// Needs cache markers.
    Claude,
    /// Takes a cache key, and has its own name for the output limit.
    Gpt,
    /// Needs a thought signature on its calls.
    Gemini,
    /// Needs `reasoning_content` on every message of its own.
    Deepseek,
    /// Needs the same as DeepSeek.
    Kimi,
    /// Needs nothing special.
    Other,
}

/// A rule of the supervisor that a profile can turn off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OptionalRule {
    /// An answer is sent back if nothing has been run since the last change.
    UncheckedChanges,
    /// An answer is sent back if the last check failed.
    FailedCheck,
    /// An answer is sent back if to-dos are open.
    OpenTodos,
}

/// The way of editing files that a model was trained on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum EditTool {
    /// Replace a string.
    Edit,
    /// Apply a patch.
    ApplyPatch,
}

/// The Messages API's kinds of thinking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ThinkingMode {
    /// The request sets an effort.
    Adaptive,
    /// The request sets an effort, and must ask for a summary to get any text.
    Summarized,
    /// The request sets a budget of tokens.
    Budget,
}

/// How long an unused cache entry lives. It is more than zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct CacheLifetime(#[serde(deserialize_with = "crate::parse::positive_duration")] Duration);

impl From<CacheLifetime> for Duration {
    fn from(lifetime: CacheLifetime) -> Self {
        lifetime.0
    }
}

/// A model API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    /// Anthropic Messages.
    Messages,
    /// OpenAI Responses.
    Responses,
    /// Chat Completions.
    Chat,
}

/// Where a model stands in its vendor's range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelTier {
    /// Fast and cheap.
    Small,
    /// For everyday work.
    Medium,
    /// The strongest.
    Large,
}

/// A number from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Fraction(pub(crate) f64);

impl TryFrom<f64> for Fraction {
    type Error = &'static str;

    fn try_from(share: f64) -> Result<Self, Self::Error> {
        if (0.0..=1.0).contains(&share) {
            Ok(Self(share))
        } else {
            Err("it is a share, from 0 to 1")
        }
    }
}
