//! Working out which session, folder and model are meant, before anything is spent or created.

mod casting;
mod guards;
mod lineup;
mod options;
mod worktree;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub(crate) use casting::{Cast, Castings};
pub(crate) use guards::Guards;
pub(crate) use lineup::Lineup;
pub(crate) use options::{Commission, Doing, Patron, Rank, Role, Site};
pub use options::{Resume, SessionOptions};
use ractor::ActorRuntime;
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
pub(crate) use worktree::{OpenWorktree, source_of};

use crate::handle::Particulars;
use crate::mcp::Listed;
use crate::runtime::Shared;
use crate::script::Recordings;
use crate::supervisor::Supervisor;
use crate::tree::{Private, blocking};
use crate::{Error, SessionHandle};

/// All that a supervisor starts from.
pub(crate) struct Opening {
    pub(crate) shared: Arc<Shared>,
    pub(crate) journal: Journal,
    pub(crate) fold: Fold,
    pub(crate) recordings: Recordings,
    pub(crate) terms: Terms,
    pub(crate) rights: Arc<Rights>,
    pub(crate) types: Arc<AgentTypes>,
    pub(crate) skills: Arc<Skills>,
    pub(crate) commission: Option<Commission>,
    /// For the fork of a session with a worktree: that one's branch.
    branches_off: Option<String>,
    warnings: Vec<String>,
}

/// What a session's runs are held to while it is open.
pub(crate) struct Terms {
    pub(crate) cast: Arc<Cast>,
    /// If the router may change that: to what.
    pub(crate) lineup: Option<Lineup>,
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
    pub(crate) servers: Vec<Listed>,
    pub(crate) budget: RunBudget,
    pub(crate) approvals: bool,
    pub(crate) interactive: bool,
}

/// Opens a session and starts its supervisor. `cancel` gives up on a worktree that is being made.
pub(crate) async fn open(
    shared: Arc<Shared>,
    options: SessionOptions,
    commission: Option<Commission>,
    cancel: CancellationToken,
) -> Result<SessionHandle, Error> {
    let parent = options.supervisor.clone().unwrap_or(shared.root.get_cell());
    let outside_root =
        (options.supervisor.is_some() && commission.is_none()).then(|| shared.clone());
    let wants_worktree = options.worktree;
    if wants_worktree && options.resume.is_none() && commission.is_none() {
        // Or an empty session would be left behind.
        SourceCheckout::of(&shared.machine.git, &folder(options.cwd.as_deref())?).await?;
    }
    let mut opening = blocking(move || Opening::prepare(shared, &options, commission)).await?;
    if wants_worktree || opening.branches_off.is_some() || opening.fold.state.worktree.is_some() {
        Box::pin(opening.enter_worktree(&cancel)).await?;
    } else if opening.commission.as_ref().is_none_or(|it| it.site.parent.is_none()) {
        let git = &opening.shared.machine.git;
        opening.terms._visit = CheckoutVisit::begin(git, &opening.terms.cwd).await;
    }
    let Terms { cast, cwd, .. } = &opening.terms;
    let particulars = Arc::new(Particulars {
        has_worktree: opening.terms.worktree.is_some(),
        files: opening.journal.files().clone(),
        setup: cast.setup.clone(),
        is_routed: opening.terms.is_routed.clone(),
        cwd: cwd.clone(),
        rights: opening.rights.clone(),
        skills: opening.skills.clone(),
        warnings: std::mem::take(&mut opening.warnings),
    });
    let spawned =
        ActorRuntime::spawn_linked(None, Supervisor(Private::empty()), Box::new(opening), parent)
            .await;
    let (actor, _) = spawned.or(Err(Error::Gone))?;
    if let Some(shared) = outside_root {
        shared.kill_on_halt(actor.get_cell());
    }
    Ok(SessionHandle { actor, particulars })
}

