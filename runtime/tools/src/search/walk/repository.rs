//! What a search needs to know about a repository, besides its `.gitignore` files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::ByteSlice;

use super::rules::IgnoreRules;
use crate::toolbox::Context;

const GIT_TIMEOUT: Duration = Duration::from_mins(2);
const MAX_OUTPUT_BYTES: u64 = 512 << 20;

pub(super) struct RepositorySettings {
    /// The top of the checkout.
    pub(super) top: PathBuf,
    /// `core.excludesFile`, or its default.
    excludes_file: Option<PathBuf>,
    ignores_case: bool,
}

impl RepositorySettings {
    /// Loads the settings of the repository that contains `folder`, if any. Git itself is asked,
    /// because settings can come from many files.
    pub(super) async fn load(folder: &Path, context: &Context) -> Option<Self> {
        let top = folder.ancestors().find(|folder| is_top(folder))?;
        let host_env = &context.workspace.host_env;
        let config_home = host_env.var("XDG_CONFIG_HOME").filter(|path| path.is_absolute());
        let config_home =
            config_home.map(Path::to_owned).or_else(|| Some(host_env.var("HOME")?.join(".config")));
        let mut repository = Self {
            top: top.into(),
            excludes_file: config_home.map(|folder| folder.join("git/ignore")),
            ignores_case: false,
        };

        let query = ["config", "-z", "--get-regexp", r"^core\.(excludesfile|ignorecase)$"];
        for setting in run_git(top, &query, context).await.unwrap_or_default().split_str("\0") {
            // A key with no value is true.
            let (key, value) = setting.split_once_str("\n").unwrap_or((setting, b"true"));
            if key == b"core.ignorecase" {
                let false_words = ["", "0", "false", "no", "off"];
                repository.ignores_case =
                    !false_words.iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()));
            } else if key == b"core.excludesfile" {
                let path = Path::new(OsStr::from_bytes(value));
                repository.excludes_file = match path.strip_prefix("~") {
                    Ok(rest) => host_env.var("HOME").map(|home| home.join(rest)),
                    Err(_) => Some(top.join(path)),
                };
            }
        }
        Some(repository)
    }

    /// The ignore rules that have lower precedence than every `.gitignore`.
    pub(super) fn rules(&self, context: &Context) -> IgnoreRules {
        let mut rules = IgnoreRules::new(self.ignores_case);
        if let Some(file) = &self.excludes_file {
            rules.add_file(file, &self.top, context);
        }
        if let Some(git_dir) = git_folder(&self.top) {
            // A linked worktree shares the file with the main one.
            let common = path_in(&git_dir.join("commondir"), "").unwrap_or(git_dir);
            rules.add_file(&common.join("info/exclude"), &self.top, context);
        }
        rules
    }
}

/// Whether `folder` is the top of a checkout. Like git, this ignores a `.git` that is not valid.
pub(super) fn is_top(folder: &Path) -> bool {
    git_folder(folder).is_some_and(|git_dir| git_dir.join("HEAD").symlink_metadata().is_ok())
}

/// The paths in git's index below `folder`, relative to `folder`, each ending with a NUL.
pub(super) async fn tracked_paths(folder: &Path, context: &Context) -> Option<Vec<u8>> {
    run_git(folder, &["ls-files", "-z"], context).await
}

fn git_folder(top: &Path) -> Option<PathBuf> {
    let marker = top.join(".git");
    if marker.is_dir() { Some(marker) } else { path_in(&marker, "gitdir: ") }
}

/// Reads the path that follows `prefix` in `file`. The path may be relative to the file's folder.
fn path_in(file: &Path, prefix: &str) -> Option<PathBuf> {
    let metadata = file.metadata().ok()?;
    if !metadata.is_file() || metadata.len() >= 1 << 16 {
        return None;
    }
    let bytes = std::fs::read(file).ok()?;
    let path = bytes.strip_prefix(prefix.as_bytes())?.trim_ascii_end();
    Some(file.parent()?.join(OsStr::from_bytes(path)))
}

/// Returns git's output, or `None` if git is missing or rejects the repository.
async fn run_git(folder: &Path, arguments: &[&str], context: &Context) -> Option<Vec<u8>> {
    let git = &context.workspace.host_env.git;
    let running = git.run_read_only(folder, arguments, None, MAX_OUTPUT_BYTES, GIT_TIMEOUT);
    let output = context.cancel.run_until_cancelled(running).await?.ok()?;
    output.status.success().then_some(output.stdout)
}
