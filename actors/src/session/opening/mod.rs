//! Working out which session, folder and model are meant, before anything is spent or created.

mod model;
mod options;
mod project_policy;
mod router_candidates;
mod worktree;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub(crate) use model::{ModelCache, ResolvedModel};
pub(crate) use options::{
    AgentTypeOverrides, ChildSpec, ChildStatus, ChildWorkspace, ParentBudget, TreePosition,
};
pub use options::{Resume, SessionOptions};
pub(crate) use project_policy::ProjectPolicyCache;
use ractor::ActorRuntime;
pub(crate) use router_candidates::RouterCandidates;
use tokio_util::sync::CancellationToken;
use troupe_core::config::{Budget, RunBudget};
use troupe_core::journal::{History, Journal, SessionFiles};
use troupe_core::{Autonomy, Event, Fold, State, text};
use troupe_git::SourceCheckout;
use troupe_git::worktree::{CheckoutVisit, has_changed_hands};
use troupe_permissions::Repository;
use troupe_tools::agent_type::AgentTypes;
use troupe_tools::skills::Skills;
use troupe_tools::{Guard, Rights};
pub(crate) use worktree::{OpenWorktree, current_worktree};

use crate::base::actor::{ActorStateCell, run_blocking};
use crate::base::real_folder;
use crate::calls::Recordings;
use crate::mcp::ConfiguredServer;
use crate::session::Services;
use crate::session::handle::SessionInfo;
use crate::session::supervisor::Supervisor;
use crate::{Error, SessionHandle};

/// All that a supervisor starts from.
pub(crate) struct SessionInit {
    pub(crate) services: Arc<Services>,
    pub(crate) journal: Journal,
    pub(crate) fold: Fold,
    pub(crate) recordings: Recordings,
    pub(crate) settings: SessionSettings,
    pub(crate) rights: Arc<Rights>,
    pub(crate) types: Arc<AgentTypes>,
    pub(crate) skills: Arc<Skills>,
    pub(crate) child_spec: Option<ChildSpec>,
    /// For the fork of a session with a worktree: that one's branch.
    branches_off: Option<String>,
    warnings: Vec<String>,
}

/// What a session's runs are held to while it is open.
pub(crate) struct SessionSettings {
    pub(crate) resolved_model: Arc<ResolvedModel>,
    /// If the router may change that: to what.
    pub(crate) candidates: Option<RouterCandidates>,
    /// Whether there is one, for the session's handles.
    pub(crate) is_routed: Arc<AtomicBool>,
    pub(crate) cwd: PathBuf,
    /// The one that `cwd` is in, if it is the session's own.
    pub(crate) worktree: Option<Arc<OpenWorktree>>,
    /// If it is someone else's.
    _visit: Option<CheckoutVisit>,
    /// The level to begin with, and the rights that it may never pass.
    auto: (Autonomy, Option<Arc<Rights>>),
    pub(crate) guard: Arc<Guard>,
    pub(crate) servers: Vec<ConfiguredServer>,
    pub(crate) budget: RunBudget,
    pub(crate) approvals: bool,
    pub(crate) interactive: bool,
}

/// Opens a session and starts its supervisor. `cancel` gives up on a worktree that is being made.
pub(crate) async fn open(
    services: Arc<Services>,
    options: SessionOptions,
    child_spec: Option<ChildSpec>,
    cancel: CancellationToken,
) -> Result<SessionHandle, Error> {
    let parent = options.supervisor.clone().unwrap_or(services.tree.root());
    let outside_root =
        (options.supervisor.is_some() && child_spec.is_none()).then(|| services.clone());
    let wants_worktree = options.worktree;
    if wants_worktree && options.resume.is_none() && child_spec.is_none() {
        // Or an empty session would be left behind.
        SourceCheckout::of(&services.machine.git, &real_folder(options.cwd.as_deref())?).await?;
    }
    let mut opening =
        run_blocking(move || SessionInit::prepare(services, &options, child_spec)).await?;
    if wants_worktree || opening.branches_off.is_some() || opening.fold.state.worktree.is_some() {
        Box::pin(opening.enter_worktree(&cancel)).await?;
    } else if opening.child_spec.as_ref().is_none_or(|it| it.child_workspace.parent.is_none()) {
        let git = &opening.services.machine.git;
        opening.settings._visit = CheckoutVisit::begin(git, &opening.settings.cwd).await;
    }
    let SessionSettings { resolved_model, cwd, .. } = &opening.settings;
    let info = Arc::new(SessionInfo {
        has_worktree: opening.settings.worktree.is_some(),
        files: opening.journal.files().clone(),
        setup: resolved_model.setup.clone(),
        is_routed: opening.settings.is_routed.clone(),
        cwd: cwd.clone(),
        rights: opening.rights.clone(),
        skills: opening.skills.clone(),
        warnings: std::mem::take(&mut opening.warnings),
    });
    let spawned = ActorRuntime::spawn_linked(
        None,
        Supervisor(ActorStateCell::empty()),
        Box::new(opening),
        parent,
    )
    .await;
    let (actor, _) = spawned.or(Err(Error::Gone))?;
    if let Some(services) = outside_root {
        services.tree.kill_on_halt(actor.get_cell());
    }
    Ok(SessionHandle { actor, info })
}

