//! What git, and a build, must write outside a project's own folder.
//!
//! An agent can write its `.git` file, so nothing here takes that file's word.

use std::fs;
use std::path::{Path, PathBuf};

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
    /// Set for a worktree of Troupe's, which is a repository of its own.
    pub source: Option<WorktreeSource>,
}

/// What a worktree of Troupe's was made from.
#[derive(Clone, Debug, PartialEq)]
pub struct WorktreeSource {
    /// The top of the user's own checkout.
    pub main_checkout: PathBuf,
    /// The folders that it borrows git's objects from, which its commands read and never write.
    pub borrowed: Vec<PathBuf>,
}

impl Repository {
    /// The one that `folder` is in.
    pub fn of(folder: &Path) -> Option<Self> {
        let top =
            folder.ancestors().find(|it| it.join(".git").symlink_metadata().is_ok())?.to_owned();
        let marker = top.join(".git");
        if marker.symlink_metadata().ok()?.is_dir() {
            return Some(Self { top, common: marker, source: None });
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
                Some(Self { top, common, source: None })
            }
            _ => (is_submodule || own.starts_with(&top)).then_some(Self {
                top,
                common: own,
                source: None,
            }),
        }
    }

    /// The folders elsewhere that its history is read from.
    pub fn borrowed(&self) -> &[PathBuf] {
        self.source.as_ref().map_or(&[], |source| &source.borrowed)
    }

    /// What git writes. In a worktree of Troupe's, it may change files anywhere in the checkout.
    pub(super) fn for_git(&self) -> &Path {
        if self.source.is_some() { &self.top } else { &self.common }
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
