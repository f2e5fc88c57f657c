//! Inspects a checkout for everything that an agent may have left there.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use troupe_core::{Digest, WorktreeBaseline};

use super::Checkout;
use super::ignored::{FingerprintScope, IgnoredChanges, collapse_ignored_folders};
use super::index::IndexSummary;
use super::record::CheckoutAssignment;
use super::staging::tree_of_files;
use crate::command::runner::GitCommand;
use crate::command::status::CheckoutStatus;
use crate::error::Result;
use crate::folders;

/// The file that git keeps during each operation, and the operation's name.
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
pub(crate) struct CheckoutSurvey {
    /// The ignored paths here include those in submodules.
    pub(crate) status: CheckoutStatus,
    /// Each submodule that has uncommitted changes, a stash or unpushed branches, with the changed paths.
    pub(crate) changed_submodules: Vec<(PathBuf, Vec<PathBuf>)>,
    /// The `.git` of each repository that was created in a folder with tracked files.
    pub(crate) nested_git_folders: Vec<PathBuf>,
    pub(crate) has_resolved_conflicts: bool,
}

impl CheckoutSurvey {
    fn add_submodule(&mut self, path: &Path, changed: Vec<PathBuf>) {
        if !changed.is_empty() {
            self.changed_submodules.push((path.to_owned(), changed));
        }
    }

    pub(crate) fn changes_fingerprint(&self, top: &Path) -> Digest {
        folders::fingerprint(self.status.changed().map(|path| top.join(path)), |name| {
            name == ".git"
        })
    }

    pub(crate) fn submodules_fingerprint(&self, top: &Path) -> Digest {
        let paths = self.changed_submodules.iter().flat_map(|(_, paths)| paths);
        folders::fingerprint(paths.map(|path| top.join(path)), |name| name == ".git")
    }

    /// Whether a submodule has changed since `assignment` began.
    pub(crate) fn has_work_in_submodules(
        &self,
        top: &Path,
        assignment: &CheckoutAssignment,
    ) -> bool {
        !self.changed_submodules.is_empty()
            && self.submodules_fingerprint(top) != assignment.initial_submodule_changes
    }
}

/// Surveys the checkout and its submodules. Clears index flags that would hide changes.
pub(crate) async fn survey_checkout(checkout: &Checkout) -> Result<CheckoutSurvey> {
    let mut survey = CheckoutSurvey::default();
    let mut pending = vec![PathBuf::new()];
    while let Some(path) = pending.pop() {
        let repository = checkout.command().in_subfolder(&path);
        let index = IndexSummary::read(&repository).await?;
        index.clear_unchanged_flags(&repository).await?;
        let status = CheckoutStatus::read(&repository).await?;
        let ignored = collapse_ignored_folders(&repository.folder, status.ignored.clone());
        let git_folders = index.folders.iter().map(|folder| path.join(folder).join(".git"));
        survey
            .nested_git_folders
            .extend(git_folders.filter(|folder| folders::exists(&checkout.folder.join(folder))));

        if path == Path::new("") {
            survey.status = CheckoutStatus { ignored, ..status };
            survey.has_resolved_conflicts = index.has_resolved_conflicts;
        } else {
            survey.status.ignored.extend(ignored.iter().map(|name| path.join(name)));
            let mut changed = Vec::from_iter(status.changed().cloned());
            changed.extend(unpushed_references(&repository).await);
            survey.add_submodule(&path, changed.iter().map(|name| path.join(name)).collect());
        }

        for (name, _) in index.submodules {
            let inner = path.join(name);
            if checkout.folder.join(&inner).join(".git").exists() {
                pending.push(inner);
            } else {
                // Git ignores the files in a submodule that is not checked out.
                let files = folders::entries(&checkout.folder.join(&inner));
                let paths =
                    files.iter().map(|file| inner.join(file.file_name().unwrap_or_default()));
                survey.add_submodule(&inner, paths.collect());
            }
        }
    }
    Ok(survey)
}

