//! Publishes a checkout's commits to its source repository.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use troupe_core::SessionId;

use super::Checkout;
use crate::command::diff::TreeChange;
use crate::error::{Result, is_resource_shortage};
use crate::folders;
use crate::repository::source::SourceCheckout;

/// Moves the source's `branch` from `published` to `commit`, and returns the branch that has the commit.
/// If the user has moved `branch` or checked it out, a new branch is created instead.
pub(crate) async fn publish_branch(
    checkout: &Checkout,
    source: &SourceCheckout,
    branch: &str,
    published: &str,
    commit: &str,
) -> Result<String> {
    send_large_files(checkout, source).await?;

    let branches = source.branches();
    let refspec = format!("{commit}:refs/heads/{branch}");
    let Err(error) = branches.fetch(&checkout.folder, &refspec).await else {
        return Ok(branch.into());
    };
    if is_resource_shortage(&error.to_string()) {
        return Err(error);
    }

    let is_unmoved = branches.tip(branch).await?.as_deref() == Some(published);
    if is_unmoved && branches.fetch(&checkout.folder, &format!("+{refspec}")).await.is_ok() {
        return Ok(branch.into());
    }
    let other = format!("{branch}.{commit:.7}");
    branches.fetch(&checkout.folder, &format!("{commit}:refs/heads/{other}")).await.map(|()| other)
}

/// Copies the checkout's Git LFS objects to the source, since a fetch does not transfer them.
pub(crate) async fn send_large_files(checkout: &Checkout, source: &SourceCheckout) -> Result<()> {
    let from = checkout.git_folder().join("lfs/objects");
    if !from.canonicalize().is_ok_and(|real| real == from) {
        return Ok(());
    }

    let to = source.common_folder.join("lfs/objects");
    let copying = move || {
        let entries = folders::walk(&from).into_iter().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_file()) {
            let name = entry.path().strip_prefix(&from).unwrap_or(entry.path());
            let target = to.join(name);
            // The source's store may be a link to anywhere, so only names that are hashes are written.
            let is_hash = name.iter().map(|part| part.len()).eq([2, 2, 64])
                && name
                    .iter()
                    .all(|part| part.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit));
            if is_hash && !folders::exists(&target) {
                let draft = target.with_extension(SessionId::random().as_str());
                folders::copy(entry.path(), &draft)?;
                std::fs::File::open(&draft)?.sync_data()?;
                std::fs::rename(draft, target)?;
            }
        }
        Ok(())
    };
    checkout.git.run_blocking("keep its large files", copying).await
}

/// Publishes the agent's other branches, tags and stashes whose work `tip` lacks, each to a branch named
/// after `branch`. Returns a note for each.
pub(crate) async fn publish_other_work(
    checkout: &Checkout,
    source: &SourceCheckout,
    branch: &str,
    tip: &str,
    references: Vec<(String, String)>,
) -> Result<Vec<String>> {
    let repository = checkout.command();
    let mut others = Vec::new();
    for (commit, name) in &references {
        if name == "refs/stash" {
            let stashes = repository.run(&["rev-list", "--walk-reflogs", name]).await?;
            let named = |commit: &str| {
                (commit.to_owned(), "a stash".into(), format!("{branch}.stash-{commit:.7}"))
            };
            others.extend(stashes.lines().map(named));
            continue;
        }
        let commit = repository.run(&["rev-parse", &format!("{commit}^{{}}")]).await?;
        if repository.contains_changes_of(tip, &commit).await {
            continue;
        }
        let short = name.splitn(3, '/').last().unwrap_or(name);
        let is_sub_agent_branch =
            short.strip_prefix("troupe/").is_some_and(|id| !id.contains(['/', '-']))
                && source.branches().tip(short).await?.is_none();
        let target = if is_sub_agent_branch {
            short.into()
        } else {
            format!("{branch}.{}", short.replace('/', "-"))
        };
        others.push((commit, format!("`{short}`"), target));
    }

    let mut notes = Vec::new();
    for (commit, what, target) in others {
        // Two references may map to the same name, and neither may overwrite the other.
        let target = publish_branch(checkout, source, &target, "", &commit).await?;
        notes.push(format!("the agent also left {what}, which is on the branch {target}"));
    }
    if !references.is_empty() {
        checkout.add_known_references(
            references.iter().map(|(commit, name)| format!("{commit} {name}")),
        )?;
    }
    Ok(notes)
}

/// Publishes the new submodule commits in `changes` to the source's submodules.
pub(crate) async fn publish_submodules(
    checkout: &Checkout,
    source: &SourceCheckout,
    branch: &str,
    changes: &[TreeChange],
) -> Result<SubmoduleOutcome> {
    let mut outcome = SubmoduleOutcome::default();
    let moved = |change: &TreeChange, outer: &Path| {
        let commit = change.after.as_ref().filter(|entry| entry.is_submodule())?.id.clone();
        Some((
            outer.join(&change.path),
            change.before.as_ref().map(|entry| entry.id.clone()),
            commit,
        ))
    };
    let mut pending =
        Vec::from_iter(changes.iter().filter_map(|change| moved(change, "".as_ref())));
    while let Some((path, old_commit, commit)) = pending.pop() {
        let inner = checkout.command().in_subfolder(&path);
        let listed = folders::read_small_file(&checkout.folder.join(".gitmodules"));
        let is_declared = listed.contains_str(path.as_os_str().as_encoded_bytes());
        let is_checked_out = inner.folder.join(".git").exists();
        if source.submodule_with(&path, &commit).await.is_some() || is_declared && !is_checked_out {
            continue;
        }

        if let Some(submodule) = source.submodule(&path).await {
            submodule
                .branches()
                .fetch(&inner.folder, &format!("+{commit}:refs/heads/{branch}"))
                .await?;
            outcome.notes.push(format!(
                "the submodule {} has its own branch {branch}, to push first",
                path.display()
            ));
            let nested =
                inner.changes(&old_commit.unwrap_or_default(), &commit).await.unwrap_or_default();
            pending.extend(nested.iter().filter_map(|change| moved(change, &path)));
            continue;
        }

        let unpushed =
            inner.run(&["rev-list", "--max-count=1", &commit, "--not", "--remotes"]).await;
        if !is_declared || !unpushed.is_ok_and(|commits| commits.is_empty()) {
            outcome.unpublished.push(path);
        }
    }
    Ok(outcome)
}

/// The result of publishing a checkout's submodules.
#[derive(Default)]
pub(crate) struct SubmoduleOutcome {
    pub(crate) notes: Vec<String>,
    /// The repositories whose commits no other checkout could get.
    pub(crate) unpublished: Vec<PathBuf>,
}
