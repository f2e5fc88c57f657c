use schemars::JsonSchema;
use serde::Deserialize;
use troupe_core::text;
use troupe_permissions::Demand;

use crate::skills::SKILL;
use crate::{Access, Context, Done, Tool, ToolError};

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
    const ASKS_LEAVE: bool = true;

    async fn run(
        &self,
        Input { name }: Input,
        context: Context,
    ) -> Result<Done<String>, ToolError> {
        let skill = context.workspace.skills.find(&name).map_err(ToolError::Failed)?.clone();
        context.permit(vec![Demand::Read(skill.path.clone())]).await?;
        let whole = context.blocking(move |_| skill.read(None).map_err(ToolError::Failed)).await?;
        let summary = text::count(whole.lines().count(), "line");
        Ok(Done::new(whole, summary))
    }
}