impl Opening {
    fn prepare(
        shared: Arc<Shared>,
        options: &SessionOptions,
        commission: Option<Commission>,
    ) -> Result<Self, Error> {
        let store = &shared.store;
        let choose = |state: &State| Terms::choose(&shared, options, commission.as_ref(), state);
        let resume = |files| {
            let (journal, history) = Journal::open(files)?;
            Ok::<_, Error>((choose(&history.fold.state)?, (journal, history)))
        };
        let mut branches_off = None;
        // Nothing is created until it is known to be of use.
        let (terms, (journal, history)) = match &options.resume {
            _ if let Some(Commission { id, .. }) = &commission => resume(store.claim(id)?)?,
            None => (choose(&State::default())?, Journal::open(store.create()?)?),
            Some(Resume::Id(id)) => resume(store.find(id)?)?,
            Some(Resume::Latest) => resume(store.latest_in(&folder(options.cwd.as_deref())?)?)?,
            Some(Resume::Fork(id)) => {
                let original = store.find(id)?;
                let mut state = History::load(&original, u64::MAX)?.fold.state;
                state.worktree.take_if(|_| options.cwd.is_some());
                branches_off = state.worktree.as_ref().map(|worktree| worktree.branch.clone());
                let terms = choose(&state)?;
                let (mut journal, mut history) = Journal::open(store.copy(&original)?)?;
                let forked = Event::Forked { from: original.id().clone() };
                history.fold.apply(&journal.append(forked, shared.now())?);
                (terms, (journal, history))
            }
        };
        // A person may open a session only to look, so theirs is marked when it runs.
        if commission.is_none() && !options.interactive && !options.scratch {
            store.mark_latest(&terms.cwd, journal.files())?;
        }
        if let Some(commission) = &commission {
            journal.files().unsynced().set_parent(commission.parent_journal.clone());
        }
        let recordings = Recordings::read(journal.files(), &history.fold.state)?;
        let types = match commission.as_ref().and_then(|it| it.rank.as_ref()) {
            Some(rank) => rank.types.clone(),
            None => AgentTypes::load(&shared.machine, &terms.cwd, &shared.toolbox).into(),
        };
        let mut warnings = Vec::from_iter(types.broken().map(ToString::to_string));
        if commission.is_none() {
            warnings.extend(terms.lineup.iter().flat_map(|it| it.warnings.clone()));
            warnings
                .extend(shared.warnings(&terms.guard, options.auto.unwrap_or(shared.config.auto)));
            if !options.lift_restrictions {
                warnings.extend(shared.lost_hooks(&terms.guard, &history.fold.state));
            }
        }
        // A sub-agent in its parent's worktree borrows the same objects.
        let repository = match commission.as_ref().and_then(|it| it.site.parent.as_ref()) {
            Some(parent) => parent.places.repository().cloned(),
            None => Repository::of(&terms.cwd),
        };
        let rights = terms.rights(repository, journal.files());
        let skills = match commission.as_ref().and_then(|it| it.rank.as_ref()) {
            Some(rank) => rank.skills.clone(),
            None => Skills::load(&shared.machine, &rights).into(),
        };
        warnings.extend_from_slice(skills.broken());
        if history.damaged > 0 {
            let lines = text::count(history.damaged, "damaged line");
            warnings.push(format!("skipped {lines} in the journal; every whole record was loaded"));
        }
        let mut this = Self {
            shared,
            journal,
            fold: history.fold,
            recordings,
            terms,
            rights,
            types,
            skills,
            commission,
            branches_off,
            warnings,
        };
        if let Some(Commission { origin, .. }) =
            this.commission.as_ref().filter(|_| this.fold.state.origin.is_none())
        {
            this.record(Event::Assigned(origin.clone()))?;
        }
        let restrictions = this.terms.guard.restrictions.clone();
        if restrictions != this.fold.state.restrictions() {
            this.record(Event::Restricted(restrictions))?;
        }
        Ok(this)
    }

    fn record(&mut self, event: Event) -> Result<(), Error> {
        self.fold.apply(&self.journal.append(event, self.shared.now())?);
        Ok(())
    }
}

impl Terms {
    /// For a session with a worktree, `cwd` is as yet the project that it is a worktree of.
    fn choose(
        shared: &Shared,
        options: &SessionOptions,
        commission: Option<&Commission>,
        state: &State,
    ) -> Result<Self, Error> {
        let is_named = matches!(options.resume, Some(Resume::Id(_) | Resume::Fork(_)));
        let is_sub_agent = commission.is_some_and(|it| it.rank.is_some());
        let cwd = match (&state.worktree, &options.cwd) {
            // Its parent may have moved to another checkout.
            (_, cwd) if is_sub_agent => folder(cwd.as_deref())?,
            (Some(worktree), _) => {
                worktree::project_of(worktree, options.cwd.as_deref().filter(|_| is_named))?
            }
            (None, None) if is_named && state.cwd.is_absolute() => {
                check_still_in_use(shared, state)?;
                folder(Some(&state.cwd))?
            }
            (None, cwd) => folder(cwd.as_deref())?,
        };
        let role = commission.map(|it| it.role.clone()).unwrap_or_default();
        // The config's budget is for each tree, and a sub-agent draws on that of its own.
        let configured = if is_sub_agent { Budget::default() } else { shared.config.budget };
        let budget = RunBudget::new(options.budget, configured);
        let counts_dollars = budget.limits().cost.is_some()
            || commission.is_some_and(|it| it.patron.purse.counts_dollars());
        let (cast, lineup) = Lineup::choose(shared, options, role, state, counts_dollars)?;
        let auto = options.auto.unwrap_or(shared.config.auto).min(shared.policy.ceiling());
        let parent = commission.and_then(|it| it.site.parent.clone());
        let guard = match &parent {
            Some(parent) => parent.guard.clone(),
            None if options.lift_restrictions => shared.guard(&cwd)?,
            None => {
                let fleets = commission.and_then(|it| it.site.restrictions.clone());
                shared.guard_keeping(&cwd, &fleets.unwrap_or_else(|| state.restrictions()))?
            }
        };
        let servers = shared.mcp.listed(shared, &guard)?;
        let (auto, &SessionOptions { approvals, interactive, .. }) = ((auto, parent), options);
        let is_routed = AtomicBool::new(lineup.is_some()).into();
        Ok(Self {
            cast,
            lineup,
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
pub(crate) fn check_still_in_use(shared: &Shared, state: &State) -> Result<(), Error> {
    match has_changed_hands(&shared.machine.git, &state.cwd, state.run.last_active().into()) {
        true => Err(Error::Folder {
            path: state.cwd.clone(),
            source: io::Error::other("that worktree has been freed for other work"),
        }),
        false => Ok(()),
    }
}

/// The real path of a project folder, which by default is the process's.
pub(crate) fn folder(path: Option<&Path>) -> Result<PathBuf, Error> {
    let path = path.unwrap_or(".".as_ref());
    let checked = path.canonicalize().and_then(|real| match real {
        _ if !real.is_dir() => Err(ErrorKind::NotADirectory.into()),
        _ if real.to_str().is_none() => Err(io::Error::other("its name is not UTF-8")),
        _ => Ok(real),
    });
    checked.map_err(|source| Error::Folder { path: path.to_owned(), source })
}
