//! Looking over a checkout for all that an agent may have left there.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use troupe_core::{Baseline, Digest, SessionId, Worktree};

use super::Checkout;
use super::fill::KNOWN_REFERENCES;
use super::ignored::{IgnoredChanges, IgnoredWatch, with_whole_folders};
use super::index::IndexSummary;
use super::record::CheckoutAssignment;
use super::staging::tree_of_files;
use crate::command::GitCommand;
use crate::error::Result;
use crate::status::CheckoutStatus;
use crate::{Git, folders};

/// What git keeps in its folder while each of these is under way.
const OPERATIONS: [(&str, &str); 7] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase or `git am`"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("sequencer", "cherry-pick or revert"),
    ("BISECT_LOG", "bisection"),
];

/// How a checkout differs from its HEAD, with its submodules.
#[derive(Default)]
pub(super) struct CheckoutSurvey {
    /// Its ignored paths include those in submodules.
    pub(super) status: CheckoutStatus,
    /// Each submodule that has uncommitted changes, a stash or unsent branches, with their paths.
    pub(super) changed_submodules: Vec<(PathBuf, Vec<PathBuf>)>,
    /// The `.git` of each repository that was made in a folder whose files are tracked here.
    pub(super) nested_git_folders: Vec<PathBuf>,
    pub(super) has_resolved_conflicts: bool,
}

impl CheckoutSurvey {
    fn add_submodule(&mut self, path: &Path, changed: Vec<PathBuf>) {
        self.changed_submodules.extend((!changed.is_empty()).then(|| (path.to_owned(), changed)));
    }

    pub(super) fn changes_fingerprint(&self, top: &Path) -> Digest {
        folders::fingerprint(self.status.changed().map(|path| top.join(path)), |name| {
            name == ".git"
        })
    }

    pub(super) fn submodules_fingerprint(&self, top: &Path) -> Digest {
        let paths = self.changed_submodules.iter().flat_map(|(_, paths)| paths);
        folders::fingerprint(paths.map(|path| top.join(path)), |name| name == ".git")
    }

    /// Whether a submodule holds work that the agent of `assignment` did not find there.
    pub(super) fn has_work_in_submodules(
        &self,
        top: &Path,
        assignment: &CheckoutAssignment,
    ) -> bool {
        !self.changed_submodules.is_empty()
            && self.submodules_fingerprint(top) != assignment.initial_submodule_changes
    }
}

impl Checkout {
    pub(super) async fn survey(&self) -> Result<CheckoutSurvey> {
        let mut survey = CheckoutSurvey::default();
        let mut pending = vec![PathBuf::new()];
        while let Some(path) = pending.pop() {
            let repository = self.command().inside(&path);
            let index = IndexSummary::read(&repository).await?;
            index.stop_overlooking(&repository).await?;
            let status = CheckoutStatus::read(&repository).await?;
            let ignored = with_whole_folders(&repository.folder, status.ignored.clone());
            let git_folders = index.folders.iter().map(|folder| path.join(folder).join(".git"));
            survey
                .nested_git_folders
                .extend(git_folders.filter(|folder| folders::exists(&self.folder.join(folder))));
            if path == Path::new("") {
                survey.status = CheckoutStatus { ignored, ..status };
                survey.has_resolved_conflicts = index.has_resolved_conflicts;
            } else {
                survey.status.ignored.extend(ignored.iter().map(|name| path.join(name)));
                let mut changed = Vec::from_iter(status.changed().cloned());
                changed.extend(unsent_references(&repository).await);
                survey.add_submodule(&path, changed.iter().map(|name| path.join(name)).collect());
            }
            for (name, _) in index.submodules {
                let inner = path.join(name);
                if self.folder.join(&inner).join(".git").exists() {
                    pending.push(inner);
                } else {
                    // Git takes no notice of files in a submodule that is not filled.
                    let files = folders::entries(&self.folder.join(&inner));
                    survey.add_submodule(
                        &inner,
                        files
                            .iter()
                            .map(|file| inner.join(file.file_name().unwrap_or_default()))
                            .collect(),
                    );
                }
            }
        }
        Ok(survey)
    }

    pub(super) async fn ignored_changes(
        &self,
        survey: &CheckoutSurvey,
        watch: IgnoredWatch,
    ) -> Result<IgnoredChanges> {
        let top = self.folder.clone();
        let before = self.record.ignored.clone();
        let ignored = survey.status.ignored.clone();
        let comparing = move || {
            Ok(IgnoredChanges::between(&before, &watch.fingerprints(&top, &ignored), &ignored))
        };
        self.git.blocking("look through the worktree", comparing).await
    }

    /// The uncommitted files that are just as the setup left them, and so are not the agent's work.
    pub(super) async fn untouched_setup_files(
        &self,
        baseline: &Baseline,
        status: &CheckoutStatus,
    ) -> Result<HashSet<PathBuf>> {
        let began_clean = self
            .record
            .assignment
            .as_ref()
            .is_some_and(|assignment| assignment.head_tree == baseline.tree);
        if began_clean || status.is_clean() {
            return Ok(HashSet::new());
        }
        let repository = self.command();
        let by_setup = repository.changed_paths(&baseline.commit, &baseline.tree).await?;
        let now = tree_of_files(&repository, status).await?;
        let mut untouched = HashSet::from_iter(by_setup);
        for path in repository.changed_paths(&baseline.tree, &now).await? {
            untouched.remove(&path);
        }
        Ok(untouched)
    }

