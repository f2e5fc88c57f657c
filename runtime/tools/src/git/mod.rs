//! Worktrees and merges, through the `git` command.
//!
//! A repository's settings can name programs, and an agent at `high` can write those settings. So hooks are off,
//! and git is confined to what the job at hand must write.

mod contents;
mod merge;
mod programs;
mod status;
mod transfer;
mod worktree;

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use self::status::Status;
pub use merge::{Conflict, Merged, merge};
pub use transfer::{bundle, drop_branch, drop_work, fetched, unbundle};
use troupe_core::{Worktree, disk, text};
use troupe_permissions::Repository;
use troupe_process::{Confinement, Program, Reach};
pub use worktree::{Checkout, has_branch, make, plan, settle};

use crate::program_output::output_of;
use crate::resources::{WorkKind, retry};
use crate::{CheckFailed, Machine};

const DEADLINE: Duration = Duration::from_mins(10);
const MAX_OUTPUT_BYTES: u64 = 256 << 20;
/// Nobody is there for a hook or a passphrase, and housekeeping must not start in a hundred worktrees.
const UNATTENDED: [&str; 7] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=true",
    "commit.gpgSign=false",
    "merge.verifySignatures=false",
    "gc.auto=0",
    "maintenance.auto=false",
];
/// These would point git at the repository of whatever started us, such as a hook.
const REDIRECTIONS: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

/// Why a worktree could not be made, or branches could not be joined.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GitError {
    /// The folder is not in a repository with a commit.
    #[error("a worktree needs a git repository with a commit, and {} is not in one ({said})", folder.display())]
    NoRepository {
        /// The folder.
        folder: PathBuf,
        /// What git said.
        said: String,
    },
    /// Git failed.
    #[error("`git {command}` failed: {said}")]
    Failed {
        /// Its sub-command.
        command: String,
        /// What it said.
        said: String,
    },
    /// Git could not be run, or a file could not be written.
    #[error("cannot {doing}: {source}")]
    Io {
        /// What was being done.
        doing: &'static str,
        /// Why not.
        source: io::Error,
    },
    /// The branches that it was to start from do not merge.
    #[error("it cannot start from the branches that it needs: {0}")]
    Conflict(Conflict),
    /// The command that prepares a worktree failed.
    #[error("the worktree's setup command {0}")]
    Setup(CheckFailed),
    /// The worktree was no longer wanted.
    #[error("interrupted while the worktree was being set up")]
    Interrupted,
}

fn cannot(doing: &'static str) -> impl Fn(io::Error) -> GitError {
    move |source| GitError::Io { doing, source }
}

/// Git, in one folder.
#[derive(Clone, Copy)]
struct Git<'a> {
    machine: &'a Machine,
    folder: &'a Path,
    /// The worktree that it may write, with what a commit there takes. With none, it can only read.
    worktree: Option<&'a Worktree>,
}

impl<'a> Git<'a> {
    fn reading(machine: &'a Machine, folder: &'a Path) -> Self {
        Self { machine, folder, worktree: None }
    }

    fn within(machine: &'a Machine, worktree: &'a Worktree) -> Self {
        Self { machine, folder: &worktree.folder, worktree: Some(worktree) }
    }

    /// What it prints, less the last newline.
    async fn run(self, args: &[&str]) -> Result<String, GitError> {
        self.run_with(args, |git| git).await
    }

    async fn succeeds(self, args: &[&str]) -> bool {
        self.run(args).await.is_ok()
    }

    async fn has_branch(self, branch: &str) -> bool {
        self.succeeds(&["show-ref", "--verify", "--quiet", &format!("refs/heads/{branch}")]).await
    }

    /// Runs a command that makes a commit, as the user if git knows who that is.
    async fn committing(self, args: &[&str]) -> Result<String, GitError> {
        let is_known =
            self.succeeds(&["-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT"]).await;
        let ours = ["AUTHOR", "COMMITTER"].into_iter().filter(|_| !is_known).flat_map(|role| {
            [
                (format!("GIT_{role}_NAME"), "Troupe"),
                (format!("GIT_{role}_EMAIL"), "troupe@localhost"),
            ]
        });
        let ours = Vec::from_iter(ours);
        self.run_with(args, |git| git.envs(ours)).await
    }

    /// Runs a command that enters a worktree or a branch in the repository, or takes one out. Two of
    /// those at once can read each other's half-written files, in one process or in two.
    async fn administering(
        self,
        args: &[&str],
        folder: impl AsRef<OsStr>,
        last: &[&str],
    ) -> Result<String, GitError> {
        let _ours = self.machine.worktrees.lock().await;
        let place =
            self.machine.worktrees_folder().map_err(cannot("make the worktrees' folder"))?;
        let writable = vec![repository(self.folder)?.common, place.clone()];
        let _lock = lock(place.join(".lock")).await?;
        let confinement = Confinement::new(writable, Reach::Attributes);
        self.run_in(confinement, args, |git| git.arg(folder).args(last)).await
    }

