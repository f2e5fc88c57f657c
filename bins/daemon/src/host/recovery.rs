//! Going on with what an earlier daemon was running. Keys are not stored, so that waits for a client.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use troupe_actors::SessionId;
use troupe_actors::journal::Summary;

use super::Host;
use super::notes::{Notes, Shelf, Work};
use super::patron::Patron;
use crate::protocol::{Cause, Fault, Waiting};
use crate::{Paths, lock};

pub(super) struct Backlog {
    /// Each with why it has not been taken up.
    work: Mutex<Vec<(Work, String)>>,
    attempt: tokio::sync::Mutex<()>,
}

impl Backlog {
    pub(super) fn of(notes: Option<&Notes>) -> Self {
        let work = notes.into_iter().flat_map(Notes::running);
        let work = Vec::from_iter(work.map(|it| (it, "no client has connected yet".into())));
        Self { work: work.into(), attempt: Default::default() }
    }

    pub(super) fn waiting(&self) -> Vec<Waiting> {
        let describe = |(work, reason): &(Work, String)| Waiting {
            work: work.to_string(),
            reason: reason.clone(),
        };
        lock(&self.work).iter().map(describe).collect()
    }

    fn strike(&self, work: &Work) -> bool {
        lock(&self.work).extract_if(.., |(it, _)| it == work).count() > 0
    }
}

impl Host {
    pub(super) async fn recover(&self, patron: &Arc<Patron>) {
        let Some(notes) = &self.notes else { return };
        let _attempt = self.backlog.attempt.lock().await;
        let backlog = lock(&self.backlog.work).clone();
        let attempts = backlog.into_iter().map(|(work, _)| async move {
            let attempt = match &work {
                Work::Session(id) => self.recover_session(patron, notes, id).await,
                Work::Fleet(id) => self.recover_fleet(patron, notes, id).await,
            };
            match attempt {
                Ok(()) => drop(self.backlog.strike(&work)),
                // It has been removed, or another process has taken it up.
                Err(Fault { data: Cause::NotFound | Cause::InUse, .. }) => self.abandon(&work),
                Err(fault) => (lock(&self.backlog.work).iter_mut().filter(|it| it.0 == work))
                    .for_each(|it| it.1.clone_from(&fault.message)),
            }
        });
        join_all(attempts).await;
    }

    async fn recover_session(
        &self,
        patron: &Patron,
        notes: &Notes,
        id: &SessionId,
    ) -> Result<(), Fault> {
        let (_turn, work) = (self.turns.take(id).await, Work::Session(id.clone()));
        let Some(note) = notes.get(Shelf::Running, &work) else { return Ok(()) };
        // The daemon may have died just before the run began, or just after it ended.
        let Summary { outcome, title, .. } = Summary::read(&self.files(id)?)?;
        if self.resident(id).is_some() {
            return Err(Cause::Busy.because("a client has it open, and may go on with it"));
        } else if outcome.is_some() || title.is_empty() {
            self.abandon(&work);
            return Ok(());
        }
        let resident = patron.take_up(notes, note).await?;
        drop(self.track(resident, |session| session.finish()));
        Ok(())
    }

    async fn recover_fleet(
        &self,
        patron: &Patron,
        notes: &Notes,
        id: &String,
    ) -> Result<(), Fault> {
        let (_turn, work) = (self.fleet_turns.take(id).await, Work::Fleet(id.clone()));
        let Some(note) = notes.get(Shelf::Running, &work) else { return Ok(()) };
        if !lock(&self.fleets).contains_key(id) {
            let stage = patron.restage(notes, &note, false).await?;
            self.keep_fleet(stage.runtime.resume_fleet(id, Default::default()).await?, stage);
        }
        Ok(())
    }

    /// `work` is being run here, so no earlier note of it holds any more.
    pub(super) fn take_over(&self, work: &Work) {
        self.backlog.strike(work);
        if self.notes.is_none() {
            [Shelf::Running, Shelf::Resting].into_iter().for_each(|shelf| self.forget(shelf, work));
        }
    }

    /// Any process may, not only the daemon.
    pub(super) fn forget(&self, shelf: Shelf, work: &Work) {
        let _ = std::fs::remove_file(shelf.path(Paths::of(&self.home).folder(), work));
    }

    /// Does nothing unless `work` was waiting.
    fn abandon(&self, work: &Work) {
        if self.backlog.strike(work) {
            self.forget(Shelf::Running, work);
        }
    }

    pub(super) fn abandon_backlog(&self) {
        let backlog = lock(&self.backlog.work).clone();
        backlog.iter().for_each(|(work, _)| self.abandon(work));
    }
}
