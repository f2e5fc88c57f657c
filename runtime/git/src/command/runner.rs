//! Builds and runs git commands in one folder.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bstr::ByteSlice;
use troupe_core::text;
use troupe_process::resources::{WorkKind, retry};
use troupe_process::{ExtraAccess, Program, WriteConfinement, run_and_capture};

use super::diff::{TreeChange, parse_tree_changes};
use super::git::Git;
use crate::error::{GitError, Result, failed_to};
use crate::lock::FileLock;

pub(crate) const TIMEOUT: Duration = Duration::from_mins(10);
pub(crate) const MAX_OUTPUT_BYTES: u64 = 1 << 30;
const FORCED_SETTINGS: [&str; 14] = [
    // No user is present to answer a hook or a passphrase prompt, and maintenance must not start in every worktree.
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "commit.gpgSign=false",
    "merge.verifySignatures=false",
    "gc.auto=0",
    "maintenance.auto=false",
    // These settings could reject valid changes, or make a command recurse into submodules.
    "core.safecrlf=false",
    "submodule.recurse=false",
    "core.quotePath=true",
    // The user's own git may be packing the references.
    "core.filesRefLockTimeout=10000",
    "core.packedRefsTimeout=10000",
    // A checkout is reused once its work is on a branch, so that branch must survive a power failure.
    "core.fsync=objects,reference",
    "core.fsyncMethod=batch",
    // Only this version lets a commit be fetched by its id.
    "protocol.version=2",
];
/// These variables would point git at the repository of the process that started Troupe, such as a hook.
const REPOSITORY_VARIABLES: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_NAMESPACE",
];

/// Runs git in one folder, confined to the folders that it may write.
#[derive(Clone)]
pub(crate) struct GitCommand {
    pub(crate) git: Git,
    pub(crate) folder: PathBuf,
    confinement: WriteConfinement,
    variables: Vec<(&'static str, OsString)>,
    lock: Option<Arc<File>>,
}

impl GitCommand {
    pub(super) fn new(git: Git, folder: PathBuf) -> Self {
        Self {
            git,
            folder,
            confinement: WriteConfinement::default(),
            variables: Vec::new(),
            lock: None,
        }
    }

    /// Allows writes to `folder`. The network is allowed too, since a filter such as LFS may fetch files.
    pub(crate) fn allow_writes(mut self, folder: &Path) -> Self {
        self.confinement.writable.push(folder.into());
        self.confinement.extra_access = ExtraAccess::NetworkAndSignals;
        self
    }

    /// Allows writes to `folder`, without the network.
    pub(crate) fn allow_writes_offline(mut self, folder: &Path) -> Self {
        self.confinement.writable.push(folder.into());
        self.confinement.extra_access = ExtraAccess::Attributes;
        self
    }

    /// Removes all write permissions, and the variables that point git at another repository or index.
    pub(crate) fn read_only(mut self) -> Self {
        self.variables.retain(|(name, _)| !REPOSITORY_VARIABLES.contains(name));
        Self { confinement: WriteConfinement::default(), ..self }
    }

    /// Keeps the repository and the index, but uses the checkout at `top` as the work tree.
    pub(crate) fn with_work_tree(self, top: &Path) -> Self {
        let git_folder = self.folder.join(".git");
        Self { folder: top.into(), ..self }.env("GIT_DIR", git_folder).env("GIT_WORK_TREE", top)
    }

