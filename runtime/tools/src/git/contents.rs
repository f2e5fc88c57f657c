//! What a worktree holds, whether git sees it or not.

use std::os::unix::fs::MetadataExt;

use troupe_core::{Baseline, Digest, SessionId};

use super::{Git, GitError, cannot};

/// The worktree as it is now. `commit` is the one that holds none of the agent's work.
pub(super) async fn survey(git: Git<'_>, commit: String) -> Result<Baseline, GitError> {
    let (tree, ignored) = (snapshot(git).await?, fingerprint(git, ignored(git).await?).await?);
    Ok(Baseline {
        commit,
        tree,
        ignored,
        submodules: fingerprint(git, submodules(git).await).await?,
    })
}

/// The submodules whose changes a commit of the worktree would leave out.
pub(super) async fn changed_submodules(git: Git<'_>) -> Vec<String> {
    let mut changed = Vec::new();
    for name in submodules(git).await {
        let folder = git.folder.join(&name);
        let is_changed = match folder.join(".git").exists() {
            true => !Git { folder: &folder, ..git }
                .run(&["--no-optional-locks", "status", "--porcelain"])
                .await
                .is_ok_and(|it| it.is_empty()),
            // It was never checked out.
            false => folder.read_dir().is_ok_and(|mut files| files.next().is_some()),
        };
        changed.extend(is_changed.then_some(name));
    }
    changed
}

/// The tree of all files that are not ignored, made without touching the worktree's own index.
async fn snapshot(git: Git<'_>) -> Result<String, GitError> {
    let index = git.folder.join(git.run(&["rev-parse", "--git-path", "index"]).await?);
    let copy = index.with_extension(SessionId::random().as_str());
    // A link keeps the index's time, by which git tells which files it must read again.
    let linked =
        std::fs::hard_link(&index, &copy).or_else(|_| std::fs::copy(&index, &copy).map(drop));
    linked.map_err(cannot("copy the worktree's index"))?;
    let tree = async {
        git.run_with(&["add", "--all"], |git| git.env("GIT_INDEX_FILE", &copy)).await?;
        git.run_with(&["write-tree"], |git| git.env("GIT_INDEX_FILE", &copy)).await
    };
    let tree = tree.await;
    let _ = std::fs::remove_file(copy);
    tree
}

async fn ignored(git: Git<'_>) -> Result<Vec<String>, GitError> {
    let args = [
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-standard",
        "--directory",
        "--no-empty-directory",
    ];
    Ok(git.run(&args).await?.split_terminator('\0').map(str::to_owned).collect())
}

async fn submodules(git: Git<'_>) -> Vec<String> {
    // This fails where there are none.
    let listed =
        git.run(&["config", "-z", "--file", ".gitmodules", "--get-regexp", r"\.path$"]).await;
    listed
        .unwrap_or_default()
        .split('\0')
        .filter_map(|entry| Some(entry.split_once('\n')?.1.into()))
        .collect()
}

/// Changes with the name, size or time of any file under `places`.
async fn fingerprint(git: Git<'_>, places: Vec<String>) -> Result<Digest, GitError> {
    let top = git.folder.to_owned();
    let walk = move || {
        let mut print = Digest::of("");
        for place in places {
            let mut walk = ignore::WalkBuilder::new(top.join(place));
            for entry in walk.standard_filters(false).sort_by_file_name(Ord::cmp).build().flatten()
            {
                let Some(file) = entry.metadata().ok().filter(|it| !it.is_dir()) else { continue };
                print = Digest::of(format!(
                    "{print} {:?} {} {}.{}",
                    entry.path(),
                    file.len(),
                    file.mtime(),
                    file.mtime_nsec()
                ));
            }
        }
        print
    };
    tokio::task::spawn_blocking(walk)
        .await
        .map_err(|error| cannot("look through the worktree")(error.into()))
}
