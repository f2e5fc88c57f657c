//! Opening a session, and whose terms it has.
//!
//! A run has the environment and the terms of the client that began it. A session can be open with
//! only one client's, so any other that has opened it keeps a claim, which is made good at its next
//! prompt.

use std::sync::Arc;

use tokio::time::Instant;
use troupe_actors::journal::{self, SessionFiles};
use troupe_actors::{Error, Resume, SessionHandle, SessionId, SessionOptions};

use super::connection::Handle;
use super::notes::{Shelf, Work};
use super::patron::{Patron, Recipe, Stage};
use super::resident::{Pin, Resident, Runs};
use super::turns::Turn;
use super::{Host, blocking};
use crate::lock;
use crate::protocol::{Fault, Opened, Ran, SessionFork, SessionOpen};

/// How a client wants a session.
#[derive(Clone)]
pub(super) struct Claim {
    recipe: Recipe,
    pub(super) options: SessionOptions,
}

/// What a session keeps when it is closed and opened again.
#[derive(Default)]
pub(super) struct Heritage {
    pub(super) pin: Pin,
    pub(super) last: Option<Ran>,
}

/// How a session is open, or was until it left memory.
struct Tenure {
    patron: u64,
    claim: Claim,
    last: Option<Ran>,
}

impl Handle for SessionOpen {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Opened, Fault> {
        let (host, Self { mut options, servers }) = (&patron.host, self);
        let here = patron.path(options.cwd.as_deref());
        let stored = match &options.resume {
            Some(Resume::Id(id) | Resume::Fork(id)) => Some(host.store.find(id)?),
            Some(_) => here.canonicalize().ok().map(|it| host.store.latest_in(&it)).transpose()?,
            None => None,
        };
        let is_copy = matches!(options.resume, Some(Resume::Fork(_)));
        let id = stored.as_ref().filter(|_| !is_copy).map(SessionFiles::id).cloned();
        let (_turn, tenure) = match &id {
            Some(id) => (Some(host.turns.take(id).await), patron.tenure(id)),
            None => (None, None),
        };
        let stays = options.cwd.is_none() && !matches!(options.resume, None | Some(Resume::Latest));
        let (folder, cwd) = match (&tenure, stored) {
            (Some(Tenure { claim, .. }), _) if stays => {
                (claim.recipe.folder.clone(), claim.options.cwd.clone())
            }
            (_, Some(files)) if stays => match blocking(move || journal::project(&files)).await? {
                // It has never run.
                project if project.is_relative() => (here.clone(), Some(here)),
                // What is wrong with it is for the opening to say.
                project => (if project.is_dir() { project } else { here }, None),
            },
            _ => (here.clone(), Some(here)),
        };
        (options.cwd, options.resume) =
            (cwd, id.as_ref().map(|id| Resume::Id(id.to_string())).or(options.resume));
        let folder = folder.canonicalize().unwrap_or(folder);
        let claim =
            Claim { recipe: Recipe { context: patron.context.clone(), folder, servers }, options };

        let Some(resident) = id.and_then(|id| host.resident(&id)) else {
            return patron
                .take(claim, tenure, None)
                .await
                .map(|it| it.opened(it.session.warnings().into()));
        };
        let has_terms = grants(&lock(&resident.terms), &claim.options);
        let is_own = resident.patron == patron.number
            && resident.stage.recipe == claim.recipe
            && has_terms
            && is_attended_alike(&lock(&resident.terms), &claim.options);
        if is_own && (resident.is_followed() || resident.is_running()) {
            return Ok(resident.opened(Vec::new()));
        } else if resident.is_running() {
            lock(&patron.claims).insert(resident.session.id().clone(), claim);
            let warning = "the run under way keeps its own terms; yours hold from your next prompt";
            return Ok(resident.opened(Vec::from_iter((!has_terms).then(|| warning.into()))));
        }
        let resident = patron.take(claim, tenure, Some(resident)).await?;
        Ok(resident.opened(resident.session.warnings().into()))
    }
}

/// Whether `terms` have all that is `asked` outright.
fn grants(terms: &SessionOptions, asked: &SessionOptions) -> bool {
    (asked.auto.is_none() || asked.auto == terms.auto)
        && (asked.model.is_none() || asked.model == terms.model)
        && (asked.effort.is_none() || asked.effort == terms.effort)
        && (asked.tool_mode.is_none() || asked.tool_mode == terms.tool_mode)
        && asked.budget.or(terms.budget) == terms.budget
        && !asked.lift_restrictions
}

fn is_attended_alike(terms: &SessionOptions, asked: &SessionOptions) -> bool {
    (terms.approvals, terms.interactive) == (asked.approvals, asked.interactive)
}

impl Handle for SessionFork {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Opened, Fault> {
        let (_turn, original) = patron.session(&self.session_id).await?;
        let (terms, stage) = (lock(&original.terms).clone(), original.stage.clone());
        let copy = original.session.fork().await?;
        let copy = patron.host.admit(copy, stage, terms, original.patron, Heritage::default())?;
        let mut claims = lock(&patron.claims);
        if let Some(mut claim) = claims.get(&self.session_id).cloned() {
            claim.options.resume = lock(&copy.terms).resume.clone();
            claims.insert(copy.session.id().clone(), claim);
        }
        Ok(copy.opened(copy.session.warnings().into()))
    }
}

