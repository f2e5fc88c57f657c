//! Names a task's git branch.

use troupe_core::{Digest, text};

const MAX_SLUG_CHARS: usize = 60;

/// Returns the branch of a task. For any task id, the name is valid and no other id gets it.
pub fn branch_name(fleet: &str, task: &str) -> String {
    let words = task
        .split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
        .filter(|word| !word.is_empty());
    let slug = Vec::from_iter(words).join("-");
    match text::head(&slug, MAX_SLUG_CHARS) {
        slug if slug == task => format!("troupe/{fleet}/{slug}"),
        "" => format!("troupe/{fleet}/task--{:.8}", Digest::of(task).to_string()),
        slug => format!("troupe/{fleet}/{slug}--{:.8}", Digest::of(task).to_string()),
    }
}
