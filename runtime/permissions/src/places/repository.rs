//! What git, and a build, must write outside a project's own folder.
//!
//! An agent can write its `.git` file, so nothing here takes that file's word.

use std::fs;
use std::path::{Path, PathBuf};

use troupe_core::Worktree;

/// What a build in a member of a workspace writes at its top, beside a manifest of this name.
const WORKSPACE_FILES: [(&str, &[&str]); 2] = [
    ("Cargo.toml", &["target", "Cargo.lock"]),
    ("package.json", &["node_modules", "package-lock.json"]),
];

/// A checkout, and where its history is.
#[derive(Clone, Debug, PartialEq)]
pub struct Repository {
    /// The top of the checkout.
    pub top: PathBuf,
    /// The folder that all of the repository's checkouts share.
    pub common: PathBuf,
    /// For a worktree of Troupe's: its own folder in that one, and the folder that holds its branch.
    share: Option<(PathBuf, PathBuf)>,
}

impl Repository {
    /// The one that `folder` is in.
    pub fn of(folder: &Path) -> Option<Self> {
        let top =
            folder.ancestors().find(|it| it.join(".git").symlink_metadata().is_ok())?.to_owned();
        let marker = top.join(".git");
        if marker.symlink_metadata().ok()?.is_dir() {
            return Some(Self { top, common: marker, share: None });
        }
        let named = |file: &Path, prefix: &str| {
            let text = fs::read_to_string(Some(file).filter(|it| it.is_file())?).ok()?;
            file.parent()?.join(text.strip_prefix(prefix)?.trim_end()).canonicalize().ok()
        };
        let own = named(&marker, "gitdir: ")?;
        let is_linked =
            own.parent()?.ends_with("worktrees") && named(&own.join("gitdir"), "") == Some(marker);
        let is_submodule =
            top.ancestors().skip(1).any(|it| own.starts_with(it.join(".git/modules")));
        match own.parent()?.parent()?.to_owned() {
            common if is_linked && common.join("objects").is_dir() && !own.starts_with(&top) => {
                Some(Self { top, common, share: None })
            }
            _ => (is_submodule || own.starts_with(&top)).then_some(Self {
                top,
                common: own,
                share: None,
            }),
        }
    }

    /// That of a worktree which Troupe has made, or is about to, for one branch.
    pub fn of_worktree(worktree: &Worktree) -> Option<Self> {
        let common = Self::of(&worktree.repository)?.common;
        let own = common.join("worktrees").join(worktree.folder.file_name()?);
        let references = Path::new("refs/heads").join(&worktree.branch).parent()?.to_owned();
        Some(Self { top: worktree.folder.clone(), common, share: Some((own, references)) })
    }

    /// The history, if only a part of it may be written.
    pub(super) fn elsewhere(&self) -> Option<&PathBuf> {
        self.share.as_ref().map(|_| &self.common)
    }

    /// What git writes to commit. From a worktree of Troupe's, that is no more than it must.
    pub fn for_commits(&self) -> Vec<PathBuf> {
        let Some((own, references)) = &self.share else { return vec![self.common.clone()] };
        // Git locks a reference with a file beside it, and removes folders that it finds empty.
        let folders = [self.common.join(references), self.common.join("logs").join(references)];
        if !self.common.join("reftable").exists() {
            folders.iter().for_each(|folder| drop(fs::create_dir_all(folder)));
        }
        let shared = ["objects", "lfs", "reftable", "rr-cache"].map(|name| self.common.join(name));
        [own.clone()].into_iter().chain(folders).chain(shared).collect()
    }

    /// For a project in a sub-folder: the outputs of the workspaces that it is a member of.
    pub(super) fn for_builds(&self, project: &Path) -> Vec<PathBuf> {
        let mut outputs = Vec::new();
        for folder in project.ancestors().skip(1).take_while(|it| it.starts_with(&self.top)) {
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
