//! What all parts of a Supervisor work with.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ractor::ActorRef;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span};
use troupe_core::{CallId, Event, ModelName, RequestPrefix, SessionFold};
use troupe_journal::{Journal, SessionFiles};
use troupe_session::{Now, SessionCore, SessionModel, Settings};
use troupe_tools::changes::ChangeTracker;
use troupe_tools::{Workspace, context_notes};

use crate::base::actor::spawn_owned_task;
use crate::limits::SharedBudget;
use crate::session::Services;
use crate::session::internal_message::{InternalMsg, report};
use crate::session::model_adapter::ModelAdapter;
use crate::session::opening::{
    ParentBudget, ResolvedModel, SessionInit, SessionSettings, TreePosition,
};
use crate::{Error, SessionMsg};

pub(super) struct OpenSession {
    pub(super) supervisor: ActorRef<SessionMsg>,
    pub(super) services: Arc<Services>,
    pub(super) span: Span,
    pub(super) files: SessionFiles,
    pub(super) settings: SessionSettings,
    pub(super) workspace: Arc<Workspace>,
    pub(super) position: TreePosition,
    pub(super) parent_budget: Option<ParentBudget>,
    is_verified_by_owner: bool,
    /// What the current run and its sub-agents draw on.
    pub(super) run_budget: Option<Arc<SharedBudget>>,
}

impl OpenSession {
    /// Also gives back the journal and its fold, which other parts keep.
    pub(super) fn new(
        supervisor: ActorRef<SessionMsg>,
        init: SessionInit,
    ) -> (Self, Journal, SessionFold) {
        let SessionInit {
            services,
            journal,
            fold,
            settings,
            permissions,
            agent_types: types,
            skills,
            child_spec,
            ..
        } = init;
        let files = journal.files().clone();
        let limits = &services.config.limits;
        let is_verified_by_owner = child_spec.as_ref().is_some_and(|spec| spec.is_verified);
        let (parent_budget, position, inherited) = match child_spec {
            Some(spec) => (Some(spec.parent_budget), spec.position, spec.child_workspace),
            None => Default::default(),
        };
        let position = position.unwrap_or_else(|| TreePosition {
            top_session: files.id().clone(),
            top_actor: supervisor.clone(),
            depth: 0,
            slots: Semaphore::new(limits.agents.get() as usize).into(),
            slot: None,
            agent_types: types,
            skills: skills.clone(),
        });

        let host_env = services.host_env.clone();
        let mut workspace =
            Workspace::new(host_env, permissions, files.clone(), limits.output_chars.get());
        workspace.variables = inherited.variables;
        workspace.asks_for_approval = settings.approvals;
        workspace.has_user = settings.interactive;
        workspace.top_session = position.top_session.clone();
        workspace.skills = skills;
        let is_in_parents_worktree =
            settings.worktree.is_none() && workspace.permissions.worktree_mapping().is_some();
        workspace.servers = match inherited.servers {
            Some(servers) if is_in_parents_worktree => servers,
            _ => services.mcp.start(&settings.servers, &workspace.permissions),
        };
        if let Some(open) = &settings.worktree {
            workspace.worktree_note =
                Some(context_notes::describe_worktree(&open.worktree, &open.baseline));
        }
        if let Some(origin) = fold.state.origin.as_ref().filter(|_| position.depth > 0) {
            workspace.agent_type = Some(origin.name.clone());
        }
        let recorder = Box::new(snapshot_recorder(supervisor.clone()));
        workspace.changes =
            ChangeTracker::new(recorder, limits.snapshot_size.as_u64(), &files, &fold.state);
        workspace.record_seen_files(fold.state.seen_files.clone());

        if let Some(model) = &fold.state.answered_by {
            services.last_responses.record(model, Duration::ZERO);
        }
        let session = Self {
            span: tracing::info_span!(parent: &services.span, "supervisor", session = %files.id()),
            workspace: workspace.into(),
            run_budget: None,
            supervisor,
            services,
            files,
            settings,
            position,
            parent_budget,
            is_verified_by_owner,
        };
        (session, journal, fold)
    }

    pub(super) fn new_core(&self, fold: &SessionFold) -> SessionCore {
        let settings = Settings {
            id: self.files.id().clone(),
            cwd: self.settings.cwd.clone(),
            budget: self.settings.budget,
            agent_type: self.workspace.agent_type.clone(),
            depth: self.position.depth,
            has_owner: self.parent_budget.is_some(),
            is_verified_by_owner: self.is_verified_by_owner,
            is_watched: self.is_watched(),
            seed: fastrand::u64(..),
        };
        let model = self.adapt(self.settings.resolved_model.clone());
        let candidates = self.settings.candidates.as_ref().map(|router| router.models.clone());
        SessionCore::new(settings, fold.state.clone(), fold.seq, model, candidates)
    }

    /// `model` as the core sees it.
    pub(super) fn adapt(&self, model: Arc<ResolvedModel>) -> Arc<dyn SessionModel> {
        let workspace = self.workspace.clone();
        Arc::new(ModelAdapter { model, workspace, agent_types: self.position.agent_types.clone() })
    }

    /// One of the router's candidates. They were all resolved when the router got them, so this reads
    /// no file.
    pub(super) fn candidate_model(
        &self,
        name: &ModelName,
        stored: Option<&RequestPrefix>,
    ) -> Result<Arc<ResolvedModel>, Error> {
        let candidates = self.settings.candidates.as_ref().ok_or(Error::NothingToRoute)?;
        candidates.resolve(&self.services, name, stored)
    }

    pub(super) fn log_path(&self, call: CallId) -> PathBuf {
        self.files.log_path(call, "log")
    }

    /// Whether this is the session that a person talks to.
    pub(super) fn is_watched(&self) -> bool {
        self.settings.interactive && self.position.depth == 0
    }

    pub(super) fn now(&self) -> Now {
        let clock = self.services.clock;
        Now { timestamp: clock.now(), uptime: clock.since_start(Instant::now()) }
    }

    /// Runs `work` until it ends or the handle is dropped. A panic in it stops the Supervisor.
    pub(super) fn spawn(
        &self,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> AbortOnDropHandle<()> {
        spawn_owned_task(self.supervisor.get_cell(), work.instrument(self.span.clone()))
    }

    /// The same, and sends the Supervisor the message that `work` ends with.
    pub(super) fn spawn_reporting(
        &self,
        work: impl Future<Output: Into<InternalMsg>> + Send + 'static,
    ) -> AbortOnDropHandle<()> {
        let supervisor = self.supervisor.clone();
        self.spawn(async move { report(&supervisor, work.await) })
    }
}

/// Runs `work` on the blocking pool, and passes its panic on to the calling task.
pub(super) async fn on_blocking_pool<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // Tokio is shutting down, and is about to drop this task.
        Err(Err(_)) => std::future::pending().await,
    }
}

fn snapshot_recorder(supervisor: ActorRef<SessionMsg>) -> impl Fn(Event) -> oneshot::Receiver<()> {
    move |event| {
        let (recorded, is_recorded) = oneshot::channel();
        report(&supervisor, InternalMsg::Snapshot { event: event.into(), recorded });
        is_recorded
    }
}
