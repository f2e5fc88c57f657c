//! The ignored files that an agent made. While its session has no checkout, they are in its own folder,
//! where they are neither lost nor seen by the next task.

use std::path::{Path, PathBuf};

use troupe_journal::SessionFiles;

use super::Checkout;
use super::changes::CheckoutSurvey;
use super::ignored::{IgnoredKind, new_documents};
use super::record::RECORD_FILE;
use crate::error::{Result, cannot};
use crate::folders;
use crate::snapshot::changed_at;

/// The folder for the ignored files of `session`. It is there only while it has any.
pub fn set_aside_folder(session: &SessionFiles) -> PathBuf {
    session.folder().canonicalize().unwrap_or(session.folder().into()).join("ignored")
}

/// Removes that folder, once a checkout has its files again and no crash can have that prepared anew.
pub fn forget_set_aside(session: &SessionFiles) -> Result<()> {
    folders::remove(&set_aside_folder(session))
        .map_err(cannot("clear the ignored files that were set aside"))
}

impl Checkout {
    /// Adds to `work` the history of the agent's own repositories, and what it left among the caches:
    /// documents, and the files that it has `written` by hand, here or in an earlier checkout.
    pub(super) fn ignored_work(
        &self,
        survey: &CheckoutSurvey,
        mut work: Vec<PathBuf>,
        written: &[PathBuf],
    ) -> Vec<PathBuf> {
        let Some(assignment) = &self.record.assignment else { return work };
        let is_in =
            |paths: &[PathBuf], path: &Path| paths.iter().any(|outer| path.starts_with(outer));
        let checkouts = self.folder.parent().unwrap_or(&self.folder);
        let written = written.iter().filter_map(|path| {
            Some(PathBuf::from_iter(path.strip_prefix(checkouts).ok()?.iter().skip(1)))
        });
        // The record was last written when the agent got the checkout, after the setup.
        let given = self.record_folder.join(RECORD_FILE).metadata().map(|found| changed_at(&found));
        let documents =
            given.map(|given| new_documents(&self.folder, &survey.status.ignored, given));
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
        work.retain(|path| folders::exists(&self.folder.join(path)));
        work
    }

    /// Moves `work` to the session's folder, and removes the bytecode and what is `stale`.
    pub(super) async fn set_aside(
        &mut self,
        survey: &CheckoutSurvey,
        work: Vec<PathBuf>,
        mut stale: Vec<PathBuf>,
        session: &SessionFiles,
    ) -> Result<()> {
        let of_kind = |kind| {
            Vec::from_iter(
                survey.status.ignored.iter().filter(|path| IgnoredKind::of(path) == kind).cloned(),
            )
        };
        stale.extend(of_kind(IgnoredKind::Bytecode));
        if of_kind(IgnoredKind::Dependencies)
            .iter()
            .any(|folder| work.iter().any(|path| path.starts_with(folder)))
        {
            self.record.setup = None;
        }
        if work.is_empty() && stale.is_empty() {
            return Ok(());
        }
        let top = self.folder.clone();
        let target = set_aside_folder(session);
        let moving = move || {
            for path in work.iter().map(PathBuf::from_iter) {
                // Through a link that the agent made, this would move a file from anywhere.
                let from = top.join(&path);
                if folders::exists(&from) && folders::has_real_folder(&from) {
                    folders::rename(&from, &target.join(&path))?;
                }
            }
            stale.iter().try_for_each(|path| folders::remove(&top.join(path)))
        };
        self.git.blocking("set its ignored files aside", moving).await
    }

    /// They are copied, since a crash may have the checkout prepared again.
    pub(super) async fn bring_back_ignored_files(&self, session: &SessionFiles) -> Result<()> {
        let set_aside = set_aside_folder(session);
        if !set_aside.exists() {
            return Ok(());
        }
        let top = self.folder.clone();
        let copying =
            move || folders::confined(vec![top.clone()], || folders::copy(&set_aside, &top));
        self.git.blocking("bring back the ignored files", copying).await
    }
}
