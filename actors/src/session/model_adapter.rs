//! A model and its toolbox, as a session's core sees them.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;
use troupe_context::agent_type::AgentTypes;
use troupe_core::model::Profile;
use troupe_core::rules::OutputCapacity;
use troupe_core::turn::ToolAvailability;
use troupe_core::{JOBS, Note, RequestPrefix, SCRIPT, ToolSpec};
use troupe_session::{ControlTool, SessionModel, ToolKind};
use troupe_tools::control::{ScriptInput, parse_jobs_request};
use troupe_tools::delegate::TASK;
use troupe_tools::{Access, Workspace, context_notes, server};

use super::opening::ResolvedModel;

pub(super) struct ModelAdapter {
    pub(super) model: Arc<ResolvedModel>,
    pub(super) workspace: Arc<Workspace>,
    pub(super) agent_types: Arc<AgentTypes>,
}

impl SessionModel for ModelAdapter {
    fn setup(&self) -> &Arc<RequestPrefix> {
        &self.model.setup
    }

    fn profile(&self) -> &Profile {
        &self.model.profile
    }

    fn output(&self) -> OutputCapacity {
        self.model.model.output_limits(&self.model.setup, &self.model.profile)
    }

    fn offered(&self, tool: &str) -> ToolAvailability {
        self.model.toolbox.availability(tool)
    }

    fn tool_kind(&self, tool: &str) -> ToolKind {
        match self.model.toolbox.access(tool) {
            Some(Access::Reads) => ToolKind::Reads,
            Some(Access::WritesFiles) => ToolKind::WritesFiles,
            Some(Access::Delegates) => ToolKind::Delegates,
            _ => ToolKind::Other,
        }
    }

    fn can_run_again(&self, tool: &str, may_have_acted: bool) -> bool {
        if tool.starts_with(server::PREFIX) {
            !may_have_acted
        } else {
            self.model.toolbox.is_resumable(tool)
        }
    }

    fn parse_control_tool(&self, tool: &str, input: &Value) -> Option<Result<ControlTool, String>> {
        let parsed = match tool {
            SCRIPT => ScriptInput::parse(input.clone()).map(|input| ControlTool::Script {
                source: input.script,
                background: input.background,
            }),
            JOBS => parse_jobs_request(input.clone()).map(ControlTool::Jobs),
            _ => return None,
        };
        Some(parsed.map_err(|error| error.to_string()))
    }

    fn skills_note(&self) -> Option<(Note, ToolSpec)> {
        self.workspace.skills.note(&*self.model.toolbox)
    }

    fn agent_types_note(&self) -> Option<Note> {
        self.model.toolbox.access(TASK)?;
        self.agent_types.note()
    }

    fn servers_note(&self, previous: Option<&str>) -> Option<Note> {
        context_notes::mcp_servers_note(&self.model.toolbox, &self.workspace, previous)
    }
}

impl fmt::Debug for ModelAdapter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.model.setup.model.fmt(formatter)
    }
}
