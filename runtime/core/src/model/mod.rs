//! What is known about a model, what is sent to it, and what comes back.

mod cache;
mod failure;
mod prices;
mod profile;
mod response;
mod setup;
mod task_kind;
mod usage;

pub use self::cache::{CacheCheck, CacheTally, Finding, Fingerprint, Part, Rewrite};
pub use self::failure::{Failure, FailureKind, ProviderFault};
pub use self::prices::{Prices, RENEWAL_OUTPUT_TOKENS};
pub use self::profile::{
    Api, EditTool, Family, Lifetime, Profile, ProfilePatch, Share, Thinking, Tier,
};
pub use self::response::{Block, CallForm, Reply, Stop, ToolCall};
pub use self::setup::{CALL_TOOL, Effort, ModelName, Setup, TOOL_SEARCH, ToolMode, ToolSpec};
pub use self::task_kind::TaskKind;
pub use self::usage::{Tally, Usage};
