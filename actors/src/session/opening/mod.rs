//! Opening a session: working out which journal, folder and model are meant before anything is spent or
//! created, and then starting its supervisor.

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
use ractor::ActorRuntime;
pub(crate) use router_candidates::RouterCandidates;
pub(crate) use settings::SessionSettings;
use tokio_util::sync::CancellationToken;
use troupe_git::SourceCheckout;
use troupe_git::worktree::CheckoutUseGuard;
pub(crate) use worktree::{OpenWorktree, check_checkout_not_reused, current_worktree};

use super::supervisor::Supervisor;
use super::{Services, SessionHandle};
use crate::base::actor::{ActorStateCell, run_blocking};
use crate::base::{Error, real_folder};

/// Opens a session and starts its supervisor. `cancel` gives up on a worktree that is being made.
pub(crate) async fn open(
    services: Arc<Services>,
    options: SessionOptions,
    child_spec: Option<ChildSpec>,
    cancel: CancellationToken,
) -> Result<SessionHandle, Error> {
    let parent_actor = options.supervisor.clone().unwrap_or(services.tree.root());
    let is_outside_root = options.supervisor.is_some() && child_spec.is_none();

    let mut init = prepare(services.clone(), options, child_spec, &cancel).await?;
    let info = Arc::new(init.take_info());

    let supervisor = Supervisor(ActorStateCell::empty());
    let spawned = ActorRuntime::spawn_linked(None, supervisor, init, parent_actor).await;
    let (actor, _) = spawned.or(Err(Error::Gone))?;
    if is_outside_root {
        services.tree.kill_on_halt(actor.get_cell());
    }
    tracing::debug!(session = %info.files.id(), model = %info.setup.model, "session opened");
    Ok(SessionHandle { actor, info })
}

/// Opens the journal, and puts the session in its checkout.
async fn prepare(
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
    } else if init.settings.parent_rights.is_none() {
        init.settings.checkout_visit = CheckoutUseGuard::acquire(&git, &init.settings.cwd).await;
    }
    Ok(init)
}