impl SessionInit {
    fn prepare(
        services: Arc<Services>,
        options: &SessionOptions,
        child_spec: Option<ChildSpec>,
    ) -> Result<Self, Error> {
        let store = &services.store;
        let choose =
            |state: &State| SessionSettings::choose(&services, options, child_spec.as_ref(), state);
        let resume = |files| {
            let (journal, history) = Journal::open(files)?;
            Ok::<_, Error>((choose(&history.fold.state)?, (journal, history)))
        };
        let mut branches_off = None;
        // Nothing is created until it is known to be of use.
        let (settings, (journal, history)) = match &options.resume {
            _ if let Some(ChildSpec { id, .. }) = &child_spec => resume(store.claim(id)?)?,
            None => (choose(&State::default())?, Journal::open(store.create()?)?),
            Some(Resume::Id(id)) => resume(store.find(id)?)?,
            Some(Resume::Latest) => {
                resume(store.latest_in(&real_folder(options.cwd.as_deref())?)?)?
            }
            Some(Resume::Fork(id)) => {
                let original = store.find(id)?;
                let mut state = History::load(&original, u64::MAX)?.fold.state;
                state.worktree.take_if(|_| options.cwd.is_some());
                branches_off = state.worktree.as_ref().map(|worktree| worktree.branch.clone());
                let settings = choose(&state)?;
                let (mut journal, mut history) = Journal::open(store.copy(&original)?)?;
                let forked = Event::Forked { from: original.id().clone() };
                history.fold.apply(&journal.append(forked, services.clock.now())?);
                (settings, (journal, history))
            }
        };
        // A person may open a session only to look, so theirs is marked when it runs.
        if child_spec.is_none() && !options.interactive && !options.scratch {
            store.mark_latest(&settings.cwd, journal.files())?;
        }
        if let Some(child_spec) = &child_spec {
            journal.files().unsynced().set_parent(child_spec.parent_journal.clone());
        }
        let recordings = Recordings::read(journal.files(), &history.fold.state)?;
        let types = match child_spec.as_ref().and_then(|it| it.position.as_ref()) {
            Some(position) => position.types.clone(),
            None => AgentTypes::load(&services.machine, &settings.cwd, &services.toolbox).into(),
        };
        let mut warnings = Vec::from_iter(types.broken().map(ToString::to_string));
        if child_spec.is_none() {
            warnings.extend(settings.candidates.iter().flat_map(|it| it.warnings.clone()));
            warnings.extend(
                services.warnings(&settings.guard, options.auto.unwrap_or(services.config.auto)),
            );
            if !options.lift_restrictions {
                warnings.extend(services.lost_hooks(&settings.guard, &history.fold.state));
            }
        }
        // A sub-agent in its parent's worktree borrows the same objects.
        let repository = match child_spec.as_ref().and_then(|it| it.child_workspace.parent.as_ref())
        {
            Some(parent) => parent.places.repository().cloned(),
            None => Repository::of(&settings.cwd),
        };
        let rights = settings.rights(repository, journal.files());
        let skills = match child_spec.as_ref().and_then(|it| it.position.as_ref()) {
            Some(position) => position.skills.clone(),
            None => Skills::load(&services.machine, &rights).into(),
        };
        warnings.extend_from_slice(skills.broken());
        if history.damaged > 0 {
            let lines = text::count(history.damaged, "damaged line");
            warnings.push(format!("skipped {lines} in the journal; every whole record was loaded"));
        }
        let mut this = Self {
            services,
            journal,
            fold: history.fold,
            recordings,
            settings,
            rights,
            types,
            skills,
            child_spec,
            branches_off,
            warnings,
        };
        if let Some(ChildSpec { origin, .. }) =
            this.child_spec.as_ref().filter(|_| this.fold.state.origin.is_none())
        {
            this.record(Event::Assigned(origin.clone()))?;
        }
        let restrictions = this.settings.guard.restrictions.clone();
        if restrictions != this.fold.state.restrictions() {
            this.record(Event::Restricted(restrictions))?;
        }
        Ok(this)
    }

