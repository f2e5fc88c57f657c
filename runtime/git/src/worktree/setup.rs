//! Running a checkout's setup, and noting what the agent then finds there.

use std::path::PathBuf;

use troupe_core::Digest;

use super::ignored::{IgnoredKind, IgnoredWatch};
use super::prepare::SourceState;
use super::record::{CheckoutAssignment, FinishedSetup};
use super::setup_reuse::{SetupInputs, git_setup_fingerprint};
use super::staging::tree_of_files;
use super::{Checkout, PrepareRequest, Retention, include};
use crate::error::Result;
use crate::folders;

impl Checkout {
    /// Runs the setup, unless the last one still serves. Notes how the agent finds the checkout, and
    /// gives the tree of its files.
    pub(super) async fn set_up(
        &mut self,
        request: &PrepareRequest<'_>,
        state: &SourceState,
        assignment: &mut CheckoutAssignment,
    ) -> Result<String> {
        let PrepareRequest { source, worktree, variables, .. } = request;
        let repository = self.command();
        self.note_head(assignment).await?;
        let head_tree = assignment.head_tree.clone();
        let (included, fingerprint) = self.included_files(request, state).await?;
        let inputs = SetupInputs { worktree, tree: &head_tree, included: fingerprint, variables };
        let is_whole =
            self.record.ignored.keys().all(|name| folders::exists(&self.folder.join(name)));
        let last_setup = self
            .record
            .setup
            .clone()
            .filter(|setup| is_whole && setup.inputs == inputs.digest(&setup.variables));
        let mut is_repeatable = true;
        match &last_setup {
            Some(FinishedSetup { tree: Some(tree), .. }) => {
                repository.run(&["read-tree", "--reset", "-u", tree]).await?;
                repository.run(&["read-tree", "--reset", "HEAD"]).await?;
            }
            Some(_) if request.retention == Retention::Reuse && !worktree.inherits_changes => {
                return Ok(head_tree);
            }
            Some(_) => {}
            None => {
                self.clear_last_setup().await?;
                let (from, to) = (source.top.clone(), self.folder.clone());
                let copying = move || {
                    folders::confined(vec![to.clone()], || {
                        include::copy_files(&from, &to, &included)
                    })
                };
                self.git.blocking("copy what .worktreeinclude lists", copying).await?;
                if worktree.setup.is_some() {
                    let git_files = git_setup_fingerprint(&self.git_folder());
                    if let Some(run_setup) = request.run_setup {
                        run_setup().await?;
                    }
                    is_repeatable = request.run_setup.is_some()
                        && git_files == git_setup_fingerprint(&self.git_folder());
                    self.note_head(assignment).await?;
                }
            }
        }
        let (tree, has_only_files) = self.note_initial_state(request, assignment).await?;
        if last_setup.is_none() && is_repeatable && has_only_files {
            let variables = inputs.variables_read(self).await;
            self.record.setup = Some(FinishedSetup {
                command: worktree.setup.clone(),
                inputs: inputs.digest(&variables),
                variables,
                tree: (tree != head_tree).then(|| tree.clone()),
            });
        }
        Ok(tree)
    }

    async fn note_head(&self, assignment: &mut CheckoutAssignment) -> Result<()> {
        let both = self.command().run(&["rev-parse", "HEAD", "HEAD^{tree}"]).await?;
        let (head, tree) = both.split_once('\n').unwrap_or_default();
        assignment.published_head = head.into();
        assignment.head_tree = tree.into();
        Ok(())
    }

    /// Gives the tree of its files, and whether that tree holds all that is not ignored.
    async fn note_initial_state(
        &mut self,
        request: &PrepareRequest<'_>,
        assignment: &mut CheckoutAssignment,
    ) -> Result<(String, bool)> {
        let survey = self.survey().await?;
        let status = &survey.status;
        let tree = match status.is_clean() {
            true => assignment.head_tree.clone(),
            false => tree_of_files(&self.command(), status).await?,
        };
        let repositories = status.repositories.iter().chain(&survey.nested_git_folders);
        assignment.initial_repositories =
            repositories.map(|path| path.to_string_lossy().into()).collect();
        let has_only_files =
            assignment.initial_repositories.is_empty() && survey.changed_submodules.is_empty();
        let top = self.folder.clone();
        let watch = IgnoredWatch {
            retention: request.retention,
            has_setup: request.worktree.setup.is_some(),
        };
        let looking = move || {
            let ignored = watch.fingerprints(&top, &survey.status.ignored);
            Ok((ignored, survey.changes_fingerprint(&top), survey.submodules_fingerprint(&top)))
        };
        (self.record.ignored, assignment.initial_changes, assignment.initial_submodule_changes) =
            self.git.blocking("look through the worktree", looking).await?;
        Ok((tree, has_only_files))
    }

    async fn included_files(
        &self,
        request: &PrepareRequest<'_>,
        state: &SourceState,
    ) -> Result<(Vec<PathBuf>, Digest)> {
        let top = request.source.top.clone();
        let ignored = state.ignored.clone();
        let hooks_path = state.copy.settings.hooks_path.clone();
        let listing = move || include::included_files(&top, &ignored, hooks_path.as_deref());
        let mut files = self.git.blocking("read .worktreeinclude", listing).await?;
        files.retain(|name| !(request.is_hidden)(&request.source.top.join(name)));
        let originals = Vec::from_iter(files.iter().map(|name| request.source.top.join(name)));
        let looking = move || Ok(folders::fingerprint(originals, |_| false));
        Ok((files, self.git.blocking("read .worktreeinclude", looking).await?))
    }

    /// Removes what an earlier setup made, but for the caches that make the next one quick.
    async fn clear_last_setup(&mut self) -> Result<()> {
        if !self.is_reused {
            return Ok(());
        }
        if self.record.setup.take().is_some() {
            self.save().await?;
        }
        let survey = self.survey().await?;
        let mut stale = survey.status.ignored;
        stale.retain(|path| IgnoredKind::of(path) == IgnoredKind::Other);
        stale.extend(survey.nested_git_folders);
        let top = self.folder.clone();
        let removing = move || stale.iter().try_for_each(|path| folders::remove(&top.join(path)));
        self.git.blocking("clear an earlier setup", removing).await
    }
}