    pub(crate) fn env(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().into()));
        self
    }

    /// Makes git inherit `lock`. Git outlives a crash of Troupe, and the lock must be held until git exits.
    pub(crate) fn with_lock(self, lock: &FileLock) -> Self {
        Self { lock: Some(lock.file().clone()), ..self }
    }

    /// Returns this command for the nested checkout at `path`. Git does not search above it for a repository.
    pub(crate) fn in_subfolder(&self, path: &Path) -> Self {
        let folder = self.folder.join(path);
        let ceiling = folder.parent().unwrap_or(&folder).to_owned();
        Self { folder, ..self.clone() }.env("GIT_CEILING_DIRECTORIES", ceiling)
    }

    /// Runs git and returns its output as text, without trailing newlines.
    pub(crate) async fn run(&self, args: &[&str]) -> Result<String> {
        Ok(to_trimmed_string(&self.bytes(args).await?))
    }

    pub(crate) async fn succeeds(&self, args: &[&str]) -> bool {
        self.bytes(args).await.is_ok()
    }

    pub(crate) async fn bytes(&self, args: &[&str]) -> Result<Vec<u8>> {
        self.run_with_file(args, None).await
    }

    /// Runs git and parses its output as NUL-terminated paths.
    pub(crate) async fn paths(&self, args: &[&str]) -> Result<Vec<PathBuf>> {
        Ok(fields(&self.bytes(args).await?).map(as_path).collect())
    }

    pub(crate) async fn run_with_input(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.run_with_file(args, self.git.input_file(Some(input)).await?).await
    }

    /// Runs git with NUL-terminated `paths` as input. Does nothing if there are no paths.
    pub(crate) async fn run_with_paths(&self, args: &[&str], paths: &[PathBuf]) -> Result<()> {
        let input = paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"]);
        if !paths.is_empty() {
            self.run_with_input(args, &bstr::concat(input)).await?;
        }
        Ok(())
    }

    pub(crate) async fn run_with_file(
        &self,
        args: &[&str],
        input: Option<File>,
    ) -> Result<Vec<u8>> {
        let output = self.output(args, input, MAX_OUTPUT_BYTES, TIMEOUT).await?;
        if output.status.success() {
            return Ok(output.stdout);
        }

        let said = text::clip(text::decode(&[output.stderr, output.stdout].concat()).trim(), 1000);
        let command = args.iter().find(|word| !word.starts_with('-') && !word.contains('='));
        Err(GitError::Failed { command: command.copied().unwrap_or_default().into(), said })
    }

    /// Lists the paths that differ between two commits or trees.
    pub(crate) async fn changes(&self, before: &str, after: &str) -> Result<Vec<TreeChange>> {
        let args = [
            "diff-tree",
            "-r",
            "-z",
            "--ignore-submodules=none",
            "--end-of-options",
            before,
            after,
        ];
        Ok(parse_tree_changes(&self.bytes(&args).await?))
    }

    pub(crate) async fn changed_paths(
        &self,
        before: &str,
        after: &str,
    ) -> Result<BTreeSet<PathBuf>> {
        Ok(self.changes(before, after).await?.into_iter().map(|change| change.path).collect())
    }

    /// Returns the patch from `before` to `after`, in the form that `git apply` accepts.
    pub(crate) async fn patch(&self, before: &str, after: &str) -> Result<Vec<u8>> {
        self.bytes(&["diff-tree", "--patch", "--binary", "--find-renames", before, after]).await
    }

    /// Like [`Self::patch`], but with each submodule's file changes in place of its commit change, which
    /// `git apply` would skip. Every path starts with `prefix`.
    pub(crate) async fn patch_with_submodules(
        &self,
        before: &str,
        after: &str,
        prefix: &Path,
    ) -> Result<Vec<u8>> {
        let [source, target] = [("src", "a"), ("dst", "b")].map(|(side, letter)| {
            format!("--{side}-prefix={}", Path::new(letter).join(prefix).join("").display())
        });
        // The lines that name a renamed file take no prefix.
        let renames = if prefix == Path::new("") { "--find-renames" } else { "--no-renames" };
        let options = ["diff-tree", "--patch", "--binary", "--ignore-submodules=all"];
        let args = [&options[..], &[renames, &source, &target, before, after]].concat();
        let mut patch = self.bytes(&args).await?;

        for TreeChange { path, before, after } in self.changes(before, after).await? {
            if let Some((before, after)) = before.zip(after)
                && before.is_submodule()
                && after.is_submodule()
            {
                let inner = self.in_subfolder(&path);
                let prefix = prefix.join(&path);
                // A submodule that is not checked out has no files to change.
                let inner_patch =
                    Box::pin(inner.patch_with_submodules(&before.id, &after.id, &prefix));
                patch.extend(inner_patch.await.unwrap_or_default());
            }
        }
        Ok(patch)
    }

    pub(crate) async fn is_ancestor(&self, commit: &str, later: &str) -> bool {
        self.succeeds(&["merge-base", "--is-ancestor", commit, later]).await
    }

    /// Whether `target` has `commit`'s version of every file that `commit` changed since their merge base.
    pub(crate) async fn contains_changes_of(&self, target: &str, commit: &str) -> bool {
        let compare = async {
            let merge_base = self.run(&["merge-base", commit, target]).await?;
            let changed = self.changed_paths(&merge_base, commit).await?;
            Result::<bool>::Ok(changed.is_disjoint(&self.changed_paths(target, commit).await?))
        };
        compare.await.unwrap_or(false)
    }

    pub(super) async fn output(
        &self,
        args: &[&str],
        input: Option<File>,
        max_bytes: u64,
        time: Duration,
    ) -> Result<std::process::Output> {
        let _slot = self.git.acquire_slot().await;
        let _permit = self.git.resources.acquire(WorkKind::Git).await;

        let running = async {
            let mut program = self.program();
            if WriteConfinement::is_supported() {
                retry(|| program.pre_exec.confine(&self.confinement)).await?;
            } else {
                let writes = !self.confinement.writable.is_empty();
                super::unconfined::disable_repository_programs(
                    &mut program,
                    self.program(),
                    writes,
                )
                .await?;
            }
            program.args(args);
            run_and_capture(program, input, max_bytes, time).await
        };

        running.await.map_err(|error| {
            if self.folder.exists() {
                return failed_to("run git")(error);
            }
            let reason = format!("{} is no longer there", self.folder.display());
            failed_to("run git")(io::Error::new(error.kind(), reason))
        })
    }

    fn program(&self) -> Program {
        let mut program = Program::new(self.git.program(), &self.folder);
        program.args(FORCED_SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        let is_redirection =
            |name: &OsStr| REPOSITORY_VARIABLES.iter().any(|listed| name == *listed);
        program.envs(self.git.env().iter().filter(|(name, _)| !is_redirection(name)));
        // `is_resource_shortage` matches git's messages, so they must not be translated.
        program.env("GIT_TERMINAL_PROMPT", "0").env("LANGUAGE", "en");
        program.envs(self.variables.iter().cloned());

        // In its own process group, git is not killed by Ctrl-C while it saves an agent's work.
        program.pre_exec.start_process_group();
        if let Some(lock) = &self.lock {
            program.pre_exec.keep_open(lock.clone());
        }
        program
    }
}

/// Whether Troupe sets `key` on every git command, which hides the user's value.
pub(crate) fn is_forced_setting(key: &str) -> bool {
    FORCED_SETTINGS
        .iter()
        .filter_map(|setting| setting.split_once('='))
        .any(|(forced, _)| forced.eq_ignore_ascii_case(key))
}

/// Splits the output of a command that was run with `-z`.
pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_str("\0").filter(|field| !field.is_empty())
}

pub(crate) fn as_path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

pub(crate) fn to_trimmed_string(output: &[u8]) -> String {
    String::from_utf8_lossy(output).trim_end_matches('\n').into()
}
