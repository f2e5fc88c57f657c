//! What a client follows. Nothing is queued for it: each `next` reads on from where the last ended.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;
use troupe_actors::fleet::{FleetUpdate, FleetUpdates};
use troupe_actors::journal::{self, SessionFiles, Summary, diff_of_plan};
use troupe_actors::{Cursor, Event, SessionMsg, Updates};

use super::Host;
use super::connection::Handle;
use super::patron::Patron;
use super::resident::Pin;
use super::session_methods::ask;
use crate::lock;
use crate::protocol::*;

const MOST: usize = 4096;
const BATCH: usize = 512;

#[derive(Default)]
pub(super) struct Subscriptions {
    /// The last number, and those that are open.
    open: Mutex<(u64, HashMap<u64, Arc<Subscription>>)>,
    closed: CancellationToken,
}

struct Subscription {
    source: tokio::sync::Mutex<Source>,
    closed: CancellationToken,
    /// Given up at once on closing, even while a `next` is still winding down.
    pin: Mutex<Option<Pin>>,
}

enum Source {
    Session(Box<Follower>),
    Fleet(FleetUpdates),
}

struct Follower {
    updates: Updates,
    files: SessionFiles,
    /// The last record that was given.
    seq: u64,
    /// The resident that `updates` are of.
    resident: Option<u64>,
    /// If diffs are wanted: where their paths start.
    cwd: Option<PathBuf>,
}

impl Subscriptions {
    fn add(&self, source: Source, pin: Option<Pin>, seq: u64) -> Result<Subscribed, Fault> {
        let (last, open) = &mut *lock(&self.open);
        if self.closed.is_cancelled() {
            return Err(Cause::Gone.because("the connection has ended"));
        } else if open.len() >= MOST {
            let words = format!("a connection may have {MOST} subscriptions; close one");
            return Err(Cause::TooMany.because(words));
        }
        *last += 1;
        let (source, closed, pin) = (source.into(), self.closed.child_token(), pin.into());
        open.insert(*last, Arc::new(Subscription { source, closed, pin }));
        Ok(Subscribed { subscription: *last, seq })
    }

    fn close(&self, number: u64) {
        lock(&self.open).1.remove(&number).inspect(|it| it.close());
    }

    pub(super) fn close_all(&self) {
        self.closed.cancel();
        lock(&self.open).1.drain().for_each(|(_, it)| it.close());
    }

    async fn next<T>(
        &self,
        number: u64,
        read: impl AsyncFnOnce(&mut Source) -> Option<Result<Vec<T>, Fault>>,
    ) -> Result<Batch<T>, Fault> {
        let none =
            || Cause::NotFound.because(format_args!("there is no such subscription {number}"));
        let subscription = lock(&self.open).1.get(&number).cloned().ok_or_else(none)?;
        let reading = async { read(&mut *subscription.source.lock().await).await };
        let read = subscription.closed.run_until_cancelled(reading).await;
        let updates = read.unwrap_or(Some(Ok(Vec::new()))).ok_or_else(none)?;
        let ended = updates.as_ref().map_or(true, Vec::is_empty);
        if ended {
            self.close(number);
        }
        Ok(Batch { updates: updates?, ended })
    }
}

impl Subscription {
    fn close(&self) {
        *lock(&self.pin) = None;
        self.closed.cancel();
    }
}

impl Follower {
    /// Gives none at the end.
    async fn read(&mut self, host: &Host) -> Result<Vec<Update>, Fault> {
        let mut batch = Vec::new();
        while batch.is_empty() {
            match self.updates.next().await? {
                Some(first) => self.pass(first, &mut batch),
                None if self.rejoin(host).await => {}
                None => return Ok(batch),
            }
        }
        while batch.len() < BATCH
            && let Some(Ok(Some(update))) =
                tokio::task::unconstrained(self.updates.next()).now_or_never()
        {
            self.pass(update, &mut batch);
        }
        Ok(batch)
    }

