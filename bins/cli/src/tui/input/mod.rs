//! The widgets that take input: the editor with its completion and history, and menus.

mod completion;
mod editor;
mod external_editor;
mod file_list;
mod history;
mod images;
mod key;
mod list;
mod menu;

pub(crate) use completion::{Completion, Suggestion};
pub(crate) use editor::Editor;
pub(crate) use external_editor::edit_in_external_editor;
pub(crate) use file_list::FileList;
pub(crate) use history::History;
pub(crate) use images::image_paths;
pub(crate) use key::Key;
pub(crate) use menu::{Menu, MenuItem, TypingMode};