impl Patron {
    /// Takes the turn of a session that this client is about to run, perhaps by a prompt with `key`.
    pub(super) async fn session_to_run(
        self: &Arc<Self>,
        id: &SessionId,
        key: Option<String>,
    ) -> Result<(Turn<'_, SessionId>, Arc<Resident>), Fault> {
        let (turn, resident) = self.session(id).await?;
        let Some(mut claim) = lock(&self.claims).get(id).cloned() else {
            return Ok((turn, resident));
        };
        if resident.is_running() {
            // A repeat begins no run, so it needs no terms of its own.
            let is_repeat = match key {
                Some(key) => resident.session.has_key(key).await?,
                None => false,
            };
            return if is_repeat { Ok((turn, resident)) } else { Err(Error::Busy.into()) };
        }
        // Never more than its status has been showing this client.
        let shown = resident.session.auto();
        claim.options.auto = Some(claim.options.auto.map_or(shown, |asked| asked.min(shown)));
        Ok((turn, self.take(claim, self.tenure(id), Some(resident)).await?))
    }

    /// Opens a session as this client wants it, in its turn. `earlier` is not running.
    async fn take(
        &self,
        Claim { recipe, mut options }: Claim,
        tenure: Option<Tenure>,
        earlier: Option<Arc<Resident>>,
    ) -> Result<Arc<Resident>, Fault> {
        let (host, stage) = (&self.host, self.stage_of(recipe).await?);
        // A journal has a session's own only from its next run on.
        for terms in [&stage.insists].into_iter().chain(tenure.iter().map(|it| &it.claim.options)) {
            options.model = options.model.or(terms.model.clone());
            options.tool_mode = options.tool_mode.or(terms.tool_mode);
            options.effort = options.effort.or(terms.effort);
        }
        let last = tenure.as_ref().and_then(|it| it.last.clone());
        let pin = earlier.as_ref().map(|it| it.pin.clone()).unwrap_or_default();
        if let Some(earlier) = &earlier {
            host.close(earlier).await?;
        }
        let opened = host.open(stage, options, self.number, Heritage { pin, last }).await;
        if let (Err(_), Some(earlier)) = (&opened, &earlier) {
            let _ = host.reopen(earlier).await;
        }
        let id = opened.as_ref().map_err(Clone::clone)?.session.id();
        if let Some(Tenure { patron, claim, .. }) = tenure
            && let Some(displaced) = host.patron(patron)
        {
            lock(&displaced.claims).entry(id.clone()).or_insert(claim);
        }
        lock(&self.claims).remove(id);
        opened
    }

    fn tenure(&self, id: &SessionId) -> Option<Tenure> {
        if let Some(resident) = self.host.resident(id) {
            let (recipe, options) = (resident.stage.recipe.clone(), lock(&resident.terms).clone());
            let (claim, last) = (Claim { recipe, options }, resident.last());
            return Some(Tenure { patron: resident.patron, claim, last });
        }
        let notes = self.host.notes.as_ref()?;
        let note = notes.get(Shelf::Resting, &Work::Session(id.clone()))?;
        let claim =
            Claim { recipe: notes.recipe(&note, &self.context).ok()?.0, options: note.terms };
        Some(Tenure { patron: note.patron, claim, last: note.last })
    }
}

impl Host {
    pub(super) async fn open(
        &self,
        stage: Arc<Stage>,
        options: SessionOptions,
        patron: u64,
        heritage: Heritage,
    ) -> Result<Arc<Resident>, Fault> {
        self.check_open()?;
        let session = self.stopping.run_until_cancelled(stage.runtime.open(options.clone())).await;
        self.admit(session.ok_or(Error::Gone)??, stage, options, patron, heritage)
    }

    /// Opens a session that has been closed for a moment, with its followers.
    pub(super) async fn reopen(&self, earlier: &Resident) -> Result<Arc<Resident>, Fault> {
        let (terms, pin) = (lock(&earlier.terms).clone(), earlier.pin.clone());
        self.open(earlier.stage.clone(), terms, earlier.patron, Heritage { pin, last: None }).await
    }

    fn admit(
        &self,
        session: SessionHandle,
        stage: Arc<Stage>,
        mut terms: SessionOptions,
        patron: u64,
        Heritage { pin, last }: Heritage,
    ) -> Result<Arc<Resident>, Fault> {
        let id = session.id().clone();
        let files = self.store.find(id.as_str())?;
        if terms.resume.is_some() && self.notes.is_some() {
            self.forget(Shelf::Resting, &Work::Session(id.clone()));
        }
        (terms.resume, terms.worktree) = (Some(Resume::Id(id.to_string())), false);
        terms.auto = Some(session.auto());
        // That is done once, or bringing the session back would drop what it has been given since.
        terms.lift_restrictions = false;
        // It finds its own way back to a worktree.
        terms.cwd = Some(session.cwd().to_owned()).filter(|cwd| *cwd == stage.recipe.folder);
        let (number, terms, used) = (self.next_number(), terms.into(), Instant::now().into());
        let runs = tokio::sync::watch::Sender::new(Runs::after(last));
        let resident = Resident { session, files, stage, number, patron, terms, pin, runs, used };
        Ok(lock(&self.residents).entry(id).insert_entry(resident.into()).get().clone())
    }
}
