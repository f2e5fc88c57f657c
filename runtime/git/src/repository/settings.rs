//! Derives a worktree's git config from its source repository's.

use std::collections::HashMap;
use std::path::Path;

use troupe_permissions::{CommitSigning, is_git_setting_true};

use super::source::SourceCheckout;
use crate::command::runner::{fields, is_forced_setting};
use crate::error::Result;

/// These keys describe how a repository is stored or watched, which differs in a worktree.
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
/// A worktree's index is reused without the rest of its repository, and must show every change. Its
/// objects are few and short-lived, so they need no maintenance.
const WORKTREE_SETTINGS: [(&str, &str); 7] = [
    ("core.bare", "false"),
    ("core.logallrefupdates", "true"),
    ("core.splitindex", "false"),
    ("core.ignorestat", "false"),
    ("core.fsmonitor", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
];
/// The committer, if the user has configured none.
const DEFAULT_IDENTITY: [(&str, &str); 2] =
    [("user.name", "Troupe"), ("user.email", "troupe@localhost")];

/// A source repository's settings, adapted for a worktree.
pub(crate) struct SourceSettings {
    /// The entries of the worktree's config file.
    pub(crate) copied: Vec<(String, String)>,
    /// How commits are signed, if they are.
    pub(crate) signing: Option<CommitSigning>,
    pub(crate) hooks_path: Option<String>,
    pub(crate) is_sparse: bool,
}

impl SourceSettings {
    /// Copies the repository's own settings. Included files are referenced, not copied, since they may be
    /// hidden from commands. So are the files that the user's config includes for this repository alone.
    pub(crate) async fn read(source: &SourceCheckout) -> Result<Self> {
        let args = ["config", "--list", "-z", "--show-origin"];
        let listed = source.git.command_in(&source.top).bytes(&args).await?;
        let listed = Vec::from_iter(fields(&listed).map(String::from_utf8_lossy));
        let own_files =
            [source.common_folder.join("config"), source.git_folder.join("config.worktree")];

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
            let file = source.top.join(file);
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
        let has_address = source.git.env().contains_key(std::ffi::OsStr::new("EMAIL"));
        let identity = DEFAULT_IDENTITY
            .into_iter()
            .filter(|(key, _)| !values.contains_key(key) && !has_address);
        let added = WORKTREE_SETTINGS.into_iter().chain([version]).chain(identity);
        for (key, value) in Vec::from_iter(added) {
            copied.retain(|(other, _)| other != key);
            copied.push((key.into(), value.into()));
        }

        Ok(Self {
            copied,
            signing: is_git_setting_true(&values, "commit.gpgsign")
                .then(|| CommitSigning::from_git_config(&values, source.git.user_home())),
            hooks_path: values.get("core.hookspath").map(|path| (*path).into()),
            is_sparse: is_git_setting_true(&values, "core.sparsecheckout"),
        })
    }
}

/// Whether `file`, whose settings directly follow an include of `path`, is the included file.
fn is_included(path: &str, file: &Path) -> bool {
    file.ends_with(path.trim_start_matches("~/").trim_start_matches("./"))
}

fn is_same_file(real: &Path, other: &Path) -> bool {
    real == other
        || real.file_name() == other.file_name()
            && other.canonicalize().is_ok_and(|other| other == real)
}
