//! A worktree, from its plan to its end. Each step can be taken again after a crash.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;
use troupe_core::{Baseline, KeptWork, SessionId, Worktree, text};

use super::{Git, GitError, cannot, contents, merge};
use crate::{Check, Machine};

/// Where a folder stands in its repository.
pub struct Checkout {
    /// The top of its checkout.
    pub top: PathBuf,
    /// Its own place there.
    place: PathBuf,
    /// The commit that it is at.
    pub head: String,
}

impl Checkout {
    /// Fails unless `folder` is in a repository with a commit.
    pub async fn of(machine: &Machine, folder: &Path) -> Result<Self, GitError> {
        let asked =
            Git::reading(machine, folder).run(&["rev-parse", "HEAD", "--show-toplevel"]).await;
        let answer = asked.map_err(|error| match error {
            GitError::Failed { said, .. } => {
                GitError::NoRepository { folder: folder.into(), said: text::first_line(&said, 200) }
            }
            other => other,
        })?;
        let (head, top) = answer.split_once('\n').unwrap_or_default();
        let place = folder.strip_prefix(top).unwrap_or("".as_ref()).into();
        Ok(Self { top: top.into(), place, head: head.into() })
    }

    /// Whether it has changes that a worktree would not.
    pub async fn is_dirty(&self, machine: &Machine) -> bool {
        let status =
            Git::reading(machine, &self.top).run(&["--no-optional-locks", "status", "--porcelain"]);
        status.await.is_ok_and(|changes| !changes.is_empty())
    }
}

/// Plans a worktree of `project` for `session`, on `branch` or, if that is taken, on one like it.
/// It is to start from those of the `wanted` branches that this repository has.
pub async fn plan(
    machine: &Machine,
    project: &Path,
    session: &SessionId,
    branch: &str,
    wanted: &[String],
) -> Result<Worktree, GitError> {
    let Checkout { top, place, head } = Checkout::of(machine, project).await?;
    let git = Git::reading(machine, &top);
    let mut free = branch.to_owned();
    for number in 2.. {
        if !git.has_branch(&free).await {
            break;
        }
        free = format!("{branch}.{number}");
    }
    let folder = machine.worktrees_folder().map_err(cannot("make the worktrees' folder"))?;
    let (folder, mut sources, setup) = (folder.join(session.as_str()), Vec::new(), None);
    for source in wanted {
        sources.extend(git.has_branch(source).await.then(|| source.clone()));
    }
    Ok(Worktree {
        repository: top,
        folder,
        project: place,
        branch: free,
        base: head,
        sources,
        setup,
    })
}

/// Whether the branch of `worktree` is still there.
pub async fn has_branch(machine: &Machine, worktree: &Worktree) -> bool {
    Git::reading(machine, &worktree.repository).has_branch(&worktree.branch).await
}

/// Makes and sets up a worktree whose folder holds no work. `earlier` is what an earlier making gave.
pub async fn make(
    worktree: &Worktree,
    earlier: Option<&Baseline>,
    check: Check<'_>,
    cancel: &CancellationToken,
) -> Result<Baseline, GitError> {
    let (machine, Worktree { repository, branch, .. }) = (check.machine, worktree);
    let (outside, git) = (Git::reading(machine, repository), Git::within(machine, worktree));
    // A branch that was once ready, and is still there, may have work on it.
    let earlier = match earlier {
        Some(earlier) if outside.has_branch(branch).await => Some(earlier.commit.clone()),
        _ => None,
    };
    let made = async {
        add(machine, worktree).await?;
        for source in worktree.sources.iter().filter(|_| earlier.is_none()) {
            merge::merge_in(git, source).await?.map_or(Ok(()), |it| Err(GitError::Conflict(it)))?;
        }
        let project = worktree.folder.join(&worktree.project);
        std::fs::create_dir_all(&project).map_err(cannot("make the project's folder"))?;
        if let Some(setup) = &worktree.setup {
            let ran = cancel.run_until_cancelled(check.run(setup, &project)).await;
            ran.ok_or(GitError::Interrupted)?.map_err(GitError::Setup)?;
        }
        let commit = match &earlier {
            Some(commit) => commit.clone(),
            None => git.run(&["rev-parse", "HEAD"]).await?,
        };
        contents::survey(git, commit).await
    };
    let made = made.await;
    if made.is_err() {
        let _ = remove(machine, worktree, earlier.is_none()).await;
    }
    made
}

