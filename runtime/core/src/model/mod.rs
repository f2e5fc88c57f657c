//! What is known about a model, what is sent to it, and what comes back.

mod cache;
mod failure;
mod prices;
mod profile;
mod response;
mod setup;
mod task_kind;
mod usage;

pub use self::cache::{
    CacheBreakCause, CacheCheck, CacheStats, CacheStatus, RequestFingerprint, RequestPart,
};
pub use self::failure::{Failure, FailureKind, ProviderFault};
pub use self::prices::{Prices, RENEWAL_OUTPUT_TOKENS};
pub use self::profile::{
    Api, CacheLifetime, EditTool, Fraction, ModelFamily, ModelTier, OptionalRule, Profile,
    ProfilePatch, ThinkingMode,
};
pub use self::response::{ArgumentFormat, Block, FinishReason, ModelResponse, ToolCall};
pub use self::setup::{
    CALL_TOOL, Effort, ModelName, RequestPrefix, TOOL_SEARCH, ToolMode, ToolSpec,
};
pub use self::task_kind::TaskKind;
pub use self::usage::{Spend, Usage};
