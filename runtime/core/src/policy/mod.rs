//! The data that says what an agent may do: autonomy levels, permission rules, sandbox settings and
//! hooks. Other crates enforce it.

mod autonomy;
pub mod claude_rules;
mod confinement;
mod hook;
mod hook_matcher;
mod restrictions;
mod rule;

pub use self::autonomy::Autonomy;
pub use self::claude_rules::SettingsOwner;
pub use self::confinement::{ConfigPath, ConfinementConfig, ConfinementMode, NetworkMode};
pub use self::hook::{Hook, HookPoint};
pub use self::hook_matcher::HookMatcher;
pub use self::restrictions::{HookSet, PinnedFiles, Restrictions, StoredRule};
pub use self::rule::{InvalidRule, PermissionRule, Permissions, SettingsFormat, troupe_tool_name};
