//! The checkout that a worktree is created from.

use std::path::{Path, PathBuf};

use troupe_core::{Worktree, text};

use super::branches::Branches;
use crate::command::git::Git;
use crate::command::runner::GitCommand;
use crate::command::status::CheckoutStatus;
use crate::error::{GitError, Result, failed_to};

/// How many uncommitted files a warning names.
const MAX_LISTED_FILES: usize = 5;
/// The git checkout that contains a project folder.
#[derive(Clone)]
pub struct SourceCheckout {
    /// The checkout's top-level folder.
    pub top: PathBuf,
    /// The commit at HEAD.
    pub head: String,
    /// The project folder, relative to `top`.
    project: PathBuf,
    /// This checkout's git folder.
    pub(crate) git_folder: PathBuf,
    /// The git folder that all the repository's checkouts share.
    pub(crate) common_folder: PathBuf,
    pub(crate) git: Git,
}

/// A command that reads a checkout's files. Git may run filters on them, and the LFS filter stores what it reads.
struct FileReader {
    command: GitCommand,
    /// Redirects LFS storage to the temporary folder.
    setting: String,
    _scratch: tempfile::TempDir,
}

impl SourceCheckout {
    /// Finds the checkout that contains `folder`. Fails unless there is one, with a commit.
    pub async fn discover(git: &Git, folder: &Path) -> Result<Self> {
        let args = ["rev-parse", "HEAD", "--show-toplevel", "--git-dir", "--git-common-dir"];
        let answer = git.command_in(folder).run(&args).await.map_err(|error| match error {
            GitError::Failed { said, .. } => {
                GitError::NoRepository { folder: folder.into(), said: text::first_line(&said, 200) }
            }
            other => other,
        })?;

        let mut lines = answer.lines();
        let head = lines.next().unwrap_or_default().into();
        let [top, git_folder, common_folder] = [(); 3].map(|()| {
            let path = folder.join(lines.next().unwrap_or_default());
            path.canonicalize().unwrap_or(path)
        });
        let project = folder.strip_prefix(&top).unwrap_or("".as_ref()).into();
        Ok(Self { top, head, project, git_folder, common_folder, git: git.clone() })
    }

    /// Returns the submodule at `path`, if it is checked out.
    pub(crate) async fn submodule(&self, path: &Path) -> Option<Self> {
        let top = self.top.join(path);
        if !top.join(".git").exists() {
            return None;
        }
        Self::discover(&self.git, &top).await.ok().filter(|inner| inner.top == top)
    }

    /// Returns the submodule at `path`, if it is checked out and has `commit`.
    pub(crate) async fn submodule_with(&self, path: &Path, commit: &str) -> Option<Self> {
        let inner = self.submodule(path).await?;
        let has_commit = inner.head == commit
            || self.git.command_in(&inner.top).succeeds(&["cat-file", "-e", commit]).await;
        has_commit.then_some(inner)
    }

    /// The repository's branches.
    pub fn branches(&self) -> Branches {
        Branches::new(self)
    }

    /// Plans a worktree from HEAD on `branch`, with a number appended if that name is taken. The worktree
    /// will merge the `wanted` branches that exist here. The caller chooses its folder later.
    pub async fn plan_worktree(&self, branch: &str, wanted: &[String]) -> Result<Worktree> {
        let taken = self.branches().list(&[branch, &format!("{branch}.*")]).await?;
        let mut free = branch.to_owned();
        for number in 2.. {
            if !taken.contains_key(&free) {
                break;
            }
            free = format!("{branch}.{number}");
        }

        let mut sources = wanted.to_vec();
        if !sources.is_empty() {
            let all = self.branches().list(&["troupe"]).await?;
            sources.retain(|source| all.contains_key(source));
        }

        Ok(Worktree {
            repository: self.top.clone(),
            folder: PathBuf::new(),
            project: self.project.clone(),
            branch: free,
            base: self.head.clone(),
            sources,
            setup: None,
            main_checkout: None,
            inherits_changes: false,
        })
    }

    /// Lists, for a message, the uncommitted files that a worktree from HEAD would lack.
    pub async fn describe_uncommitted(&self) -> Option<String> {
        let status = self.status().await.ok()?;
        let names = status.changed().map(|path| path.display());
        (!status.is_clean()).then(|| text::list(names, MAX_LISTED_FILES))
    }

    /// Reads the checkout's status without writing to the checkout.
    pub(crate) async fn status(&self) -> Result<CheckoutStatus> {
        let reader = self.file_reader()?;
        CheckoutStatus::read_with(&reader.command, &["-c", &reader.setting]).await
    }

    /// Whether `git apply` with `options` would succeed on `patch` here.
    pub(crate) async fn can_apply(&self, patch: &[u8], options: &[&str]) -> Result<bool> {
        let reader = self.file_reader()?;
        let check = ["-c", &reader.setting, "apply", "--check", "--whitespace=nowarn"];
        Ok(reader.command.run_with_input(&[&check, options].concat(), patch).await.is_ok())
    }

    fn file_reader(&self) -> Result<FileReader> {
        let scratch = tempfile::tempdir_in(self.git.private_folder("")?)
            .map_err(failed_to("make a temporary folder"))?;
        let folder = scratch.path();
        Ok(FileReader {
            command: self
                .git
                .command_in(&self.top)
                .allow_writes_offline(folder)
                .env("TMPDIR", folder),
            setting: format!("lfs.storage={}", folder.display()),
            _scratch: scratch,
        })
    }

    /// Lists the ignored files and folders. A folder ends with a slash.
    pub(crate) async fn ignored(&self) -> Result<Vec<PathBuf>> {
        let args = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
        self.git.command_in(&self.top).paths(&args).await
    }

    /// Returns the direct references as `COMMIT NAME` lines, and the symbolic ones as pairs of name and
    /// target. The stash and per-checkout references are left out.
    pub(crate) async fn references(&self) -> Result<(String, Vec<(String, String)>)> {
        let args = [
            "for-each-ref",
            "--format=%(objectname) %(refname) %(symref)",
            "refs/heads",
            "refs/tags",
            "refs/remotes",
            "refs/notes",
            "refs/replace",
        ];
        let mut direct = String::new();
        let mut symbolic = Vec::new();
        for line in self.git.command_in(&self.top).run(&args).await?.lines() {
            match line.rsplit_once(' ').unwrap_or_default() {
                (reference, "") => direct.extend([reference, "\n"]),
                (reference, target) => {
                    let name = reference.rsplit(' ').next().unwrap_or_default();
                    symbolic.push((name.into(), target.into()));
                }
            }
        }
        Ok((direct, symbolic))
    }
}