    fn record(&mut self, event: Event) -> Result<(), Error> {
        self.fold.apply(&self.journal.append(event, self.services.clock.now())?);
        Ok(())
    }
}

impl SessionSettings {
    /// For a session with a worktree, `cwd` is as yet the project that it is a worktree of.
    fn choose(
        services: &Services,
        options: &SessionOptions,
        child_spec: Option<&ChildSpec>,
        state: &State,
    ) -> Result<Self, Error> {
        let is_named = matches!(options.resume, Some(Resume::Id(_) | Resume::Fork(_)));
        let is_sub_agent = child_spec.is_some_and(|it| it.position.is_some());
        let cwd = match (&state.worktree, &options.cwd) {
            // Its parent may have moved to another checkout.
            (_, cwd) if is_sub_agent => real_folder(cwd.as_deref())?,
            (Some(worktree), _) => {
                worktree::project_of(worktree, options.cwd.as_deref().filter(|_| is_named))?
            }
            (None, None) if is_named && state.cwd.is_absolute() => {
                check_checkout_not_reused(services, state)?;
                real_folder(Some(&state.cwd))?
            }
            (None, cwd) => real_folder(cwd.as_deref())?,
        };
        let overrides = child_spec.map(|it| it.overrides.clone()).unwrap_or_default();
        // The config's budget is for each tree, and a sub-agent draws on that of its own.
        let configured = if is_sub_agent { Budget::default() } else { services.config.budget };
        let budget = RunBudget::new(options.budget, configured);
        let counts_dollars = budget.limits().cost.is_some()
            || child_spec.is_some_and(|it| it.parent_budget.shared_budget.counts_dollars());
        let (resolved_model, candidates) =
            RouterCandidates::choose(services, options, overrides, state, counts_dollars)?;
        let auto = options.auto.unwrap_or(services.config.auto).min(services.policy.ceiling());
        let parent = child_spec.and_then(|it| it.child_workspace.parent.clone());
        let guard = match &parent {
            Some(parent) => parent.guard.clone(),
            None if options.lift_restrictions => services.guard(&cwd)?,
            None => {
                let fleets = child_spec.and_then(|it| it.child_workspace.restrictions.clone());
                services.guard_with_kept_restrictions(
                    &cwd,
                    &fleets.unwrap_or_else(|| state.restrictions()),
                )?
            }
        };
        let servers = services.mcp.listed(&guard)?;
        let (auto, &SessionOptions { approvals, interactive, .. }) = ((auto, parent), options);
        let is_routed = AtomicBool::new(candidates.is_some()).into();
        Ok(Self {
            resolved_model,
            candidates,
            is_routed,
            cwd,
            worktree: None,
            _visit: None,
            auto,
            guard,
            servers,
            budget,
            approvals,
            interactive,
        })
    }

    fn rights(&self, repository: Option<Repository>, files: &SessionFiles) -> Arc<Rights> {
        let (auto, parent) = self.auto.clone();
        Rights::new(
            self.guard.clone(),
            self.cwd.clone(),
            repository,
            auto,
            parent,
            &files.temporary(),
        )
        .into()
    }
}

/// Fails for a sub-agent that worked in its parent's checkout, if that has been freed since.
pub(crate) fn check_checkout_not_reused(services: &Services, state: &State) -> Result<(), Error> {
    match has_changed_hands(&services.machine.git, &state.cwd, state.run.last_active().into()) {
        true => Err(Error::Folder {
            path: state.cwd.clone(),
            source: io::Error::other("that worktree has been freed for other work"),
        }),
        false => Ok(()),
    }
}