/// Commits the agent's work to its branch, or removes a worktree that has none.
pub async fn settle(
    machine: &Machine,
    worktree: &Worktree,
    baseline: &Baseline,
    message: &str,
) -> Option<KeptWork> {
    let git = Git::within(machine, worktree);
    let settled = async {
        if !worktree.folder.join(".git").exists() {
            // Git would go on to whatever repository the folder lies in.
            return Err(cannot("find the worktree's .git file")(
                std::io::ErrorKind::NotFound.into(),
            ));
        }
        let now = contents::survey(git, baseline.commit.clone()).await?;
        let head = git.run(&["rev-parse", "HEAD"]).await?;
        let own = git
            .run(&["rev-parse", "--verify", "--quiet", &format!("refs/heads/{}", worktree.branch)])
            .await;
        let has_commits = [Ok(head), own].iter().flatten().any(|tip| *tip != baseline.commit);
        if now == *baseline && !has_commits {
            // What could not be removed is clutter, and no reason to say that there is work.
            let _ = remove(machine, worktree, true).await;
            return Ok(None);
        }
        let branch = commit(git, worktree, baseline, &now.tree, message).await?;
        let left_out = match now.submodules == baseline.submodules {
            true => Vec::new(),
            false => contents::changed_submodules(git).await,
        };
        let why = || {
            format!("the changes in the submodule {} are only in the folder", left_out.join(", "))
        };
        Ok(Some((branch, (!left_out.is_empty()).then(why))))
    };
    let (branch, uncommitted) = match settled.await {
        Ok(kept) => kept?,
        Err(error) => (worktree.branch.clone(), Some(error.to_string())),
    };
    Some(KeptWork::new(branch, worktree.folder.clone(), uncommitted))
}

/// Commits what differs between the baseline and `tree`, which leaves out what only the setup wrote.
/// Gives the branch: a new one if the agent has moved to someone else's, or to none.
async fn commit(
    git: Git<'_>,
    worktree: &Worktree,
    baseline: &Baseline,
    tree: &str,
    message: &str,
) -> Result<String, GitError> {
    let head = git.run(&["branch", "--show-current"]).await?;
    let is_ours =
        head.strip_prefix(&worktree.branch).is_some_and(|it| it.is_empty() || it.starts_with('.'));
    let branch = if is_ours {
        head
    } else {
        let name =
            format!("{}.{}", worktree.branch, git.run(&["rev-parse", "--short", "HEAD"]).await?);
        git.run(&["checkout", "--quiet", "-b", &name]).await.map(|_| name)?
    };
    // Names come quoted from the one command, and go quoted into the other.
    let changed = git.run(&["diff-tree", "-r", "--name-only", &baseline.tree, tree]).await?;

    let by_setup =
        git.run(&["diff-tree", "-r", "--name-only", &baseline.commit, &baseline.tree]).await?;
    let mut untouched = BTreeSet::from_iter(by_setup.lines());
    changed.lines().for_each(|name| _ = untouched.remove(name));
    git.run(&["add", "--all"]).await?;
    if !untouched.is_empty() {
        let list = tempfile::NamedTempFile::new().map_err(cannot("make a temporary file"))?;
        std::fs::write(&list, Vec::from_iter(untouched).join("\n"))
            .map_err(cannot("write a temporary file"))?;
        let args = ["--literal-pathspecs", "reset", "--quiet", "--pathspec-from-file"];
        git.run_with(&args, |git| git.arg(list.path())).await?;
    }
    if !git.succeeds(&["diff", "--cached", "--quiet"]).await {
        git.committing(&["commit", "--quiet", "--message", &message.replace('\0', "")]).await?;
    }
    Ok(branch)
}

/// Checks out the branch, and makes it if need be.
pub(super) async fn add(machine: &Machine, worktree: &Worktree) -> Result<(), GitError> {
    let Worktree { repository, folder, branch, base, .. } = worktree;
    let outside = Git::reading(machine, repository);
    remove(machine, worktree, false).await?;
    let add = ["worktree", "add", "--quiet", "--no-checkout"];
    match outside.has_branch(branch).await {
        true => outside.administering(&add, folder, &[branch]).await,
        false => {
            outside.administering(&[&add[..], &["-b", branch]].concat(), folder, &[base]).await
        }
    }?;
    // The slow part needs no lock.
    Git::within(machine, worktree).run(&["reset", "--quiet", "--hard"]).await.map(drop)
}

/// The folder is renamed first, so that a crash cannot leave half of it to be taken for work.
pub(super) async fn remove(
    machine: &Machine,
    worktree: &Worktree,
    branch_too: bool,
) -> Result<(), GitError> {
    let outside = Git::reading(machine, &worktree.repository);
    let waste = worktree.folder.with_extension(SessionId::random().as_str());
    match std::fs::rename(&worktree.folder, &waste) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
        renamed => renamed.map_err(cannot("clear the worktree's folder"))?,
    }
    // This fails if git does not know of it, which is as good.
    let _ = outside
        .administering(&["worktree", "remove", "--force", "--force"], &worktree.folder, &[])
        .await;
    let _ = tokio::task::spawn_blocking(|| std::fs::remove_dir_all(waste)).await;
    if branch_too {
        outside.administering(&["branch", "--delete", "--force"], &worktree.branch, &[]).await?;
    }
    Ok(())
}
