//! The shared start of every request. Nothing in it is particular to a session, so that all
//! sessions with one model and mode share one cached prefix.

use troupe_core::config::EditTool;
use troupe_core::{ToolMode, ToolSpec};

use crate::{Toolbox, control};

impl Toolbox {
    /// The system prompt and the declared tools for `mode`.
    pub fn prefix(&self, mode: ToolMode, edit_tool: EditTool) -> (String, Vec<ToolSpec>) {
        let calling = match mode {
            ToolMode::Script | ToolMode::Both => include_str!("script_mode.md"),
            ToolMode::Direct => include_str!("direct_mode.md"),
        };
        let edit_tool = match edit_tool {
            EditTool::Edit => "Edit",
            EditTool::ApplyPatch => "ApplyPatch",
        };
        let system = include_str!("system.md")
            .replace("{calling}", calling.trim())
            .replace("{edit_tool}", edit_tool);

        let mut tools = Vec::new();
        if mode != ToolMode::Direct {
            tools.push(control::script_spec(self));
        }
        if mode != ToolMode::Script {
            tools.extend(self.specs());
        }
        tools.push(control::jobs_spec());
        (system.trim().into(), tools)
    }
}