/// Compares the ignored files with the fingerprints taken when the agent got the checkout.
pub(crate) async fn ignored_changes(
    checkout: &Checkout,
    survey: &CheckoutSurvey,
    scope: FingerprintScope,
) -> Result<IgnoredChanges> {
    let top = checkout.folder.clone();
    let before = checkout.record.ignored.clone();
    let ignored = survey.status.ignored.clone();
    let comparing =
        move || Ok(IgnoredChanges::between(&before, &scope.fingerprints(&top, &ignored), &ignored));
    checkout.git.run_blocking("look through the worktree", comparing).await
}

/// Lists the uncommitted files that are as the setup left them, and so are not the agent's work.
pub(crate) async fn untouched_setup_files(
    checkout: &Checkout,
    baseline: &WorktreeBaseline,
    status: &CheckoutStatus,
) -> Result<HashSet<PathBuf>> {
    let assignment = checkout.record.assignment.as_ref();
    let began_clean = assignment.is_some_and(|assignment| assignment.head_tree == baseline.tree);
    if began_clean || status.is_clean() {
        return Ok(HashSet::new());
    }

    let repository = checkout.command();
    let by_setup = repository.changed_paths(&baseline.commit, &baseline.tree).await?;
    let now = tree_of_files(&repository, status).await?;
    let mut untouched = HashSet::from_iter(by_setup);
    for path in repository.changed_paths(&baseline.tree, &now).await? {
        untouched.remove(&path);
    }
    Ok(untouched)
}

/// Names the git operation that is in progress, such as a rebase.
pub(crate) fn unfinished_operation(
    checkout: &Checkout,
    status: &CheckoutStatus,
) -> Option<&'static str> {
    for (file, name) in OPERATIONS {
        if folders::exists(&checkout.git_folder().join(file)) {
            return Some(name);
        }
    }
    (!status.unmerged.is_empty()).then_some("merge")
}

/// Lists the files in which a merge between `before` and `after` left conflict markers.
pub(crate) async fn files_with_conflict_markers(
    checkout: &Checkout,
    survey: &CheckoutSurvey,
    before: &str,
    after: &str,
) -> Result<Vec<PathBuf>> {
    // Without a merge, such lines were written on purpose, as in a test or a manual.
    let log = folders::read_small_file(&checkout.git_folder().join("logs/HEAD"));
    let has_merged = survey.has_resolved_conflicts
        || ["ORIG_HEAD", "AUTO_MERGE"].iter().any(|name| checkout.git_folder().join(name).exists())
        || ["cherry-pick", "Revert"].iter().any(|word| log.contains_str(word));
    if !has_merged {
        return Ok(Vec::new());
    }

    let repository = checkout.command();
    let args = ["diff-tree", "-r", "-z", "--name-only", "-G^<<<<<<< ", before, after];
    let touched = repository.paths(&args).await?;
    let mut marked = Vec::new();
    for path in touched {
        let content =
            repository.bytes(&["cat-file", "blob", &format!("{after}:{}", path.display())]).await;
        let content = content.unwrap_or_default();
        let has_marker = |marker: &str| content.lines().any(|line| line.starts_with_str(marker));
        if has_marker("<<<<<<< ") && has_marker(">>>>>>> ") {
            marked.push(path);
        }
    }
    Ok(marked)
}

/// Lists the reference files of a submodule whose commits are in neither its HEAD nor a remote. The
/// references from the source are packed, so every loose one is the agent's.
async fn unpushed_references(submodule: &GitCommand) -> Vec<PathBuf> {
    let git_folder = submodule.folder.join(".git");
    let mut unpushed = Vec::new();
    let entries = folders::walk(&git_folder.join("refs")).into_iter().flatten();
    for entry in entries.filter(|entry| entry.file_type().is_file()) {
        let name = entry.path().strip_prefix(&git_folder).unwrap_or(entry.path());
        let args =
            ["rev-list", "--max-count=1", &name.to_string_lossy(), "--not", "HEAD", "--remotes"];
        if !name.starts_with("refs/tags")
            && submodule.run(&args).await.is_ok_and(|commit| !commit.is_empty())
        {
            unpushed.push(Path::new(".git").join(name));
        }
    }
    unpushed
}
