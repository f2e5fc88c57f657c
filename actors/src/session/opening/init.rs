//! Loading everything that a supervisor starts from. This blocks.

use std::sync::Arc;

use troupe_context::agent_type::AgentTypes;
use troupe_context::skills::Skills;
use troupe_core::{Event, SessionFold, State, text};
use troupe_journal::{History, Journal};
use troupe_permissions::Repository;
use troupe_tools::SessionPermissions;

use super::{ChildSpec, Resume, SessionOptions, SessionSettings};
use crate::base::{Error, real_folder};
use crate::session::Services;
use crate::session::handle::SessionInfo;

/// Everything that a supervisor starts from.
pub(crate) struct SessionInit {
    pub(crate) services: Arc<Services>,
    pub(crate) journal: Journal,
    pub(crate) fold: SessionFold,
    pub(crate) settings: SessionSettings,
    pub(crate) permissions: Arc<SessionPermissions>,
    pub(crate) agent_types: Arc<AgentTypes>,
    pub(crate) skills: Arc<Skills>,
    pub(crate) child_spec: Option<ChildSpec>,
    /// For the fork of a session with a worktree, the original's branch.
    pub(super) forked_branch: Option<String>,
    pub(super) warnings: Vec<String>,
}

/// A locked journal, and the settings that were chosen for its session.
struct OpenedJournal {
    journal: Journal,
    history: History,
    settings: SessionSettings,
    forked_branch: Option<String>,
}

impl SessionInit {
    pub(super) fn load(
        services: Arc<Services>,
        options: &SessionOptions,
        child_spec: Option<ChildSpec>,
    ) -> Result<Self, Error> {
        let OpenedJournal { journal, history, settings, forked_branch } =
            open_journal(&services, options, child_spec.as_ref())?;
        let files = journal.files();
        match &child_spec {
            Some(spec) => files.unsynced().set_parent(spec.parent_journal.clone()),
            // A person may open a session only to look, so an interactive one is marked when it runs.
            None if options.interactive || options.scratch => {}
            None => services.store.mark_latest(&settings.cwd, files)?,
        }

        // A sub-agent in its parent's worktree borrows the same git objects.
        let repository = match &settings.parent_permissions {
            Some(parent) => parent.paths.repository().cloned(),
            None => Repository::discover(&settings.cwd),
        };
        let permissions = settings.build_permissions(repository, files);

        let (types, skills) = match child_spec.as_ref().and_then(|spec| spec.position.as_ref()) {
            Some(position) => (position.agent_types.clone(), position.skills.clone()),
            None => (
                AgentTypes::load(&services.host_env, &settings.cwd, &services.toolbox).into(),
                Skills::load(&services.host_env, &permissions).into(),
            ),
        };

        let mut init = Self {
            services,
            journal,
            fold: history.fold,
            settings,
            permissions,
            agent_types: types,
            skills,
            child_spec,
            forked_branch,
            warnings: Vec::new(),
        };
        init.warnings = init.collect_warnings(options, history.damaged);
        init.record_origin_and_restrictions()?;
        Ok(init)
    }

    /// What the session's handles need. This takes the warnings.
    pub(crate) fn take_info(&mut self) -> SessionInfo {
        SessionInfo {
            has_worktree: self.settings.worktree.is_some(),
            files: self.journal.files().clone(),
            setup: self.settings.resolved_model.setup.clone(),
            is_routed: self.settings.is_routed.clone(),
            cwd: self.settings.cwd.clone(),
            permissions: self.permissions.clone(),
            skills: self.skills.clone(),
            warnings: std::mem::take(&mut self.warnings),
        }
    }

    pub(super) fn record(&mut self, event: Event) -> Result<(), Error> {
        let record = self.journal.append(event, self.services.clock.now())?;
        self.fold.apply(&record);
        Ok(())
    }

    fn collect_warnings(&self, options: &SessionOptions, damaged_lines: usize) -> Vec<String> {
        let Self { services, settings, .. } = self;
        let mut warnings: Vec<_> = self.agent_types.errors().map(ToString::to_string).collect();

        // A child's parent has given these warnings already.
        if self.child_spec.is_none() {
            if let Some(candidates) = &settings.candidates {
                warnings.extend_from_slice(&candidates.warnings);
            }
            let autonomy = options.auto.unwrap_or(services.config.auto);
            warnings.extend(services.warnings(&settings.project_policy, autonomy));
            if !options.lift_restrictions {
                let policies = &services.project_policies;
                warnings.extend(
                    policies.describe_lost_hooks(&settings.project_policy, &self.fold.state),
                );
            }
        }

        warnings.extend_from_slice(self.skills.errors());
        if damaged_lines > 0 {
            let lines = text::count(damaged_lines, "damaged line");
            warnings.push(format!("skipped {lines} in the journal; every whole record was loaded"));
        }
        warnings
    }

    fn record_origin_and_restrictions(&mut self) -> Result<(), Error> {
        if let Some(spec) = &self.child_spec
            && self.fold.state.origin.is_none()
        {
            self.record(Event::Assigned(spec.origin.clone()))?;
        }
        let restrictions = self.settings.project_policy.restrictions.clone();
        if restrictions != self.fold.state.restrictions() {
            self.record(Event::Restricted(restrictions))?;
        }
        Ok(())
    }
}

/// A new session is created only once its settings are known to be usable.
fn open_journal(
    services: &Services,
    options: &SessionOptions,
    child_spec: Option<&ChildSpec>,
) -> Result<OpenedJournal, Error> {
    let store = &services.store;
    let files = match (child_spec, &options.resume) {
        (Some(spec), _) => store.create_with_id(&spec.id)?,
        (None, Some(Resume::Id(id))) => store.find(id)?,
        (None, Some(Resume::Latest)) => store.latest_in(&real_folder(options.cwd.as_deref())?)?,
        (None, Some(Resume::Fork(id))) => return fork_journal(services, options, id),
        (None, None) => {
            let settings = SessionSettings::choose(services, options, None, &State::default())?;
            let (journal, history) = Journal::open(store.create()?)?;
            return Ok(OpenedJournal { journal, history, settings, forked_branch: None });
        }
    };
    let (journal, history) = Journal::open(files)?;
    let settings = SessionSettings::choose(services, options, child_spec, &history.fold.state)?;
    Ok(OpenedJournal { journal, history, settings, forked_branch: None })
}

fn fork_journal(
    services: &Services,
    options: &SessionOptions,
    original_id: &str,
) -> Result<OpenedJournal, Error> {
    let original = services.store.find(original_id)?;
    let mut state = History::load(&original, u64::MAX)?.fold.state;
    if options.cwd.is_some() {
        // A fork that is given a folder works there, and not on the original's branch.
        state.worktree = None;
    }
    let forked_branch = state.worktree.as_ref().map(|worktree| worktree.branch.clone());
    let settings = SessionSettings::choose(services, options, None, &state)?;

    let (mut journal, mut history) = Journal::open(services.store.copy(&original)?)?;
    let forked = Event::Forked { from: original.id().clone() };
    history.fold.apply(&journal.append(forked, services.clock.now())?);
    Ok(OpenedJournal { journal, history, settings, forked_branch })
}
