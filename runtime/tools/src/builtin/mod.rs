//! The built-in tools.
//!
//! To add a tool, implement [`Tool`](crate::Tool) in `NAME.rs`, write its description for the model
//! in `NAME.md`, and list it here. `ls.rs` is a short example.
//!
//! The doc comments on the fields of a tool's input and value are sent to the model, so keep them
//! short. Use `//` for a remark that the model should not see.

mod apply_patch;
pub(crate) mod ask_user;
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
mod web_search;

use crate::toolbox::Toolbox;

impl Default for Toolbox {
    /// The built-in tools, in the order in which they are declared to the model.
    fn default() -> Self {
        Self::empty()
            .with_builtin(read::Read)
            .with_builtin(grep::Grep)
            .with_builtin(glob::Glob)
            .with_builtin(ls::Ls)
            .with_builtin(create::Create)
            .with_builtin(edit::Edit)
            .with_builtin(apply_patch::ApplyPatch)
            .with_builtin(execute::Execute)
            .with_builtin(todo_write::TodoWrite)
            .with_builtin(task::Task)
            .with_builtin(tool_search::ToolSearch)
            .with_builtin(fetch_url::FetchUrl)
            .with_builtin(web_search::WebSearch)
            .with_builtin(skill::Skill)
            .with_builtin(ask_user::AskUser)
    }
}
