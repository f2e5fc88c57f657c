//! Finding the folders above a project whose files apply to the project.

use std::path::Path;

/// The nearest folder, at or above `path`, that has a `.git`.
pub fn repository_root(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

/// The folders from the repository's root down to `project`. Outside a repository, only `project`.
pub fn folders_down_to(project: &Path) -> Vec<&Path> {
    let top = repository_root(project).unwrap_or(project);
    let mut folders: Vec<_> =
        project.ancestors().filter(|folder| folder.starts_with(top)).collect();
    folders.reverse();
    folders
}
