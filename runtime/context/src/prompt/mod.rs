//! The text that every request starts with.
//!
//! None of it depends on the session, so all sessions with one model and mode share a cached
//! prefix.

mod sections;

pub use sections::{PromptSection, sections};
use troupe_core::ToolMode;
use troupe_core::model::{EditTool, Profile};

/// The default description of the `Script` tool.
pub const SCRIPT_DESCRIPTION: &str = include_str!("script_tool.md");
/// The default description of the `Jobs` tool.
pub const JOBS_DESCRIPTION: &str = include_str!("jobs_tool.md");
/// The default description of the `CallTool` tool.
pub const CALL_TOOL_DESCRIPTION: &str = include_str!("call_tool.md");
/// Asks a read-only agent to answer with a plan.
pub const PLANNING: &str = include_str!("planning.md");

pub(crate) const EXPLORER: &str = include_str!("explorer.md");
const SYSTEM: &str = include_str!("system.md");

/// Builds the system prompt for a model with `profile` that calls tools in `mode`.
pub fn system_prompt(mode: ToolMode, profile: &Profile) -> String {
    let base = custom_prompt(profile).unwrap_or(SYSTEM).trim();
    let extra = profile.extra_prompt.as_deref().unwrap_or_default().trim();
    let calling = profile.calling.as_deref().unwrap_or(calling_advice(mode));
    let edit_tool = match profile.edit_tool {
        EditTool::Edit => "Edit",
        EditTool::ApplyPatch => "ApplyPatch",
    };

    let template = format!("{base}\n\n{extra}");
    template.replace("{calling}", calling.trim()).replace("{edit_tool}", edit_tool).trim().into()
}

fn calling_advice(mode: ToolMode) -> &'static str {
    match mode {
        ToolMode::Script | ToolMode::Both => include_str!("script_mode.md"),
        ToolMode::Direct => include_str!("direct_mode.md"),
    }
}

fn custom_prompt(profile: &Profile) -> Option<&str> {
    profile.prompt.as_deref().filter(|prompt| !prompt.trim().is_empty())
}
