//! Opening a session: working out which journal, folder and model are meant before anything is spent or
//! created.

mod child_spec;
mod init;
mod model;
mod options;
mod project_policy;
mod router_candidates;
mod settings;
mod worktree;

use std::sync::Arc;

pub(crate) use child_spec::{
    AgentTypeOverrides, ChildSpec, ChildWorkspace, ParentBudget, TreePosition,
};
pub(crate) use init::SessionInit;
pub(crate) use model::{ModelCache, ResolvedModel};
pub use options::{Resume, SessionOptions};
pub(crate) use project_policy::{ProjectPolicyCache, TrustOptions};
pub(crate) use router_candidates::RouterCandidates;
pub(crate) use settings::SessionSettings;
use tokio_util::sync::CancellationToken;
use troupe_git::SourceCheckout;
use troupe_git::worktree::CheckoutUseGuard;
pub(crate) use worktree::{OpenWorktree, check_checkout_not_reused, current_worktree};

use super::Services;
use crate::base::actor::run_blocking;
use crate::base::{Error, real_folder};

/// Opens the journal, and puts the session in its checkout.
pub(super) async fn prepare(
    services: Arc<Services>,
    options: SessionOptions,
    child_spec: Option<ChildSpec>,
    cancel: &CancellationToken,
) -> Result<Box<SessionInit>, Error> {
    let git = services.host_env.git.clone();
    let wants_worktree = options.worktree;
    if wants_worktree && options.resume.is_none() && child_spec.is_none() {
        // Outside a repository, fail before an empty session is left behind.
        SourceCheckout::discover(&git, &real_folder(options.cwd.as_deref())?).await?;
    }

    let load = move || SessionInit::load(services, &options, child_spec).map(Box::new);
    let mut init = run_blocking(load).await?;

    if wants_worktree || init.forked_branch.is_some() || init.fold.state.worktree.is_some() {
        Box::pin(worktree::enter(&mut init, cancel)).await?;
    } else if init.settings.parent_permissions.is_none() {
        init.settings.checkout_visit = CheckoutUseGuard::acquire(&git, &init.settings.cwd).await;
    }
    Ok(init)
}
