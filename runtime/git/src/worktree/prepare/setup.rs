//! Runs a checkout's setup command, and records the state in which the agent finds the checkout.

use std::path::PathBuf;

use troupe_core::Digest;

use super::setup_reuse::{SetupInputs, git_setup_fingerprint};
use super::{PrepareRequest, SourceState, include};
use crate::error::Result;
use crate::folders;
use crate::worktree::checkout::ignored::{FingerprintScope, IgnoredKind};
use crate::worktree::checkout::record::{CheckoutAssignment, FinishedSetup};
use crate::worktree::checkout::staging::tree_of_files;
use crate::worktree::checkout::survey::survey_checkout;
use crate::worktree::checkout::{Checkout, CheckoutPolicy};

/// Runs the setup, unless the last setup's result is still valid. Records the checkout's initial state,
/// and returns the tree of its files.
pub(super) async fn set_up(
    checkout: &mut Checkout,
    request: &PrepareRequest<'_>,
    state: &SourceState,
    assignment: &mut CheckoutAssignment,
) -> Result<String> {
    let PrepareRequest { worktree, variables, .. } = request;
    let repository = checkout.command();
    record_head(checkout, assignment).await?;
    let head_tree = assignment.head_tree.clone();
    let (included, fingerprint) = files_to_include(checkout, request, state).await?;
    let inputs = SetupInputs { worktree, tree: &head_tree, included: fingerprint, variables };
    let is_intact =
        checkout.record.ignored.keys().all(|name| folders::exists(&checkout.folder.join(name)));
    let is_valid =
        |setup: &FinishedSetup| is_intact && setup.inputs == inputs.digest(&setup.variables);
    let last_setup = checkout.record.setup.clone().filter(is_valid);

    let mut is_repeatable = true;
    match &last_setup {
        Some(FinishedSetup { tree: Some(tree), .. }) => {
            repository.run(&["read-tree", "--reset", "-u", tree]).await?;
            repository.run(&["read-tree", "--reset", "HEAD"]).await?;
        }
        Some(_) if request.policy == CheckoutPolicy::Reuse && !worktree.inherits_changes => {
            return Ok(head_tree);
        }
        Some(_) => {}
        None => is_repeatable = run_fresh_setup(checkout, request, included, assignment).await?,
    }

    let (tree, has_only_files) = record_initial_state(checkout, request, assignment).await?;
    if last_setup.is_none() && is_repeatable && has_only_files {
        let variables = inputs.variables_read(checkout).await;
        checkout.record.setup = Some(FinishedSetup {
            command: worktree.setup.clone(),
            inputs: inputs.digest(&variables),
            variables,
            tree: (tree != head_tree).then(|| tree.clone()),
        });
    }
    Ok(tree)
}

/// Copies the `included` files and runs the setup command. Returns whether another task could reuse the result.
async fn run_fresh_setup(
    checkout: &mut Checkout,
    request: &PrepareRequest<'_>,
    included: Vec<PathBuf>,
    assignment: &mut CheckoutAssignment,
) -> Result<bool> {
    clear_last_setup(checkout).await?;
    let from = request.source.top.clone();
    let to = checkout.folder.clone();
    let copying =
        move || folders::confined(vec![to.clone()], || include::copy_files(&from, &to, &included));
    checkout.git.run_blocking("copy what .worktreeinclude lists", copying).await?;
    if request.worktree.setup.is_none() {
        return Ok(true);
    }

    let git_files = git_setup_fingerprint(&checkout.git_folder());
    if let Some(run_setup) = request.run_setup {
        run_setup().await?;
    }
    let is_repeatable =
        request.run_setup.is_some() && git_files == git_setup_fingerprint(&checkout.git_folder());
    record_head(checkout, assignment).await?;
    Ok(is_repeatable)
}

async fn record_head(checkout: &Checkout, assignment: &mut CheckoutAssignment) -> Result<()> {
    let both = checkout.command().run(&["rev-parse", "HEAD", "HEAD^{tree}"]).await?;
    let (head, tree) = both.split_once('\n').unwrap_or_default();
    assignment.published_head = head.into();
    assignment.head_tree = tree.into();
    Ok(())
}

/// Returns the tree of the checkout's files, and whether that tree holds everything that is not ignored.
async fn record_initial_state(
    checkout: &mut Checkout,
    request: &PrepareRequest<'_>,
    assignment: &mut CheckoutAssignment,
) -> Result<(String, bool)> {
    let survey = survey_checkout(checkout).await?;
    let status = &survey.status;
    let tree = if status.is_clean() {
        assignment.head_tree.clone()
    } else {
        tree_of_files(&checkout.command(), status).await?
    };
    let repositories = status.repositories.iter().chain(&survey.nested_git_folders);
    assignment.initial_repositories =
        repositories.map(|path| path.to_string_lossy().into()).collect();
    let has_only_files =
        assignment.initial_repositories.is_empty() && survey.changed_submodules.is_empty();

    let top = checkout.folder.clone();
    let scope =
        FingerprintScope { policy: request.policy, has_setup: request.worktree.setup.is_some() };
    let inspecting = move || {
        let ignored = scope.fingerprints(&top, &survey.status.ignored);
        Ok((ignored, survey.changes_fingerprint(&top), survey.submodules_fingerprint(&top)))
    };
    (checkout.record.ignored, assignment.initial_changes, assignment.initial_submodule_changes) =
        checkout.git.run_blocking("look through the worktree", inspecting).await?;
    Ok((tree, has_only_files))
}

/// Lists the files to copy from the source, with their fingerprint.
async fn files_to_include(
    checkout: &Checkout,
    request: &PrepareRequest<'_>,
    state: &SourceState,
) -> Result<(Vec<PathBuf>, Digest)> {
    let top = request.source.top.clone();
    let ignored = state.ignored.clone();
    let hooks_path = state.copy.settings.hooks_path.clone();
    let listing = move || include::included_files(&top, &ignored, hooks_path.as_deref());
    let mut files = checkout.git.run_blocking("read .worktreeinclude", listing).await?;
    files.retain(|name| !(request.is_hidden)(&request.source.top.join(name)));
    let originals = Vec::from_iter(files.iter().map(|name| request.source.top.join(name)));
    let inspecting = move || Ok(folders::fingerprint(originals, |_| false));
    Ok((files, checkout.git.run_blocking("read .worktreeinclude", inspecting).await?))
}

/// Removes an earlier setup's output, except the caches that speed up the next setup.
async fn clear_last_setup(checkout: &mut Checkout) -> Result<()> {
    if !checkout.is_reused {
        return Ok(());
    }
    if checkout.record.setup.take().is_some() {
        checkout.save().await?;
    }

    let survey = survey_checkout(checkout).await?;
    let mut stale = survey.status.ignored;
    stale.retain(|path| IgnoredKind::classify(path) == IgnoredKind::Other);
    stale.extend(survey.nested_git_folders);
    let top = checkout.folder.clone();
    let removing = move || stale.iter().try_for_each(|path| folders::remove(&top.join(path)));
    checkout.git.run_blocking("clear an earlier setup", removing).await
}
