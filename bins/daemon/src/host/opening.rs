//! Bringing a session into memory: a new one, a stored one, or one that was idle.

use std::sync::Arc;

use tokio::time::Instant;
use troupe_actors::journal::{self, JournalError, SessionFiles, Summary};
use troupe_actors::ractor::ActorRef;
use troupe_actors::{Error, Node, Resume, SessionHandle, SessionId, SessionMsg, SessionOptions};

use super::connection::Handle;
use super::notes::{Note, Notes, Shelf, Work};
use super::patron::{Patron, Stage, is_clients};
use super::resident::{Pin, Resident};
use super::turns::Turn;
use super::{Host, blocking};
use crate::lock;
use crate::protocol::{Cause, Fault, Opened, SessionFork, SessionOpen};

impl Handle for SessionOpen {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Opened, Fault> {
        let (host, Self { mut options, servers }) = (&patron.host, self);
        let here = patron.path(options.cwd.as_deref());
        let stored = match &options.resume {
            Some(Resume::Id(id) | Resume::Fork(id)) => Some(host.store.find(id)?),
            Some(_) => {
                let real = here.canonicalize();
                real.ok().map(|folder| host.store.latest_in(&folder)).transpose()?
            }
            None => None,
        };
        let taken_up = stored.as_ref().filter(|_| !matches!(options.resume, Some(Resume::Fork(_))));
        let (_turn, earlier) = match taken_up.map(SessionFiles::id) {
            Some(id) => (Some(host.turns.take(id).await), host.resident(id)),
            None => (None, None),
        };
        if let Some(resident) = earlier.as_ref().filter(|it| is_joined(host, it)) {
            return Ok(resident.opened(Vec::from_iter(joining(patron, resident, &options))));
        }

        // A journal has these only from its next run on.
        let had = taken_up.and_then(|files| host.terms_of(files.id())).unwrap_or_default();
        let is_named = matches!(options.resume, Some(Resume::Id(_) | Resume::Fork(_)));
        let project = match stored.filter(|_| is_named && options.cwd.is_none()) {
            Some(files) => Some(blocking(move || journal::project(&files)).await?),
            None => None,
        };
        // One that has never run has no folder. What is wrong with one is for the opening to say.
        let project = project.filter(|folder| folder.is_absolute());
        let here = had.cwd.clone().filter(|_| is_named && options.cwd.is_none()).unwrap_or(here);
        options.cwd = project.is_none().then(|| here.clone());
        let stage = patron.stage(project.filter(|it| it.is_dir()).unwrap_or(here), servers).await?;
        for terms in [&stage.insists, &had] {
            options.model = options.model.or(terms.model.clone());
            options.tool_mode = options.tool_mode.or(terms.tool_mode);
            options.effort = options.effort.or(terms.effort);
        }
        let resident = match earlier {
            Some(earlier) => {
                host.close(&earlier).await?;
                let opened = host.open(stage, options, patron.number, earlier.pin.clone()).await;
                if opened.is_err() {
                    let _ = host.reopen(&earlier).await;
                }
                opened?
            }
            None => host.open(stage, options, patron.number, Pin::default()).await?,
        };
        host.abandon(&Work::Session(resident.session.id().clone()));
        Ok(resident.opened(resident.session.warnings().into()))
    }
}

fn is_joined(host: &Host, resident: &Resident) -> bool {
    resident.is_running() || (resident.is_followed() && host.patron(resident.patron).is_some())
}

/// A warning for a client that has asked for terms and does not get them.
fn joining(patron: &Patron, resident: &Resident, asked: &SessionOptions) -> Option<String> {
    let auto = resident.session.auto();
    let is_other = resident.patron != patron.number || asked.auto.is_some_and(|it| it != auto);
    is_other.then(|| {
        format!(
            "the session was open already, and keeps its environment and terms, with --auto {auto}"
        )
    })
}

impl Handle for SessionFork {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Opened, Fault> {
        let (_turn, original) = patron.session(&self.session_id).await?;
        let (terms, stage) = (lock(&original.terms).clone(), original.stage.clone());
        let copy = original.session.fork().await?;
        let copy = patron.host.admit(copy, stage, terms, original.patron, Pin::default())?;
        Ok(copy.opened(copy.session.warnings().into()))
    }
}

impl Host {
    async fn open(
        &self,
        stage: Arc<Stage>,
        options: SessionOptions,
        patron: u64,
        pin: Pin,
    ) -> Result<Arc<Resident>, Fault> {
        self.check_open()?;
        let session = self.stopping.run_until_cancelled(stage.runtime.open(options.clone())).await;
        self.admit(session.ok_or(Error::Gone)??, stage, options, patron, pin)
    }

    /// Opens a session that has been closed for a moment, with its followers.
    pub(super) async fn reopen(&self, earlier: &Resident) -> Result<Arc<Resident>, Fault> {
        let terms = lock(&earlier.terms).clone();
        self.open(earlier.stage.clone(), terms, earlier.patron, earlier.pin.clone()).await
    }

