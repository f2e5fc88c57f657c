//! A first look at the project, which saves the model the requests that it would spend on one.

use std::fs;
use std::path::Path;

use troupe_context::folders::folders_down_to;
use troupe_core::{Note, NoteKind, text};

use super::take_while_fitting;
use super::toolchains::{self, ListedFolder};
use crate::workspace::Workspace;

/// A folder with more entries is read only this far, so that the first request is not delayed.
const MAX_ENTRIES: usize = 1000;
const NAMES_BYTES: usize = 340;
const TOOLCHAINS_BYTES: usize = 260;

/// The note with the project's top-level files, and its toolchains and tests where those show them.
pub fn project_note(workspace: &Workspace) -> Option<Note> {
    let top = list_folder(workspace, &workspace.root);
    let shown_count = take_while_fitting(&top.names, NAMES_BYTES).len();
    let mut text = format!("Top level: {}", text::list(&top.names, shown_count));
    match top.names.len() {
        0 => text += "empty",
        MAX_ENTRIES => text += ", at least",
        _ => {}
    }

    // A project that is a sub-folder of its repository may be built from a folder above it.
    let mut toolchains = toolchains::describe(&top);
    let mut folders_above = folders_down_to(&workspace.root).into_iter().rev().skip(1);
    let mut way_up = String::new();
    while toolchains.is_empty()
        && let Some(folder) = folders_above.next()
    {
        way_up += "../";
        toolchains = toolchains::describe(&list_folder(workspace, folder));
    }
    let place = if way_up.is_empty() { String::new() } else { format!(" in {way_up}") };
    let lines = Vec::from_iter(toolchains.iter().map(|line| format!("Toolchain{place}: {line}")));
    for line in take_while_fitting(&lines, TOOLCHAINS_BYTES) {
        text.extend(["\n", line]);
    }
    let has_facts = !top.names.is_empty() || !lines.is_empty();
    has_facts.then(|| Note::new(NoteKind::Project, text))
}

fn list_folder<'a>(workspace: &'a Workspace, folder: &'a Path) -> ListedFolder<'a> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let visible = entries.filter(|entry| {
        entry.file_name() != ".git" && !workspace.permissions.is_unreadable(&entry.path())
    });
    let mut names = Vec::new();
    for entry in visible.take(MAX_ENTRIES) {
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        let name = entry.file_name().to_string_lossy().replace(char::is_control, "?");
        names.push(if is_folder { name + "/" } else { name });
    }

    // Folders say the most about a project, and hidden files the least.
    names.sort_by_cached_key(|name| (name.starts_with('.'), !name.ends_with('/'), name.clone()));
    ListedFolder { workspace, folder, names }
}
