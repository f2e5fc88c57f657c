//! Opening a session, and deciding whose options it has.
//!
//! A run has the environment and the options of the client that began it. A session can be open
//! with only one client's options, its owner's. Any other client that has opened it keeps a
//! deferred request, and becomes the owner at its next prompt.

use std::path::PathBuf;
use std::sync::Arc;

use troupe_actors::journal::{self, SessionFiles};
use troupe_actors::{Error, Resume, SessionId, SessionOptions};

use super::live::{FollowerGuard, LiveSession, SessionSpec};
use super::registry::SessionRegistry;
use crate::protocol::{Fault, OpenedSession, RunOutcome, Servers};
use crate::state::clients::{ClientRegistry, ClientState, OpenRequest};
use crate::state::recovery::{Bucket, RecoveryRecord, RecoveryStore, WorkId};
use crate::state::runtimes::ModelChoice;
use crate::sync::{block_in_place, run_blocking};

const DEFERRED_WARNING: &str =
    "the run under way keeps its own terms; yours hold from your next prompt";

/// Opens sessions on behalf of one client.
#[derive(Clone, Copy)]
pub(crate) struct SessionOpener<'a> {
    client: &'a ClientState,
    sessions: &'a SessionRegistry,
    clients: &'a ClientRegistry,
    recovery: &'a RecoveryStore,
}

/// How a session is open, or how it was open until its eviction.
struct Ownership {
    client_id: u64,
    request: OpenRequest,
    last_run: Option<RunOutcome>,
}

/// The folders of a session that is about to be opened.
struct Location {
    /// The project whose config applies.
    project: PathBuf,
    /// The `cwd` option. With `None`, a stored session works where it did before.
    cwd: Option<PathBuf>,
}

impl Location {
    fn in_folder(folder: PathBuf) -> Self {
        Self { project: folder.clone(), cwd: Some(folder) }
    }

    /// Where a stored session is resumed when the client names no folder.
    async fn of_stored(files: SessionFiles, client_folder: PathBuf) -> Result<Self, Fault> {
        run_blocking(move || {
            let project = journal::project(&files)?;
            let has_never_run = project.is_relative();
            if has_never_run {
                return Ok::<_, Fault>(Self::in_folder(client_folder));
            }
            // If the project is missing, the opening reports that.
            let project = if project.is_dir() { project } else { client_folder };
            Ok(Self { project, cwd: None })
        })
        .await
    }
}

impl<'a> SessionOpener<'a> {
    pub(crate) fn new(
        client: &'a ClientState,
        sessions: &'a SessionRegistry,
        clients: &'a ClientRegistry,
        recovery: &'a RecoveryStore,
    ) -> Self {
        Self { client, sessions, clients, recovery }
    }

    /// Creates a session, or resumes or forks a stored one.
    pub(crate) async fn open(
        self,
        mut options: SessionOptions,
        servers: Servers,
    ) -> Result<OpenedSession, Fault> {
        let client_folder = self.client.resolve_folder(options.cwd.as_deref());
        let stored = match &options.resume {
            Some(resume) => self.sessions.stored().find_resumed(resume, &client_folder)?,
            None => None,
        };
        let is_fork = matches!(options.resume, Some(Resume::Fork(_)));
        let resumed_id = stored.as_ref().filter(|_| !is_fork).map(|files| files.id().clone());
        let _guard = match &resumed_id {
            Some(id) => Some(self.sessions.lock(id).await),
            None => None,
        };
        let ownership = resumed_id.as_ref().and_then(|id| self.ownership(id));

        let keeps_folder =
            options.cwd.is_none() && !matches!(options.resume, None | Some(Resume::Latest));
        let Location { project, cwd } = match (&ownership, stored) {
            (Some(Ownership { request, .. }), _) if keeps_folder => Location {
                project: request.runtime_key.folder.clone(),
                cwd: request.options.cwd.clone(),
            },
            (None, Some(files)) if keeps_folder => {
                Location::of_stored(files, client_folder).await?
            }
            _ => Location::in_folder(client_folder),
        };
        options.cwd = cwd;
        if let Some(id) = &resumed_id {
            options.resume = Some(Resume::Id(id.to_string()));
        }
        let project = block_in_place(|| project.canonicalize()).unwrap_or(project);
        let request =
            OpenRequest { runtime_key: self.client.runtime_key(project, servers), options };

        let current = resumed_id.and_then(|id| self.sessions.get(&id));
        if let Some(session) = &current
            && let Some(opened) = self.join_as_it_is(session, &request)
        {
            return Ok(opened);
        }
        let session = self.take_ownership(request, ownership, current).await?;
        Ok(session.describe(session.handle().warnings().into()))
    }

    /// Joins an open session without reopening it, if the session is running, or is in use and
    /// already open as requested.
    fn join_as_it_is(self, session: &LiveSession, request: &OpenRequest) -> Option<OpenedSession> {
        let options = session.options();
        let has_requested_options = satisfies(&options, &request.options);
        let is_open_as_requested = session.opened_by() == self.client.id()
            && *session.project().key() == request.runtime_key
            && has_requested_options
            && options.approvals == request.options.approvals
            && options.interactive == request.options.interactive;
        if is_open_as_requested && session.is_in_use() {
            return Some(session.describe(Vec::new()));
        }
        if !session.is_running() {
            return None;
        }

        self.client.deferred_opens().insert(session.id().clone(), request.clone());
        let warnings = if has_requested_options { vec![] } else { vec![DEFERRED_WARNING.into()] };
        Some(session.describe(warnings))
    }