    fn admit(
        &self,
        session: SessionHandle,
        stage: Arc<Stage>,
        mut terms: SessionOptions,
        patron: u64,
        pin: Pin,
    ) -> Result<Arc<Resident>, Fault> {
        let id = session.id().clone();
        let files = self.store.find(id.as_str())?;
        if terms.resume.is_some() {
            self.forget(Shelf::Resting, &Work::Session(id.clone()));
        }
        (terms.resume, terms.worktree) = (Some(Resume::Id(id.to_string())), false);
        terms.auto = Some(session.auto());
        // It finds its own way back to a worktree.
        terms.cwd = Some(session.cwd().to_owned()).filter(|cwd| *cwd == stage.recipe.folder);
        let (number, terms, runs) = (self.next_number(), terms.into(), Default::default());
        let used = Instant::now().into();
        let resident = Resident { session, files, stage, number, patron, terms, pin, runs, used };
        Ok(lock(&self.residents).entry(id).insert_entry(resident.into()).get().clone())
    }

    fn terms_of(&self, id: &SessionId) -> Option<SessionOptions> {
        let resting = || self.notes.as_ref()?.get(Shelf::Resting, &Work::Session(id.clone()));
        self.resident(id).map(|it| lock(&it.terms).clone()).or_else(|| Some(resting()?.terms))
    }

    /// The files of the session whose whole id this is.
    pub(super) fn files(&self, id: &SessionId) -> Result<SessionFiles, Fault> {
        let found = self.store.find(id.as_str()).ok().filter(|files| files.id() == id);
        Ok(found.ok_or_else(|| JournalError::NotFound(id.to_string()))?)
    }

    /// A live sub-agent, or a task of a fleet.
    pub(super) async fn delegate(&self, files: &SessionFiles) -> Option<ActorRef<SessionMsg>> {
        Summary::read(files).ok()?.origin?;
        let mut unseen = Vec::<Node>::new();
        for stage in self.stages() {
            unseen.extend(stage.runtime.inspect().await);
        }
        while let Some(node) = unseen.pop() {
            if node.session_id == *files.id() {
                return node.actor;
            }
            unseen.extend(node.children);
        }
        None
    }
}

impl Patron {
    /// Takes the turn of an open session, and brings it back if it has left memory.
    pub(super) async fn session(
        self: &Arc<Self>,
        id: &SessionId,
    ) -> Result<(Turn<'_, SessionId>, Arc<Resident>), Fault> {
        let turn = self.host.turns.take(id).await;
        Ok((turn, self.wake(id, |_| true).await?.ok_or_else(|| not_open(id))?))
    }

    /// The same for any agent of the tree.
    pub(super) async fn agent(
        self: &Arc<Self>,
        id: &SessionId,
    ) -> Result<(Turn<'_, SessionId>, ActorRef<SessionMsg>), Fault> {
        let (host, turn) = (&self.host, self.host.turns.take(id).await);
        let actor = match self.wake(id, |_| true).await? {
            Some(resident) => Some(resident.session.actor().clone()),
            None => host.delegate(&host.files(id)?).await,
        };
        Ok((turn, actor.ok_or_else(|| not_open(id))?))
    }

    /// In the session's turn. Gives nothing for one that is only stored.
    pub(super) async fn wake(
        self: &Arc<Self>,
        id: &SessionId,
        is_wanted: impl Fn(&Note) -> bool,
    ) -> Result<Option<Arc<Resident>>, Fault> {
        if let Some(resident) = self.host.resident(id) {
            resident.touch();
            return Ok(Some(resident));
        }
        let work = Work::Session(self.host.files(id)?.id().clone());
        let Some(notes) = &self.host.notes else { return Ok(None) };
        let Some(note) = notes.get(Shelf::Resting, &work).filter(is_wanted) else {
            return Ok(None);
        };
        let opener = self.host.patron(note.patron);
        let stage = opener.as_ref().unwrap_or(self).restage(notes, &note, opener.is_some()).await?;
        self.host.open(stage, note.terms, note.patron, Pin::default()).await.map(Some)
    }

    /// In the session's turn.
    pub(super) async fn take_up(&self, notes: &Notes, note: Note) -> Result<Arc<Resident>, Fault> {
        let stage = self.restage(notes, &note, false).await?;
        // Whoever opened it was a client of another daemon.
        self.host.open(stage, note.terms, self.host.next_number(), Pin::default()).await
    }

    /// Only the client that a note is of can serve that one's own servers.
    pub(super) async fn restage(
        &self,
        notes: &Notes,
        note: &Note,
        is_opener: bool,
    ) -> Result<Arc<Stage>, Fault> {
        let (mut recipe, mut missing) = notes.recipe(note, &self.context)?;
        let unserved = recipe.servers.extract_if(.., |_, entry| !is_opener && is_clients(entry));
        missing.extend(unserved.map(|(name, _)| name));
        if !missing.is_empty() {
            tracing::warn!("{} is taken up without {}", note.work, missing.join(", "));
        }
        self.stage_of(recipe).await
    }
}

fn not_open(id: &SessionId) -> Fault {
    Cause::NotOpen.because(format_args!("session {id} is not open; `session.open` takes it up"))
}