    /// The name of what git is in the middle of, if anything.
    pub(super) fn unfinished_operation(&self, status: &CheckoutStatus) -> Option<&'static str> {
        let under_way =
            OPERATIONS.iter().find(|(file, _)| folders::exists(&self.git_folder().join(file)));
        under_way.map(|(_, name)| *name).or((!status.unmerged.is_empty()).then_some("merge"))
    }

    /// The files in which a merge between `before` and `after` has left its conflict markers.
    pub(super) async fn files_with_conflict_markers(
        &self,
        survey: &CheckoutSurvey,
        before: &str,
        after: &str,
    ) -> Result<Vec<PathBuf>> {
        // Without a merge, such lines were written on purpose, as in a test or a manual.
        let log = folders::read_small_file(&self.git_folder().join("logs/HEAD"));
        let has_merged = survey.has_resolved_conflicts
            || ["ORIG_HEAD", "AUTO_MERGE"].iter().any(|name| self.git_folder().join(name).exists())
            || ["cherry-pick", "Revert"].iter().any(|word| log.contains_str(word));
        if !has_merged {
            return Ok(Vec::new());
        }
        let repository = self.command();
        let args = ["diff-tree", "-r", "-z", "--name-only", "-G^<<<<<<< ", before, after];
        let touched = repository.paths(&args).await?;
        let mut marked = Vec::new();
        for path in touched {
            let content = repository
                .bytes(&["cat-file", "blob", &format!("{after}:{}", path.display())])
                .await;
            let content = content.unwrap_or_default();
            let has_marker =
                |marker: &str| content.lines().any(|line| line.starts_with_str(marker));
            marked.extend(["<<<<<<< ", ">>>>>>> "].into_iter().all(has_marker).then_some(path));
        }
        Ok(marked)
    }

    /// Its references, each as a commit and a name.
    pub(super) async fn references(&self) -> Result<Vec<(String, String)>> {
        let args = ["for-each-ref", "--format=%(objectname) %(refname)"];
        let listed = self.command().run(&args).await?;
        let pairs = listed.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.map(|(commit, name)| (commit.into(), name.into())).collect())
    }

    /// The lines of the references that came from the source, or have been sent there.
    pub(super) fn known_references(&self) -> HashSet<String> {
        let known =
            std::fs::read_to_string(self.record_folder.join(KNOWN_REFERENCES)).unwrap_or_default();
        known.lines().map(Into::into).collect()
    }

    /// The branches, tags and stash that the agent has made or moved, but for `own_branch`.
    pub(super) async fn new_references(&self, own_branch: &str) -> Result<Vec<(String, String)>> {
        let known = self.known_references();
        let mut references = self.references().await?;
        references.retain(|(commit, name)| {
            ["refs/heads/", "refs/tags/", "refs/stash"]
                .iter()
                .any(|prefix| name.starts_with(prefix))
                && name.strip_prefix("refs/heads/") != Some(own_branch)
                && !known.contains(&format!("{commit} {name}"))
        });
        Ok(references)
    }
}

/// The files of the references in a submodule that hold commits which neither its HEAD nor a remote has.
/// The references that came from the source are packed, so these are the agent's.
async fn unsent_references(submodule: &GitCommand) -> Vec<PathBuf> {
    let git_folder = submodule.folder.join(".git");
    let mut unsent = Vec::new();
    for entry in folders::walk(&git_folder.join("refs"))
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        let name = entry.path().strip_prefix(&git_folder).unwrap_or(entry.path());
        let args =
            ["rev-list", "--max-count=1", &name.to_string_lossy(), "--not", "HEAD", "--remotes"];
        if !name.starts_with("refs/tags")
            && submodule.run(&args).await.is_ok_and(|commit| !commit.is_empty())
        {
            unsent.push(Path::new(".git").join(name));
        }
    }
    unsent
}

/// All that `session` has changed in its checkout so far, as a patch, if it still has the checkout.
pub async fn current_patch(
    git: &Git,
    worktree: &Worktree,
    baseline: &Baseline,
    session: &SessionId,
) -> Result<Option<Vec<u8>>> {
    let Some(checkout) = Checkout::assigned_or_migrated(git, worktree, session).await? else {
        return Ok(None);
    };
    let repository = checkout.command();
    let mut status = CheckoutStatus::read(&repository).await?;
    let setup_files = checkout.untouched_setup_files(baseline, &status).await?;
    status.written.retain(|path| !setup_files.contains(path));
    status.removed.retain(|path| !setup_files.contains(path));
    let tree = tree_of_files(&repository, &status).await?;
    let mut patch = repository.patch(&baseline.commit, &tree).await?;
    let mut pending = vec![PathBuf::new()];
    while let Some(outer) = pending.pop() {
        for (name, _) in IndexSummary::read(&repository.inside(&outer)).await?.submodules {
            let path = outer.join(name);
            let submodule = repository.inside(&path);
            if submodule.folder.join(".git").is_dir() {
                let status = CheckoutStatus::read(&submodule).await?;
                let tree = tree_of_files(&submodule, &status).await?;
                patch.extend(submodule.patch_of_files("HEAD", &tree, &path).await?);
                pending.push(path);
            }
        }
    }
    Ok(Some(patch))
}
