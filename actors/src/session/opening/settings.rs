//! The settings of an open session, from its options, its journal and the config.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use troupe_core::limits::{Budget, RunBudget};
use troupe_core::{Autonomy, State};
use troupe_git::worktree::CheckoutUseGuard;
use troupe_journal::SessionFiles;
use troupe_permissions::Repository;
use troupe_tools::{ProjectPolicy, SessionPermissions};

use super::worktree::{check_checkout_not_reused, project_folder};
use super::{ChildSpec, OpenWorktree, ResolvedModel, Resume, RouterCandidates, SessionOptions};
use crate::base::{Error, real_folder};
use crate::mcp::ConfiguredServer;
use crate::session::Services;

/// What a session's runs are held to while it is open.
pub(crate) struct SessionSettings {
    pub(crate) resolved_model: Arc<ResolvedModel>,
    /// The models that the router may switch to, if the session is routed.
    pub(crate) candidates: Option<RouterCandidates>,
    /// Whether there are `candidates`. The session's handles share this.
    pub(crate) is_routed: Arc<AtomicBool>,
    pub(crate) cwd: PathBuf,
    /// The session's own worktree, which `cwd` is in.
    pub(crate) worktree: Option<Arc<OpenWorktree>>,
    /// Held while `cwd` is in another session's checkout.
    pub(super) checkout_visit: Option<CheckoutUseGuard>,
    initial_autonomy: Autonomy,
    /// For a sub-agent, the permissions that it may never exceed.
    pub(super) parent_permissions: Option<Arc<SessionPermissions>>,
    pub(crate) project_policy: Arc<ProjectPolicy>,
    pub(crate) servers: Vec<ConfiguredServer>,
    pub(crate) budget: RunBudget,
    pub(crate) approvals: bool,
    pub(crate) interactive: bool,
}

impl SessionSettings {
    /// For a session with a worktree, `cwd` is left as the project that the worktree is made of.
    pub(super) fn choose(
        services: &Services,
        options: &SessionOptions,
        child_spec: Option<&ChildSpec>,
        state: &State,
    ) -> Result<Self, Error> {
        let is_sub_agent = child_spec.is_some_and(|spec| spec.position.is_some());
        let cwd = if is_sub_agent {
            // The journal's folder is not used, since the parent may have moved to another checkout.
            real_folder(options.cwd.as_deref())?
        } else {
            choose_folder(services, options, state)?
        };

        // The config's budget is for each tree, and a sub-agent draws on its tree's.
        let configured = if is_sub_agent { Budget::default() } else { services.config.budget };
        let budget = RunBudget::new(options.budget, configured);
        let counts_dollars = budget.limits().cost.is_some()
            || child_spec.is_some_and(|spec| spec.parent_budget.shared_budget.counts_dollars());

        // The project must be known before a model can start to fetch its credential.
        let project_policy = choose_project_policy(services, options, child_spec, state, &cwd)?;
        let overrides = child_spec.map(|spec| spec.overrides.clone()).unwrap_or_default();
        let (resolved_model, candidates) =
            RouterCandidates::choose(services, options, overrides, state, counts_dollars)?;

        let autonomy = options.auto.unwrap_or(services.config.auto);
        Ok(Self {
            resolved_model,
            is_routed: AtomicBool::new(candidates.is_some()).into(),
            candidates,
            cwd,
            worktree: None,
            checkout_visit: None,
            initial_autonomy: autonomy.min(services.policy.max_autonomy()),
            parent_permissions: child_spec
                .and_then(|spec| spec.child_workspace.parent_permissions.clone()),
            servers: services.mcp.configured_servers(&project_policy)?,
            project_policy,
            budget,
            approvals: options.approvals,
            interactive: options.interactive,
        })
    }

    /// The session's permissions in `cwd`, which is in `repository`.
    pub(super) fn build_permissions(
        &self,
        repository: Option<Repository>,
        files: &SessionFiles,
    ) -> Arc<SessionPermissions> {
        Arc::new(SessionPermissions::new(
            self.project_policy.clone(),
            self.cwd.clone(),
            repository,
            self.initial_autonomy,
            self.parent_permissions.clone(),
            &files.temp_folder(),
        ))
    }
}

fn choose_folder(
    services: &Services,
    options: &SessionOptions,
    state: &State,
) -> Result<PathBuf, Error> {
    let is_resumed_by_id = matches!(options.resume, Some(Resume::Id(_) | Resume::Fork(_)));
    if let Some(worktree) = &state.worktree {
        return project_folder(worktree, options.cwd.as_deref().filter(|_| is_resumed_by_id));
    }
    if options.cwd.is_none() && is_resumed_by_id && state.cwd.is_absolute() {
        check_checkout_not_reused(services, state)?;
        return real_folder(Some(&state.cwd));
    }
    real_folder(options.cwd.as_deref())
}

fn choose_project_policy(
    services: &Services,
    options: &SessionOptions,
    child_spec: Option<&ChildSpec>,
    state: &State,
    cwd: &Path,
) -> Result<Arc<ProjectPolicy>, Error> {
    let workspace = child_spec.map(|spec| &spec.child_workspace);
    if let Some(parent) = workspace.and_then(|workspace| workspace.parent_permissions.as_ref()) {
        return Ok(parent.policy.clone());
    }
    if options.lift_restrictions {
        return services.project_policy(cwd);
    }
    let kept_by_fleet = workspace.and_then(|workspace| workspace.restrictions.clone());
    let kept = kept_by_fleet.unwrap_or_else(|| state.restrictions());
    services.project_policy_with_kept_restrictions(cwd, &kept)
}