    /// A session is closed and opened again, within one turn, for a rewind or for new terms.
    async fn rejoin(&mut self, host: &Host) -> bool {
        let _turn = host.turns.take(self.files.id()).await;
        let is_new = |number| self.resident.is_some_and(|old| old != number);
        let Some(resident) = host.resident(self.files.id()).filter(|it| is_new(it.number)) else {
            return false;
        };
        self.resident = Some(resident.number);
        let updates = resident.session.subscribe(Cursor::After(self.seq)).await;
        updates.map(|updates| self.updates = updates).is_ok()
    }

    fn pass(&mut self, update: troupe_actors::Update, batch: &mut Vec<Update>) {
        let record = match update {
            troupe_actors::Update::Record(record) => record,
            troupe_actors::Update::Text(text) => return batch.push(Update::Text { text }),
            troupe_actors::Update::Reasoning(text) => {
                return batch.push(Update::Reasoning { text });
            }
            _ => return,
        };
        self.seq = record.seq;
        batch.push(Update::Record(record.clone()));
        match (&record.event, &mut self.cwd) {
            (Event::RunStarted { cwd, .. }, Some(known)) => known.clone_from(cwd),
            (Event::FilesPlanned { call: Some(call), plan }, Some(cwd)) => {
                batch
                    .push(Update::Diff { call: *call, diff: diff_of_plan(plan, &self.files, cwd) });
            }
            _ => {}
        }
    }
}

impl Handle for SessionSubscribe {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Subscribed, Fault> {
        let (host, id) = (&patron.host, &self.session_id);
        let _turn = host.turns.take(id).await;
        // Another client's look at an idle session should not take its lock.
        let resident = patron.wake(id, |note| note.patron == patron.number).await?;
        let files = host.files(id)?;
        let actor = match &resident {
            Some(resident) => Some(resident.session.actor().clone()),
            None => host.delegate(&files).await,
        };
        let seq = journal::last_seq(&files)?;
        let cursor = match self.cursor {
            Cursor::Now | Cursor::Last(0) => Cursor::After(seq),
            cursor => cursor,
        };
        let live = actor.map(|it| ask(&it, |reply| SessionMsg::Subscribe(cursor, reply)));
        let updates = match futures_util::future::OptionFuture::from(live).await {
            Some(Ok(updates)) => updates?,
            _ => journal::follow(&files, cursor)?,
        };
        let cwd = self.diffs.then(|| match &resident {
            Some(resident) => resident.session.cwd().into(),
            None => Summary::read(&files).ok().and_then(|it| it.cwd).unwrap_or_default(),
        });
        let (number, pin) = resident.map(|it| (it.number, it.pin.clone())).unzip();
        let given = if let Cursor::After(given) = cursor { given } else { 0 };
        let follower = Follower { updates, files, seq: given, resident: number, cwd };
        patron.subscriptions.add(Source::Session(follower.into()), pin, seq)
    }
}

impl Handle for SessionNext {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Batch<Update>, Fault> {
        let host = patron.host.clone();
        let read = async move |source: &mut Source| match source {
            Source::Session(follower) => Some(follower.read(&host).await),
            Source::Fleet(_) => None,
        };
        patron.subscriptions.next(self.subscription, read).await
    }
}

impl Handle for FleetSubscribe {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Subscribed, Fault> {
        let updates = patron.host.fleet(&self.fleet_id).await?.handle.subscribe();
        patron.subscriptions.add(Source::Fleet(updates), None, 0)
    }
}

impl Handle for FleetNext {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Batch<FleetUpdate>, Fault> {
        let read = async |source: &mut Source| {
            let Source::Fleet(updates) = source else { return None };
            let Some(first) = updates.next().await else { return Some(Ok(Vec::new())) };
            let more = || tokio::task::unconstrained(updates.next()).now_or_never()?;
            Some(Ok([first].into_iter().chain(std::iter::from_fn(more)).take(BATCH).collect()))
        };
        patron.subscriptions.next(self.subscription, read).await
    }
}

impl Handle for SubscriptionClose {
    async fn handle(self, patron: &Arc<Patron>) -> Result<(), Fault> {
        patron.subscriptions.close(self.subscription);
        Ok(())
    }
}
