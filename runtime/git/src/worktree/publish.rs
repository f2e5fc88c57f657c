//! Sending a checkout's commits to the repository that it was made from.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use troupe_core::SessionId;

use super::Checkout;
use super::fill::KNOWN_REFERENCES;
use crate::diff::TreeChange;
use crate::error::{Result, cannot};
use crate::{SourceCheckout, folders, tells_of_shortage};

impl Checkout {
    /// Moves `branch` of the source from `published` to `commit`, and gives the branch that has the commit.
    /// If the user has moved that one or checked it out, it is another.
    pub(super) async fn publish(
        &self,
        source: &SourceCheckout,
        branch: &str,
        published: &str,
        commit: &str,
    ) -> Result<String> {
        self.send_large_files(source).await?;
        let branches = source.branches();
        let refspec = format!("{commit}:refs/heads/{branch}");
        let Err(error) = branches.fetch(&self.folder, &refspec).await else {
            return Ok(branch.into());
        };
        if tells_of_shortage(&error.to_string()) {
            return Err(error);
        }
        let is_unmoved = branches.tip(branch).await?.as_deref() == Some(published);
        if is_unmoved && branches.fetch(&self.folder, &format!("+{refspec}")).await.is_ok() {
            return Ok(branch.into());
        }
        let other = format!("{branch}.{commit:.7}");
        branches.fetch(&self.folder, &format!("{commit}:refs/heads/{other}")).await.map(|()| other)
    }

    /// Copies the files that Git LFS has stored here, which no fetch takes along.
    pub(crate) async fn send_large_files(&self, source: &SourceCheckout) -> Result<()> {
        let from = self.git_folder().join("lfs/objects");
        if !from.canonicalize().is_ok_and(|real| real == from) {
            return Ok(());
        }
        let to = source.common_folder.join("lfs/objects");
        let copying = move || {
            for entry in folders::walk(&from)
                .into_iter()
                .flatten()
                .filter(|entry| entry.file_type().is_file())
            {
                let name = entry.path().strip_prefix(&from).unwrap_or(entry.path());
                let target = to.join(name);
                // The source's store may be a link to anywhere, where a name of this kind does no harm.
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
        self.git.blocking("keep its large files", copying).await
    }

    /// Sends the agent's other branches, tags and stashes whose work `tip` lacks, each to a branch that is
    /// named after `branch`. Gives a line on each.
    pub(super) async fn publish_other_work(
        &self,
        source: &SourceCheckout,
        branch: &str,
        tip: &str,
        references: Vec<(String, String)>,
    ) -> Result<Vec<String>> {
        let repository = self.command();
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
            if repository.has_work_of(tip, &commit).await {
                continue;
            }
            let short = name.splitn(3, '/').last().unwrap_or(name);
            let is_sub_agents =
                short.strip_prefix("troupe/").is_some_and(|id| !id.contains(['/', '-']))
                    && source.branches().tip(short).await?.is_none();
            let target = if is_sub_agents {
                short.into()
            } else {
                format!("{branch}.{}", short.replace('/', "-"))
            };
            others.push((commit, format!("`{short}`"), target));
        }
        let mut notes = Vec::new();
        for (commit, what, target) in others {
            // Two names may come to the same, and neither may overwrite the other.
            let target = self.publish(source, &target, "", &commit).await?;
            notes.push(format!("the agent also left {what}, which is on the branch {target}"));
        }
        if !references.is_empty() {
            self.add_known_references(
                references.iter().map(|(commit, name)| format!("{commit} {name}")),
            )?;
        }
        Ok(notes)
    }

    pub(super) fn add_known_references(&self, lines: impl Iterator<Item = String>) -> Result<()> {
        let mut known = self.known_references();
        known.extend(lines);
        let text = String::from_iter(known.iter().flat_map(|line| [line, "\n"]));
        folders::replace(&self.record_folder.join(KNOWN_REFERENCES), text.as_bytes())
            .map_err(cannot("write a worktree's record"))
    }

    /// Sends the commits that `changes` move submodules to, to the source's own submodules.
    pub(super) async fn publish_submodules(
        &self,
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
            let inner = self.command().inside(&path);
            let listed = folders::read_small_file(&self.folder.join(".gitmodules"));
            if source.submodule_with(&path, &commit).await.is_some()
                || !inner.folder.join(".git").exists()
                    && listed.contains_str(path.as_os_str().as_encoded_bytes())
            {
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
                let nested = inner
                    .changes(&old_commit.unwrap_or_default(), &commit)
                    .await
                    .unwrap_or_default();
                pending.extend(nested.iter().filter_map(|change| moved(change, &path)));
                continue;
            }
            let unpushed =
                inner.run(&["rev-list", "--max-count=1", &commit, "--not", "--remotes"]).await;
            if !listed.contains_str(path.as_os_str().as_encoded_bytes())
                || !unpushed.is_ok_and(|commits| commits.is_empty())
            {
                outcome.only_here.push(path);
            }
        }
        Ok(outcome)
    }
}

/// What became of the commits in a checkout's submodules.
#[derive(Default)]
pub(super) struct SubmoduleOutcome {
    pub(super) notes: Vec<String>,
    /// The repositories whose commits no other checkout could get.
    pub(super) only_here: Vec<PathBuf>,
}
