//! The built-in tools. To add one, write its file and its description, and list it here.

mod apply_patch;
mod ask_user;
mod create;
mod edit;
mod execute;
mod fetch_url;
mod glob;
mod grep;
mod ls;
mod read;
mod skill;
mod task;
mod todo_write;
mod tool_search;

use crate::Toolbox;

pub(crate) fn add_all(toolbox: Toolbox) -> Toolbox {
    toolbox
        .with(read::Read)
        .with(grep::Grep)
        .with(glob::Glob)
        .with(ls::Ls)
        .with(create::Create)
        .with(edit::Edit)
        .with(apply_patch::ApplyPatch)
        .with(execute::Execute)
        .with(todo_write::TodoWrite)
        .with(task::Task)
        .with(tool_search::ToolSearch)
        .with(fetch_url::FetchUrl)
        .with(skill::Skill)
        .with(ask_user::AskUser)
}
