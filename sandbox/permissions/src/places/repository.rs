//! Finds a project's repository, and what git and builds must write outside the project's folder.
//!
//! An agent can write its own `.git` file, so what that file says is always verified.

use std::fs;
use std::path::{Path, PathBuf};

/// For each manifest name, what a build in a workspace member writes at the workspace's root. The
/// first output is a folder.
const WORKSPACE_FILES: [(&str, &[&str]); 2] = [
    ("Cargo.toml", &["target", "Cargo.lock"]),
    ("package.json", &["node_modules", "package-lock.json"]),
];

/// A git checkout, and the folder that holds its history.
#[derive(Clone, Debug, PartialEq)]
pub struct Repository {
    /// The root of the checkout.
    pub root: PathBuf,
    /// The folder that all of the repository's checkouts share.
    pub common_git_folder: PathBuf,
    /// Set for a worktree that Troupe made, which is a repository of its own.
    pub source: Option<WorktreeSource>,
}

/// What Troupe made a worktree from.
#[derive(Clone, Debug, PartialEq)]
pub struct WorktreeSource {
    /// The root of the user's own checkout.
    pub main_checkout: PathBuf,
    /// The folders that the worktree borrows git objects from. Its commands read them and never
    /// write them.
    pub borrowed_object_folders: Vec<PathBuf>,
}

impl Repository {
    /// Finds the repository that contains `folder`.
    pub fn discover(folder: &Path) -> Option<Self> {
        let top = folder
            .ancestors()
            .find(|ancestor| ancestor.join(".git").symlink_metadata().is_ok())?
            .to_owned();
        let marker = top.join(".git");
        if marker.symlink_metadata().ok()?.is_dir() {
            return Some(Self { root: top, common_git_folder: marker, source: None });
        }
        let git_folder = read_path_file(&marker, "gitdir: ")?;
        let parent = git_folder.parent()?;
        let common = parent.parent()?.to_owned();
        let is_inside_checkout = git_folder.starts_with(&top);

        // A linked worktree's git folder points back at the `.git` file.
        let is_linked = parent.ends_with("worktrees")
            && read_path_file(&git_folder.join("gitdir"), "") == Some(marker);
        if is_linked && common.join("objects").is_dir() && !is_inside_checkout {
            return Some(Self { root: top, common_git_folder: common, source: None });
        }

        let is_submodule = top
            .ancestors()
            .skip(1)
            .any(|ancestor| git_folder.starts_with(ancestor.join(".git/modules")));
        (is_submodule || is_inside_checkout).then_some(Self {
            root: top,
            common_git_folder: git_folder,
            source: None,
        })
    }

    /// The folders outside the repository that its git objects are read from.
    pub fn borrowed_object_folders(&self) -> &[PathBuf] {
        self.source.as_ref().map_or(&[], |source| &source.borrowed_object_folders)
    }

    /// The folder that git needs to write. In a worktree that Troupe made, this is the whole
    /// checkout.
    pub(super) fn git_writable_folder(&self) -> &Path {
        if self.source.is_some() { &self.root } else { &self.common_git_folder }
    }

    /// For a project in a subfolder, the build outputs of the workspaces that it is a member of.
    pub(super) fn workspace_build_outputs(&self, project: &Path) -> Vec<PathBuf> {
        let mut outputs = Vec::new();
        for folder in
            project.ancestors().skip(1).take_while(|ancestor| ancestor.starts_with(&self.root))
        {
            for (manifest, names) in WORKSPACE_FILES {
                if folder.join(manifest).is_file() && project.join(manifest).is_file() {
                    let _ = fs::create_dir(folder.join(names[0]));
                    outputs.extend(names.iter().map(|name| folder.join(name)));
                }
            }
        }
        // A repository can hold a link to anywhere.
        outputs.retain(|path| !path.is_symlink());
        outputs
    }
}
/// Reads a file that holds `prefix` and a path, and resolves that path from the file's folder.
fn read_path_file(file: &Path, prefix: &str) -> Option<PathBuf> {
    if !file.is_file() {
        return None;
    }
    let text = fs::read_to_string(file).ok()?;
    let path = text.strip_prefix(prefix)?.trim_end();
    file.parent()?.join(path).canonicalize().ok()
}
