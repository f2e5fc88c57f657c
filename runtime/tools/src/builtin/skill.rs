use schemars::JsonSchema;
use serde::Deserialize;
use troupe_context::skills::SKILL;
use troupe_core::text;
use troupe_permissions::PermissionRequest;
use troupe_process::resources::WorkKind;

use crate::error::ToolError;
use crate::toolbox::{Access, Context, Tool, ToolOutput, permission};

pub(super) struct Skill;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    // Models that know other harnesses send `skill`.
    #[serde(alias = "skill")]
    name: String,
}

impl Tool for Skill {
    type Input = Input;
    type Value = String;
    const NAME: &'static str = SKILL;
    const DESCRIPTION: &'static str = include_str!("skill.md");
    const ACCESS: Access = Access::Reads;
    const ON_DEMAND: bool = true;
    const CHECKS_OWN_PERMISSIONS: bool = true;

    async fn run(
        &self,
        Input { name }: Input,
        context: Context,
    ) -> Result<ToolOutput<String>, ToolError> {
        let skill = context.workspace.skills.find(&name).map_err(ToolError::Failed)?.clone();
        permission::require(&context, vec![PermissionRequest::Read(skill.path.clone())]).await?;

        let read = move |_: &Context| skill.read(None).map_err(ToolError::Failed);
        let instructions = context.run_blocking(WorkKind::FileTool, read).await?;
        let summary = text::count(instructions.lines().count(), "line");
        Ok(ToolOutput::new(instructions, summary))
    }
}