    async fn run_with(
        self,
        args: &[&str],
        more: impl FnOnce(&mut Program) -> &mut Program,
    ) -> Result<String, GitError> {
        let mut confinement = Confinement::default();
        if let Some(worktree) = self.worktree {
            let shared = Repository::of_worktree(worktree)
                .ok_or_else(|| unknown_layout(&worktree.repository))?;
            // A filter such as LFS's may have files to fetch.
            confinement = Confinement::new(shared.for_commits(), Reach::Others);
            confinement.writable.push(worktree.folder.clone());
        }
        self.run_in(confinement, args, more).await
    }

    async fn run_in(
        self,
        confinement: Confinement,
        args: &[&str],
        more: impl FnOnce(&mut Program) -> &mut Program,
    ) -> Result<String, GitError> {
        let _slot = self.machine.git_slots.acquire().await;
        let _permit = self.machine.resources.acquire(WorkKind::Git).await;
        let mut git =
            command(self.machine, self.folder, &confinement).await.map_err(cannot("run git"))?;
        more(git.args(args));
        let output = output_of(git, MAX_OUTPUT_BYTES, DEADLINE).await.map_err(cannot("run git"))?;
        if output.status.success() {
            return Ok(text::decode(&output.stdout).trim_end_matches('\n').into());
        }
        let said = text::clip(text::decode(&[output.stderr, output.stdout].concat()).trim(), 1000);
        Err(GitError::Failed { command: args.first().copied().unwrap_or_default().into(), said })
    }
}

/// Whether what git `said` means that the machine ran short, so that the same may work later.
pub fn tells_of_shortage(said: &str) -> bool {
    let codes = [libc::ENOSPC, libc::EDQUOT, libc::EMFILE, libc::ENFILE, libc::EAGAIN];
    let words = codes.map(|code| io::Error::from_raw_os_error(code).to_string());
    // Rust adds the number to the system's own words.
    let mut words = words.iter().filter_map(|words| words.split(" (os error").next());
    // Git gives no cause when it cannot write a ref or its index.
    let of_git = ["Out of diskspace", "couldn't write", "unable to write"];
    words.any(|words| said.contains(words)) || of_git.iter().any(|words| said.contains(words))
}

/// Git in `folder`, with no arguments of its own yet.
pub(crate) async fn command(
    machine: &Machine,
    folder: &Path,
    confinement: &Confinement,
) -> io::Result<Program> {
    let plain = || {
        let path = machine.find_program("git").unwrap_or("/usr/bin/git".into());
        let mut git = Program::new(&path, folder);
        git.args(UNATTENDED.iter().flat_map(|setting| ["-c", setting]));
        let env = machine.env.iter().filter(|(name, _)| !REDIRECTIONS.iter().any(|it| name == it));
        // Its messages are read for a shortage, so they must not be translated.
        git.envs(env).env("GIT_TERMINAL_PROMPT", "0").env("LANGUAGE", "en");
        // So Ctrl-C does not cut it off in the middle of keeping someone's work.
        git.pre_exec.leave_group();
        git
    };
    let mut git = plain();
    match Confinement::is_supported() {
        true => retry(|| git.pre_exec.confine(confinement)).await?,
        false => programs::turn_off(&mut git, plain()).await?,
    }
    Ok(git)
}

/// Keeps other tasks and processes from what a file stands for.
struct Lock(std::fs::File);

async fn lock(file: PathBuf) -> Result<Lock, GitError> {
    let file = retry(|| std::fs::File::create(&file)).await.map_err(cannot("take a lock"))?;
    let locking = tokio::task::spawn_blocking(move || file.lock().map(|()| Lock(file)));
    locking.await.unwrap_or_else(|error| Err(error.into())).map_err(cannot("take a lock"))
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a child between fork and exec holds the file open too.
        let _ = self.0.unlock();
    }
}

fn repository(folder: &Path) -> Result<Repository, GitError> {
    Repository::of(folder).ok_or_else(|| unknown_layout(folder))
}

fn unknown_layout(folder: &Path) -> GitError {
    let said = "its .git leads to a repository that does not know of it".into();
    GitError::NoRepository { folder: folder.into(), said }
}

impl Machine {
    fn worktrees_folder(&self) -> io::Result<PathBuf> {
        self.private_folder("worktrees")
    }

    fn private_folder(&self, name: &str) -> io::Result<PathBuf> {
        let folder = self.home.join(name);
        disk::make_private_folder(&folder)?;
        folder.canonicalize()
    }
}
