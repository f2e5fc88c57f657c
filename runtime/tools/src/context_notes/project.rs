//! A first look at the project, which saves the model the requests that it would spend on one.

use std::fs;

use troupe_core::{Note, NoteKind, text};

use super::take_while_fitting;
use super::toolchains::{self, ProjectTop};
use crate::workspace::Workspace;

/// A folder with more entries is read only this far, so that the first request is not delayed.
const MAX_ENTRIES: usize = 1000;
const NAMES_BYTES: usize = 340;
const TOOLCHAINS_BYTES: usize = 260;

/// The note with the project's top-level files, and its toolchains and tests where those show them.
pub fn project_note(workspace: &Workspace) -> Option<Note> {
    let mut names = Vec::new();
    let mut entry_count = 0;
    for entry in fs::read_dir(&workspace.root).ok()?.flatten().take(MAX_ENTRIES) {
        entry_count += 1;
        if entry.file_name() == ".git" || workspace.permissions.is_unreadable(&entry.path()) {
            continue;
        }
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        let name = entry.file_name().to_string_lossy().replace(char::is_control, "?");
        names.push(if is_folder { name + "/" } else { name });
    }
    if names.is_empty() {
        return None;
    }

    // Folders say the most about a project, and hidden files the least.
    names.sort_by_cached_key(|name| (name.starts_with('.'), !name.ends_with('/'), name.clone()));
    let shown_count = take_while_fitting(&names, NAMES_BYTES).len();
    let mut text = format!("Top level: {}", text::list(&names, shown_count));
    if entry_count == MAX_ENTRIES {
        text += ", at least";
    }

    let toolchains = toolchains::describe(&ProjectTop { workspace, names: &names });
    for line in take_while_fitting(&toolchains, TOOLCHAINS_BYTES) {
        text.extend(["\n", line]);
    }
    Some(Note::new(NoteKind::Project, text))
}
