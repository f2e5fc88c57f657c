//! Work between machines: a commit fetched from a URL, and branches as bundles.

use std::path::{Path, PathBuf};

use troupe_core::{Digest, KeptWork, Worktree};
use troupe_process::{Confinement, Reach};

use super::{Git, GitError, cannot, worktree};
use crate::Machine;

/// Not `ext`, nor a remote helper: either would run a program that the URL names.
const PROTOCOLS: &str = "https:http:ssh:git:file";

/// A repository under Troupe's home that has `commit` of `url` checked out. It is fetched once.
pub async fn fetched(machine: &Machine, url: &str, commit: &str) -> Result<PathBuf, GitError> {
    let all =
        machine.private_folder("repositories").map_err(cannot("make the repositories' folder"))?;
    let place = all.join(format!("{:.16}", Digest::of(format!("{url} {commit}")).to_string()));
    let _lock = super::lock(place.with_extension("lock")).await?;
    if place.exists() {
        return Ok(place);
    }
    // So that a crash cannot leave half of it to be taken for the whole.
    let draft = tempfile::tempdir_in(&all).map_err(cannot("make a repository's folder"))?;
    let steps: [&[&str]; 3] = [
        &["init", "--quiet"],
        &["fetch", "--quiet", "--no-recurse-submodules", "--", url, commit],
        &["checkout", "--quiet", "--detach", "FETCH_HEAD"],
    ];
    for args in steps {
        let confinement = Confinement::new(vec![draft.path().into()], Reach::Others);
        let git = Git::reading(machine, draft.path());
        git.run_in(confinement, args, |it| it.env("GIT_ALLOW_PROTOCOL", PROTOCOLS)).await?;
    }
    std::fs::rename(draft.path(), &place).map_err(cannot("keep a repository"))?;
    Ok(place)
}

/// The commits of `kept` that come after `base`, if there are any. It fails if one has a provider's key.
pub async fn bundle(
    machine: &Machine,
    kept: &KeptWork,
    base: &str,
) -> Result<Option<Vec<u8>>, GitError> {
    let (git, range) = (Git::reading(machine, &kept.folder), format!("{base}..HEAD"));
    let log = ["log", "--patch", "-m", "--text", "--no-textconv", "--no-ext-diff", &range];
    match git.run(&log).await? {
        log if log.is_empty() => return Ok(None),
        log if machine.secrets.are_in(log.as_bytes()) => {
            return Err(cannot("send its commits")(std::io::Error::other("one holds a key")));
        }
        _ => {}
    }
    let folder = tempfile::tempdir().map_err(cannot("make a temporary folder"))?;
    let (file, confinement) = (
        folder.path().join("bundle"),
        Confinement::new(vec![folder.path().into()], Reach::Attributes),
    );
    git.run_in(confinement, &["bundle", "create", "--quiet"], |it| it.arg(&file).arg(&range))
        .await?;
    std::fs::read(file).map(Some).map_err(cannot("read the bundle"))
}

/// Makes `branch` of a [`bundle`], in a repository that has the commit which that comes after.
pub async fn unbundle(
    machine: &Machine,
    repository: &Path,
    bundle: &[u8],
    branch: &str,
) -> Result<(), GitError> {
    let file = tempfile::NamedTempFile::new().map_err(cannot("make a temporary file"))?;
    std::fs::write(&file, bundle).map_err(cannot("write a temporary file"))?;
    let (fetch, refspec) =
        (["fetch", "--quiet", "--no-write-fetch-head"], format!("HEAD:refs/heads/{branch}"));
    Git::reading(machine, repository)
        .administering(&fetch, file.path(), &[&refspec])
        .await
        .map(drop)
}

/// Deletes a branch that is no longer wanted here.
pub async fn drop_branch(
    machine: &Machine,
    repository: &Path,
    branch: &str,
) -> Result<(), GitError> {
    let git = Git::reading(machine, repository);
    git.administering(&["branch", "--delete", "--force"], branch, &[]).await.map(drop)
}

/// The same for a branch and its worktree.
pub async fn drop_work(
    machine: &Machine,
    repository: &Path,
    kept: &KeptWork,
) -> Result<(), GitError> {
    let (project, base, sources, setup) = Default::default();
    let (repository, folder, branch) =
        (repository.into(), kept.folder.clone(), kept.branch.clone());
    let worktree = Worktree { repository, folder, project, branch, base, sources, setup };
    worktree::remove(machine, &worktree, true).await
}
