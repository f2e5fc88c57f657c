//! Finding the agent that a request names, and bringing back one that has left memory.

use std::sync::Arc;

use troupe_actors::journal::{JournalError, SessionFiles};
use troupe_actors::ractor::ActorRef;
use troupe_actors::{Node, SessionId, SessionMsg};

use super::Host;
use super::notes::{Note, Notes, Shelf, Work};
use super::opening::Heritage;
use super::patron::{Patron, Stage, is_clients};
use super::resident::Resident;
use super::stored_methods::is_delegate;
use super::turns::Turn;
use crate::protocol::{Cause, Fault};

impl Host {
    /// The files of the session whose whole id this is.
    pub(super) fn files(&self, id: &SessionId) -> Result<SessionFiles, Fault> {
        let found = self.store.find(id.as_str()).ok().filter(|files| files.id() == id);
        Ok(found.ok_or_else(|| JournalError::NotFound(id.to_string()))?)
    }

    /// A live sub-agent, or a task of a fleet.
    pub(super) async fn delegate(&self, files: &SessionFiles) -> Option<ActorRef<SessionMsg>> {
        if !is_delegate(files) {
            return None;
        }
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
        let heritage = Heritage { last: note.last, ..Heritage::default() };
        self.host.open(stage, note.terms, note.patron, heritage).await.map(Some)
    }

    /// In the session's turn.
    pub(super) async fn take_up(&self, notes: &Notes, note: Note) -> Result<Arc<Resident>, Fault> {
        let stage = self.restage(notes, &note, false).await?;
        // Whoever opened it was a client of another daemon.
        self.host.open(stage, note.terms, self.host.next_number(), Heritage::default()).await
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
