//! The shared start of every request. Nothing in it is particular to a session, so that all
//! sessions with one model and mode share one cached prefix.

mod passages;

pub use passages::Passage;
use troupe_core::config::{EditTool, Profile};
use troupe_core::{CALL_TOOL, TOOL_SEARCH, ToolMode, ToolSpec, text};

use crate::Toolbox;
use crate::control::{self, JOBS, SCRIPT};

const SYSTEM: &str = include_str!("system.md");

fn advice_on_calling(mode: ToolMode) -> &'static str {
    match mode {
        ToolMode::Script | ToolMode::Both => include_str!("script_mode.md"),
        ToolMode::Direct => include_str!("direct_mode.md"),
    }
}

fn own_prompt(profile: &Profile) -> Option<&str> {
    profile.prompt.as_deref().filter(|it| !it.trim().is_empty())
}

/// A profile describes a tool that there is not.
#[derive(Debug, thiserror::Error)]
#[error("`tool_descriptions.{name}` in the model's profile names no tool{hint}")]
pub struct UnknownTool {
    name: String,
    hint: String,
}

impl Toolbox {
    /// The same tools, as `profile` describes them.
    pub fn described_by(&self, profile: &Profile) -> Result<Self, UnknownTool> {
        let (mut described, own) = (self.clone(), [SCRIPT, JOBS, CALL_TOOL]);
        for (name, description) in &profile.tool_descriptions {
            if !described.describe(name, description) && !own.contains(&name.as_str()) {
                let meant = text::nearest(name, self.names().chain(own));
                let hint = meant.map(|it| format!("; did you mean {it}?")).unwrap_or_default();
                return Err(UnknownTool { name: name.clone(), hint });
            }
        }
        Ok(described)
    }

    /// The system prompt and the declared tools for `mode`.
    pub fn prefix(&self, mode: ToolMode, profile: &Profile) -> (String, Vec<ToolSpec>) {
        let calling = profile.calling.as_deref().unwrap_or(advice_on_calling(mode));
        let edit_tool = match profile.edit_tool {
            EditTool::Edit => "Edit",
            EditTool::ApplyPatch => "ApplyPatch",
        };
        let system = [
            own_prompt(profile).unwrap_or(SYSTEM),
            profile.extra_prompt.as_deref().unwrap_or_default(),
        ]
        .map(str::trim)
        .join("\n\n")
        .replace("{calling}", calling.trim())
        .replace("{edit_tool}", edit_tool);

        let described = |name| profile.tool_descriptions.get(name).map(String::as_str);
        let mut tools = Vec::new();
        if mode != ToolMode::Direct {
            tools.push(control::script_spec(self, described(SCRIPT)));
        }
        if mode != ToolMode::Script {
            tools.extend(self.specs());
            if !self.declares_late
                && self.access(TOOL_SEARCH).is_some()
                && self.access(CALL_TOOL).is_none()
            {
                tools.push(control::call_tool_spec(described(CALL_TOOL)));
            }
        }
        tools.push(control::jobs_spec(described(JOBS)));
        (system.trim().into(), tools)
    }
}
