//! The checkout that a worktree is made from.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use troupe_core::{Worktree, text};
use troupe_permissions::{CommitSigning, is_git_setting_true};

use crate::command::{GitCommand, fields, is_forced_setting};
use crate::error::{Result, cannot};
use crate::status::CheckoutStatus;
use crate::{Branches, Git, GitError};

/// How many uncommitted files a warning names.
const NAMED_FILES: usize = 5;
/// These describe how a repository is stored or watched, which differs in a worktree.
const STORAGE_KEYS: [&str; 10] = [
    "core.bare",
    "core.worktree",
    "core.repositoryformatversion",
    "extensions.refstorage",
    "extensions.worktreeconfig",
    "extensions.relativeworktrees",
    "extensions.preciousobjects",
    "maintenance.strategy",
    "lfs.storage",
    "core.logallrefupdates",
];
/// A worktree's index is reused alone and must show every change. Its objects are few, and short-lived.
const WORKTREE_SETTINGS: [(&str, &str); 7] = [
    ("core.bare", "false"),
    ("core.logallrefupdates", "true"),
    ("core.splitindex", "false"),
    ("core.ignorestat", "false"),
    ("core.fsmonitor", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
];
/// Who commits, where git has not been told.
const DEFAULT_IDENTITY: [(&str, &str); 2] =
    [("user.name", "Troupe"), ("user.email", "troupe@localhost")];

/// Where a folder stands in its repository.
#[derive(Clone)]
pub struct SourceCheckout {
    /// The top of its checkout.
    pub top: PathBuf,
    /// The commit that it is at.
    pub head: String,
    /// The folder's own place there.
    place: PathBuf,
    /// The git folder of this checkout, and the one that all the repository's checkouts share.
    pub(crate) git_folder: PathBuf,
    pub(crate) common_folder: PathBuf,
    pub(crate) git: Git,
}

/// A repository's settings, as a worktree of it gets them.
pub(crate) struct SourceSettings {
    /// For the worktree's own config.
    pub(crate) copied: Vec<(String, String)>,
    /// How commits are signed, if they are.
    pub(crate) signing: Option<CommitSigning>,
    pub(crate) hooks_path: Option<String>,
    pub(crate) is_sparse: bool,
}

/// Git that reads a checkout's files. It may run a filter on them, and that of LFS stores what it reads.
struct FileReader {
    command: GitCommand,
    /// Sends that to a temporary folder.
    setting: String,
    _scratch: tempfile::TempDir,
}

impl SourceCheckout {
    /// Fails unless `folder` is in a repository with a commit.
    pub async fn of(git: &Git, folder: &Path) -> Result<Self> {
        let args = ["rev-parse", "HEAD", "--show-toplevel", "--git-dir", "--git-common-dir"];
        let answer = git.at(folder).run(&args).await.map_err(|error| match error {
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
        let place = folder.strip_prefix(&top).unwrap_or("".as_ref()).into();
        Ok(Self { top, head, place, git_folder, common_folder, git: git.clone() })
    }

    /// Its submodule at `path`, if that is filled.
    pub(crate) async fn submodule(&self, path: &Path) -> Option<Self> {
        let top = self.top.join(path);
        if !top.join(".git").exists() {
            return None;
        }
        Self::of(&self.git, &top).await.ok().filter(|inner| inner.top == top)
    }

    /// The same, if it has `commit`.
    pub(crate) async fn submodule_with(&self, path: &Path, commit: &str) -> Option<Self> {
        let inner = self.submodule(path).await?;
        let has_commit = inner.head == commit
            || self.git.at(&inner.top).succeeds(&["cat-file", "-e", commit]).await;
        has_commit.then_some(inner)
    }

    /// The branches of its repository.
    pub fn branches(&self) -> Branches {
        Branches::of(self)
    }

    /// Plans a worktree from HEAD, on `branch` or, if that is taken, on one like it. It is to start from
    /// those of the `wanted` branches that this repository has. Its folder is yet to be chosen.
    pub async fn plan(&self, branch: &str, wanted: &[String]) -> Result<Worktree> {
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
            project: self.place.clone(),
            branch: free,
            base: self.head.clone(),
            sources,
            setup: None,
            main_checkout: None,
            inherits_changes: false,
        })
    }

    /// The files whose changes a worktree from HEAD would lack, in words, if there are any.
    pub async fn describe_uncommitted(&self) -> Option<String> {
        let status = self.status().await.ok()?;
        let names = status.changed().map(|path| path.display());
        (!status.is_clean()).then(|| text::list(names, NAMED_FILES))
    }

    /// How it differs from its HEAD. Nothing in it is written.
    pub(crate) async fn status(&self) -> Result<CheckoutStatus> {
        let reader = self.file_reader()?;
        CheckoutStatus::read_with(&reader.command, &["-c", &reader.setting]).await
    }

    /// Whether `git apply` would take `patch` here, with these `options`.
    pub(crate) async fn accepts(&self, patch: &[u8], options: &[&str]) -> Result<bool> {
        let reader = self.file_reader()?;
        let check = ["-c", &reader.setting, "apply", "--check", "--whitespace=nowarn"];
        Ok(reader.command.feed(&[&check, options].concat(), patch).await.is_ok())
    }

    fn file_reader(&self) -> Result<FileReader> {
        let scratch = tempfile::tempdir_in(self.git.private_folder("")?)
            .map_err(cannot("make a temporary folder"))?;
        let folder = scratch.path();
        Ok(FileReader {
            command: self.git.at(&self.top).writing_offline(folder).env("TMPDIR", folder),
            setting: format!("lfs.storage={}", folder.display()),
            _scratch: scratch,
        })
    }

    /// Its ignored files and folders. A folder ends with a slash.
    pub(crate) async fn ignored(&self) -> Result<Vec<PathBuf>> {
        let args = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
        self.git.at(&self.top).paths(&args).await
    }

    /// Its references, each as a commit and a name, and the symbolic ones, each as a name and a target.
    /// The stash and a checkout's own state are left out.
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
        for line in self.git.at(&self.top).run(&args).await?.lines() {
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

    /// The repository's own settings are copied. Files that it includes are named instead, since they may
    /// be hidden from commands. So are those that the user's config includes for this repository alone.
    pub(crate) async fn settings(&self) -> Result<SourceSettings> {
        let args = ["config", "--list", "-z", "--show-origin"];
        let listed = self.git.at(&self.top).bytes(&args).await?;
        let listed = Vec::from_iter(fields(&listed).map(String::from_utf8_lossy));
        let own_files =
            [self.common_folder.join("config"), self.git_folder.join("config.worktree")];
        let mut copied = Vec::<(String, String)>::new();
        let mut values = HashMap::new();
        let mut includer = None;
        for [origin, setting] in listed.as_chunks().0 {
            // A key with no value is true.
            let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
            if origin.starts_with("command line") && is_forced_setting(key) {
                continue;
            }
            values.insert(key, value);
            let Some(file) = origin.strip_prefix("file:") else { continue };
            let file = self.top.join(file);
            let is_own = own_files.iter().any(|own| is_same_file(own, &file));
            let is_include = key.starts_with("include") && key.ends_with(".path");
            if includer.take().is_some_and(|includer| is_included(includer, &file)) {
                copied.push(("include.path".into(), file.to_string_lossy().into()));
            }
            if is_include && (is_own || key.starts_with("includeif.")) {
                includer = Some(value);
            } else if is_own && !STORAGE_KEYS.contains(&key) {
                copied.push((key.into(), value.into()));
            }
        }
        let has_extensions = copied.iter().any(|(key, _)| key.starts_with("extensions."));
        let version = ("core.repositoryformatversion", if has_extensions { "1" } else { "0" });
        let has_address = self.git.env().contains_key(std::ffi::OsStr::new("EMAIL"));
        let identity = DEFAULT_IDENTITY
            .into_iter()
            .filter(|(key, _)| !values.contains_key(key) && !has_address);
        let added = WORKTREE_SETTINGS.into_iter().chain([version]).chain(identity);
        for (key, value) in Vec::from_iter(added) {
            copied.retain(|(other, _)| other != key);
            copied.push((key.into(), value.into()));
        }
        Ok(SourceSettings {
            copied,
            signing: is_git_setting_true(&values, "commit.gpgsign")
                .then(|| CommitSigning::of(&values, self.git.user_home())),
            hooks_path: values.get("core.hookspath").map(|path| (*path).into()),
            is_sparse: is_git_setting_true(&values, "core.sparsecheckout"),
        })
    }
}

/// Whether `file`, whose settings come straight after an include of `path`, is the one that it names.
fn is_included(path: &str, file: &Path) -> bool {
    file.ends_with(path.trim_start_matches("~/").trim_start_matches("./"))
}

fn is_same_file(real: &Path, other: &Path) -> bool {
    real == other
        || real.file_name() == other.file_name()
            && other.canonicalize().is_ok_and(|other| other == real)
}