    /// Opens a copy of `original` with the same owner and options. The caller holds the original's
    /// lock.
    pub(crate) async fn fork(self, original: &LiveSession) -> Result<OpenedSession, Fault> {
        let spec = original.spec();
        let copy = self.sessions.insert(original.handle().fork().await?, spec)?;
        if let Some(mut request) = self.client.deferred_opens().get(original.id()) {
            request.options.resume = copy.options().resume;
            self.client.deferred_opens().insert(copy.id().clone(), request);
        }
        Ok(copy.describe(copy.handle().warnings().into()))
    }

    /// Applies this client's deferred request, if it has one, before the client runs `session`. The
    /// caller holds the session's lock. `prompt_key` is the idempotency key of the prompt.
    pub(crate) async fn prepare_for_run(
        self,
        session: Arc<LiveSession>,
        prompt_key: Option<String>,
    ) -> Result<Arc<LiveSession>, Fault> {
        let Some(mut request) = self.client.deferred_opens().get(session.id()) else {
            return Ok(session);
        };
        if session.is_running() {
            // A repeated prompt begins no run, so it needs no options of its own.
            if let Some(key) = prompt_key
                && session.handle().has_key(key).await?
            {
                return Ok(session);
            }
            return Err(Error::Busy.into());
        }

        // The run never gets more autonomy than the session's status has been showing this client.
        let shown = session.handle().auto();
        request.options.auto = Some(request.options.auto.unwrap_or(shown).min(shown));
        let ownership = self.ownership(session.id());
        self.take_ownership(request, ownership, Some(session)).await
    }

    /// Opens a session that an earlier daemon left running. The caller holds the session's lock.
    pub(crate) async fn recover(self, record: &RecoveryRecord) -> Result<Arc<LiveSession>, Fault> {
        let spec = SessionSpec {
            project: self.client.restore_runtime(self.recovery, record, false).await?,
            options: record.options().clone(),
            // The session's owner was a client of the earlier daemon.
            opened_by: self.clients.allocate_id(),
            followers: FollowerGuard::default(),
            last_run: None,
        };
        self.sessions.open(spec).await
    }

    /// Opens a session as this client wants it, in place of `current`, which must not be running.
    /// The caller holds the session's lock.
    async fn take_ownership(
        self,
        OpenRequest { runtime_key, mut options }: OpenRequest,
        previous: Option<Ownership>,
        current: Option<Arc<LiveSession>>,
    ) -> Result<Arc<LiveSession>, Fault> {
        let project = self.client.runtime(runtime_key).await?;
        project.overrides().fill_in(&mut options);
        if let Some(previous) = &previous {
            // The journal has a session's choice of model only from its next run on.
            ModelChoice::from(&previous.request.options).fill_in(&mut options);
        }
        let spec = SessionSpec {
            project,
            options,
            opened_by: self.client.id(),
            followers: current.as_deref().map(LiveSession::follower_guard).unwrap_or_default(),
            last_run: previous.as_ref().and_then(|previous| previous.last_run.clone()),
        };

        if let Some(current) = &current {
            self.sessions.close(current).await?;
        }
        let opened = self.sessions.open(spec).await;
        if let (Err(_), Some(current)) = (&opened, &current) {
            let _ = self.sessions.reopen(current).await;
        }
        let session = opened?;

        if let Some(previous) = previous
            && let Some(previous_owner) = self.clients.get(previous.client_id)
        {
            previous_owner
                .deferred_opens()
                .insert_if_absent(session.id().clone(), previous.request);
        }
        self.client.deferred_opens().remove(session.id());
        Ok(session)
    }

    fn ownership(self, id: &SessionId) -> Option<Ownership> {
        if let Some(session) = self.sessions.get(id) {
            let runtime_key = session.project().key().clone();
            return Some(Ownership {
                client_id: session.opened_by(),
                request: OpenRequest { runtime_key, options: session.options() },
                last_run: session.last_run(),
            });
        }

        let record = self.recovery.load(Bucket::Evicted, &WorkId::Session(id.clone()))?;
        let runtime_key = self.recovery.restore_key(&record, self.client.context()).ok()?.key;
        Some(Ownership {
            client_id: record.opened_by(),
            request: OpenRequest { runtime_key, options: record.options().clone() },
            last_run: record.last_run().cloned(),
        })
    }
}

/// Whether `options` have everything that `requested` sets explicitly.
fn satisfies(options: &SessionOptions, requested: &SessionOptions) -> bool {
    (requested.auto.is_none() || requested.auto == options.auto)
        && (requested.model.is_none() || requested.model == options.model)
        && (requested.effort.is_none() || requested.effort == options.effort)
        && (requested.tool_mode.is_none() || requested.tool_mode == options.tool_mode)
        && requested.budget.or(options.budget) == options.budget
        && !requested.lift_restrictions
}
