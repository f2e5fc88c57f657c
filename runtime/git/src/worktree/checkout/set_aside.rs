//! Saves the ignored files that an agent made. While a session has no checkout, these files are in the
//! session's folder, where they are neither lost nor seen by the next task.

use std::path::{Path, PathBuf};

use troupe_journal::SessionFiles;

use super::Checkout;
use super::ignored::{IgnoredKind, new_documents};
use super::record::RECORD_FILE;
use super::survey::CheckoutSurvey;
use crate::error::{Result, failed_to};
use crate::folders;
use crate::folders::changed_at;

/// The folder for the saved ignored files of `session`. It exists only while there are any.
pub fn saved_ignored_files_folder(session: &SessionFiles) -> PathBuf {
    session.folder().canonicalize().unwrap_or(session.folder().into()).join("ignored")
}

/// Removes the saved files. Call this once a checkout has them again, and no crash can cause that
/// checkout to be prepared again.
pub fn remove_saved_ignored_files(session: &SessionFiles) -> Result<()> {
    folders::remove(&saved_ignored_files_folder(session))
        .map_err(failed_to("clear the ignored files that were set aside"))
}

/// Adds to `work` the git folders of the agent's own repositories, and its files among the caches: new
/// documents, and the files that it has `written` directly, in this checkout or an earlier one.
pub(crate) fn collect_ignored_work(
    checkout: &Checkout,
    survey: &CheckoutSurvey,
    mut work: Vec<PathBuf>,
    written: &[PathBuf],
) -> Vec<PathBuf> {
    let Some(assignment) = &checkout.record.assignment else { return work };
    let is_in = |paths: &[PathBuf], path: &Path| paths.iter().any(|outer| path.starts_with(outer));
    let checkouts = checkout.folder.parent().unwrap_or(&checkout.folder);
    let written = written.iter().filter_map(|path| {
        Some(PathBuf::from_iter(path.strip_prefix(checkouts).ok()?.iter().skip(1)))
    });
    // The record was last written when the agent got the checkout, after the setup.
    let given = checkout.record_folder.join(RECORD_FILE).metadata().map(|found| changed_at(&found));
    let documents =
        given.map(|given| new_documents(&checkout.folder, &survey.status.ignored, given));
    let written = written.chain(documents.unwrap_or_default());
    for path in written.chain(assignment.ignored_work.iter().map(PathBuf::from)) {
        if is_in(&survey.status.ignored, &path) && !is_in(&work, &path) {
            work.push(path);
        }
    }

    let is_new = |folder: &&PathBuf| {
        !assignment
            .initial_repositories
            .iter()
            .any(|initial| folder.as_path() == Path::new(initial))
    };
    work.extend(survey.nested_git_folders.iter().filter(is_new).cloned());
    work.retain(|path| folders::exists(&checkout.folder.join(path)));
    work
}

/// Moves `work` to the session's folder, and removes the bytecode and what is `stale`.
pub(crate) async fn set_aside_ignored_files(
    checkout: &mut Checkout,
    survey: &CheckoutSurvey,
    work: Vec<PathBuf>,
    mut stale: Vec<PathBuf>,
    session: &SessionFiles,
) -> Result<()> {
    let of_kind = |kind| {
        Vec::from_iter(
            survey
                .status
                .ignored
                .iter()
                .filter(|path| IgnoredKind::classify(path) == kind)
                .cloned(),
        )
    };
    stale.extend(of_kind(IgnoredKind::Bytecode));
    if of_kind(IgnoredKind::Dependencies)
        .iter()
        .any(|folder| work.iter().any(|path| path.starts_with(folder)))
    {
        checkout.record.setup = None;
    }

    if work.is_empty() && stale.is_empty() {
        return Ok(());
    }
    let top = checkout.folder.clone();
    let target = saved_ignored_files_folder(session);
    let moving = move || {
        for path in work.iter().map(PathBuf::from_iter) {
            // Through a link that the agent made, this would move a file from anywhere.
            let from = top.join(&path);
            if folders::exists(&from) && folders::has_no_symlink_ancestor(&from) {
                folders::rename(&from, &target.join(&path))?;
            }
        }
        stale.iter().try_for_each(|path| folders::remove(&top.join(path)))
    };
    checkout.git.run_blocking("set its ignored files aside", moving).await
}

/// Restores the saved files. They are copied, not moved, since a crash may cause another preparation.
pub(crate) async fn restore_ignored_files(
    checkout: &Checkout,
    session: &SessionFiles,
) -> Result<()> {
    let set_aside = saved_ignored_files_folder(session);
    if !set_aside.exists() {
        return Ok(());
    }
    let top = checkout.folder.clone();
    let copying = move || folders::confined(vec![top.clone()], || folders::copy(&set_aside, &top));
    checkout.git.run_blocking("bring back the ignored files", copying).await
}
