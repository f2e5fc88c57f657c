//! A fleet's budget across workers. Its one purse is with its conductor. Each request has room set
//! aside there before it is sent, which the log frees when it says what was spent.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use troupe_core::reservation::RequestNeed;
use troupe_core::{SessionId, StopReason, Tally};
use troupe_nats::{Call, Calls, Logged, Nats};

use super::Result;
use super::entries::{Entry, Petition, Ruling};
use super::replica::{Replica, task_of};
use super::scribe::Word;
use crate::limits::{
    BudgetReservation, RemoteBudget, {self},
};

/// How long a petition waits for room before it is told to come again.
const HEARING: Duration = Duration::from_secs(2);
/// How long until a worker asks again, if no conductor has answered.
const RECESS: Duration = Duration::from_millis(200);

/// What a task's requests hold, by session and ticket. One that is settled holds nothing ever again.
type Grants = HashMap<(SessionId, u64), Option<Grant>>;
/// Room, and when its request was last heard of.
type Grant = (BudgetReservation, Instant);
type Room = std::result::Result<limits::BudgetGrant, StopReason>;
type Heard = (Petition, Call, Option<Room>);

/// The conductor's side.
pub(super) struct Treasury {
    calls: Calls,
    hearings: FuturesUnordered<BoxFuture<'static, Heard>>,
    grants: HashMap<usize, Grants>,
}

impl Treasury {
    pub(super) async fn open(nats: &Nats, fleet: &str) -> Result<Self> {
        let (hearings, grants) = Default::default();
        Ok(Self { calls: nats.calls(fleet).await?, hearings, grants })
    }

    /// Answers petitions, and never ends. Cancelling it loses nothing.
    pub(super) async fn serve(&mut self, replica: &Replica, term: &watch::Sender<Duration>) {
        let shared_budget = &replica.course.shared_budget;
        loop {
            tokio::select! {
                Some((petition, call)) = self.calls.next::<Petition>() => {
                    let Some(estimate) = petition.estimate else {
                        self.renew(petition);
                        tokio::spawn(async move { call.answer(&()).await });
                        continue;
                    };
                    let shared_budget = shared_budget.clone();
                    let need = RequestNeed { fixed: estimate, output: petition.output };
                    let sessions = replica.held.len();
                    self.hearings.push(Box::pin(async move {
                        let room = tokio::time::timeout(HEARING, shared_budget.reserve_here(need, sessions)).await;
                        (petition, call, room.ok())
                    }));
                }
                Some((Petition { task, session, ticket, .. }, call, room)) = self.hearings.next() => {
                    let ruling = ruling(room.as_ref(), shared_budget.spent());
                    if room.is_none() {
                        self.free_silent(*term.borrow());
                    }
                    let is_live = replica.queued.contains(&task) || replica.held.contains(&task);
                    if let Some(Ok(room)) = room.filter(|_| is_live) {
                        self.grants.entry(task).or_default().entry((session, ticket)).or_insert(Some((room.reservation, Instant::now())));
                    }
                    tokio::spawn(async move { call.answer(&ruling).await });
                }
                else => std::future::pending().await,
            }
        }
    }

    fn renew(&mut self, Petition { task, session, ticket, .. }: Petition) {
        let grant = self.grants.get_mut(&task).and_then(|it| it.get_mut(&(session, ticket)));
        grant.into_iter().flatten().for_each(|(_, heard)| *heard = Instant::now());
    }

    /// A dead worker's task may find no slot until those that wait for its room have had it.
    fn free_silent(&mut self, term: Duration) {
        for grant in self.grants.values_mut().flat_map(Grants::values_mut) {
            grant.take_if(|(_, heard)| heard.elapsed() > term);
        }
    }

    /// Gives the room that `logged` frees.
    pub(super) fn settle(&mut self, logged: &Logged<Entry>) -> Vec<Grant> {
        let Some(task) = task_of(logged) else { return Vec::new() };
        match &logged.entry {
            Entry::Queued { .. } => Vec::new(),
            Entry::Held(held) if held.news.report.is_none() => {
                let (grants, session) = (self.grants.entry(task).or_default(), &held.claim.session);
                let lost = grants.extract_if(|(holder, _), _| holder != session);
                let mut freed = Vec::from_iter(lost.flat_map(|it| it.1));
                let settle = |&ticket| grants.insert((session.clone(), ticket), None).flatten();
                freed.extend(held.news.settled.iter().filter_map(settle));
                freed
            }
            _ => self.grants.remove(&task).into_iter().flatten().flat_map(|it| it.1).collect(),
        }
    }
}

fn ruling(room: Option<&Room>, spent: Tally) -> Ruling {
    Ruling {
        is_granted: room.map(Room::is_ok),
        output_tokens: room.and_then(|room| room.as_ref().ok()).map(|grant| grant.output_tokens),
        shortfall: room.and_then(|room| room.as_ref().err()).copied(),
        spent,
    }
}

/// A task's side.
pub(super) struct Branch {
    pub(super) nats: Nats,
    pub(super) fleet: String,
    pub(super) task: usize,
    pub(super) session: SessionId,
    pub(super) term: watch::Receiver<Duration>,
    pub(super) tickets: AtomicU64,
    pub(super) scribe: UnboundedSender<Word>,
}

struct Ticket(u64, UnboundedSender<Word>);

impl Branch {
    fn keep_renewing(&self, petition: Petition) -> AbortOnDropHandle<()> {
        let (nats, fleet, term) = (self.nats.clone(), self.fleet.clone(), self.term.clone());
        let renewal = Petition { estimate: None, ..petition };
        AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                let pause = *term.borrow() / 3;
                tokio::time::sleep(pause).await;
                nats.call::<()>(&fleet, &renewal, pause).await;
            }
        }))
    }
}

impl RemoteBudget for Branch {
    fn reserve(&self, need: RequestNeed) -> BoxFuture<'_, (Room, Tally)> {
        // Made first, so that a petition which is given up is settled too.
        let ticket = Ticket(self.tickets.fetch_add(1, Ordering::Relaxed), self.scribe.clone());
        let petition = Petition {
            task: self.task,
            session: self.session.clone(),
            ticket: ticket.0,
            estimate: Some(need.fixed),
            output: need.output,
        };
        async move {
            loop {
                match self.nats.call(&self.fleet, &petition, HEARING * 2).await {
                    Some(Ruling { is_granted: Some(true), output_tokens, spent, .. }) => {
                        let reservation = Box::new((ticket, self.keep_renewing(petition)));
                        let output_tokens = output_tokens.unwrap_or(need.output.unlimited());
                        return (Ok(limits::BudgetGrant { reservation, output_tokens }), spent);
                    }
                    Some(Ruling { is_granted: Some(false), shortfall, spent, .. }) => {
                        return (Err(shortfall.unwrap_or(StopReason::MaxCost)), spent);
                    }
                    Some(_) => {}
                    None => tokio::time::sleep(RECESS).await,
                }
            }
        }
        .boxed()
    }

    fn charge(&self, spent: Tally) {
        let _ = self.scribe.send(Word::Charge(spent));
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let _ = self.1.send(Word::Settled(self.0));
    }
}
