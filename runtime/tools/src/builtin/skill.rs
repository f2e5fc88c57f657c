use schemars::JsonSchema;
use serde::Deserialize;
use troupe_core::text;
use troupe_permissions::Demand;

use crate::skills::{SKILL, SkillFile};
use crate::{Access, Context, Done, Tool, ToolError};

const LISTED_FILES: usize = 30;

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
        let path = context.workspace.skills.find(&name).map_err(ToolError::Failed)?.to_owned();
        context.permit(vec![Demand::Read(path.clone())]).await?;
        context
            .blocking(move |_| {
                let SkillFile { body, .. } = SkillFile::read(&path).map_err(ToolError::Failed)?;
                let folder = path.parent().unwrap_or(&path);
                let walk = ignore::WalkBuilder::new(folder)
                    .max_depth(Some(3))
                    .parents(false)
                    .sort_by_file_name(Ord::cmp)
                    .build();
                let files = walk
                    .flatten()
                    .map(ignore::DirEntry::into_path)
                    .filter(|it| it.is_file() && *it != path);
                let names = files.take(LISTED_FILES).filter_map(|it| {
                    Some(format!("\n{}", it.strip_prefix(folder).ok()?.display()))
                });
                let whole = format!(
                    "{body}\n\nThe skill's own files are in {}{}",
                    folder.display(),
                    String::from_iter(names)
                );
                Ok(Done::new(whole, text::count(body.lines().count(), "line")))
            })
            .await
    }
}
