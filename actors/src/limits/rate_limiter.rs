//! The actor in front of each provider. Its decisions are [`troupe_core::gate`]'s.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef, ActorRuntime, ActorStatus, RpcReplyPort};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use troupe_core::config::Config;
use troupe_core::gate::{Gate, Lesson, Ticket};
use troupe_core::{Digest, ModelName, SessionId};
use troupe_providers::Catalog;
use troupe_tools::FileLimit;

use super::{Outage, OutageListener};
use crate::base::actor::{call_actor, lock, send_to, stop_normally};

/// Gates by account and ceiling. Each is started when it is first needed, and again if it fails. They
/// hang from no root, since they outlive any one runtime.
#[derive(Default)]
pub(crate) struct RateLimiterRegistry {
    all: Mutex<HashMap<(Digest, usize), ActorRef<GateMsg>>>,
    tickets: AtomicU64,
}

/// The gates that a runtime has used, by provider.
pub(crate) struct RateLimiters {
    used: Mutex<HashMap<String, ActorRef<GateMsg>>>,
    registry: Arc<RateLimiterRegistry>,
    config: Arc<Config>,
    catalog: Arc<Catalog>,
}

/// A place in line, and then leave to send. Dropping it gives up either.
pub(super) struct GatePermit {
    keeper: ActorRef<GateMsg>,
    ticket: Ticket,
    has_begun: bool,
    pub(super) lesson: Lesson,
    /// The outage that begins, if the gate agrees with the lesson that there is one.
    pub(super) outage: Option<Box<Outage>>,
}

enum GateMsg {
    Enter {
        ticket: Ticket,
        top: SessionId,
        prefix: Digest,
        on_outage: OutageListener,
        admit: RpcReplyPort<()>,
    },
    Began(Ticket),
    Leave(Ticket, Lesson, Option<Box<Outage>>),
    Tick,
}

struct RateLimiter;

struct RateLimiterState {
    gate: Gate,
    waiting: HashMap<Ticket, RpcReplyPort<()>>,
    /// One for each request that waits or is under way.
    listeners: HashMap<Ticket, OutageListener>,
    outage: Option<Arc<Outage>>,
    opened: Instant,
    timer: Option<(Duration, AbortOnDropHandle<()>)>,
}

impl RateLimiters {
    pub(crate) fn new(
        registry: Arc<RateLimiterRegistry>,
        config: Arc<Config>,
        catalog: Arc<Catalog>,
    ) -> Self {
        Self { used: Mutex::default(), registry, config, catalog }
    }

    /// Waits for leave to send. A gate that fails lets its line through, so that no run hangs on it.
    pub(super) async fn enter(
        &self,
        model: &ModelName,
        top: SessionId,
        prefix: Digest,
        on_outage: OutageListener,
    ) -> Option<GatePermit> {
        let keeper = self.keeper(model)?;
        let ticket = self.registry.tickets.fetch_add(1, Ordering::Relaxed);
        let pass = GatePermit {
            keeper,
            ticket,
            has_begun: false,
            lesson: Lesson::default(),
            outage: None,
        };
        let admitted = call_actor(&pass.keeper, |admit| GateMsg::Enter {
            ticket,
            top,
            prefix,
            on_outage,
            admit,
        });
        admitted.await.ok().map(|()| pass)
    }

    fn keeper(&self, model: &ModelName) -> Option<ActorRef<GateMsg>> {
        let (mut used, provider) = (lock(&self.used), model.provider());
        let is_alive = |keeper: &&ActorRef<GateMsg>| keeper.get_status() < ActorStatus::Stopping;
        if let Some(alive) = used.get(provider).filter(is_alive) {
            return Some(alive.clone());
        }
        let configured = self.config.providers.get(provider).and_then(|it| it.concurrency);
        // Each request holds a socket, and journals and commands need descriptors too.
        let ceiling = configured.map_or(FileLimit::current() / 4, |most| most.get() as usize);
        let (mut all, account) = (lock(&self.registry.all), self.catalog.account(model));
        let keeper = match all.get(&(account, ceiling)).filter(is_alive) {
            Some(alive) => alive.clone(),
            None => ActorRuntime::spawn_instant(None, RateLimiter, Gate::new(ceiling)).ok()?.0,
        };
        all.insert((account, ceiling), keeper.clone());
        used.insert(provider.into(), keeper.clone());
        Some(keeper)
    }
}

impl Drop for RateLimiterRegistry {
    fn drop(&mut self) {
        lock(&self.all).values().for_each(|keeper| stop_normally(keeper));
    }
}

impl GatePermit {
    pub(super) fn began(&mut self) {
        if !std::mem::replace(&mut self.has_begun, true) {
            send_to(&self.keeper, GateMsg::Began(self.ticket));
        }
    }
}

impl Drop for GatePermit {
    fn drop(&mut self) {
        send_to(&self.keeper, GateMsg::Leave(self.ticket, self.lesson, self.outage.take()));
    }
}

impl RateLimiterState {
    /// Tells the request that reports an outage and, if that is a new one, all that wait.
    fn announce(&mut self, outage: Outage, reporter: Ticket) {
        let mut tickets = vec![reporter];
        if self.outage.is_none() {
            tracing::warn!("{} is away, so its requests wait. {}", outage.provider, outage.cause);
            tickets.extend(self.waiting.keys());
        }
        let outage = self.outage.get_or_insert_with(|| outage.into());
        for listener in tickets.iter().filter_map(|ticket| self.listeners.get(ticket)) {
            listener(outage.clone());
        }
    }
}

impl Actor for RateLimiter {
    type Msg = GateMsg;
    type State = RateLimiterState;
    type Arguments = Gate;

    async fn pre_start(
        &self,
        _: ActorRef<GateMsg>,
        gate: Gate,
    ) -> Result<RateLimiterState, ActorProcessingErr> {
        Ok(RateLimiterState {
            gate,
            waiting: HashMap::new(),
            listeners: HashMap::new(),
            outage: None,
            opened: Instant::now(),
            timer: None,
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<GateMsg>,
        message: GateMsg,
        this: &mut RateLimiterState,
    ) -> Result<(), ActorProcessingErr> {
        let now = this.opened.elapsed();
        let mut entered = None;
        match message {
            GateMsg::Enter { ticket, top, prefix, on_outage, admit } => {
                entered = Some(on_outage.clone());
                this.listeners.insert(ticket, on_outage);
                this.waiting.insert(ticket, admit);
                this.gate.enter(ticket, top, prefix);
            }
            GateMsg::Began(ticket) => this.gate.began(ticket, now),
            GateMsg::Leave(ticket, lesson, outage) => {
                this.gate.leave(ticket, lesson, now);
                if let Some(outage) = outage.filter(|_| this.gate.is_in_outage()) {
                    this.announce(*outage, ticket);
                }
                this.waiting.remove(&ticket);
                this.listeners.remove(&ticket);
            }
            GateMsg::Tick => this.timer = None,
        }
        for admit in this.gate.admit(now).iter().filter_map(|ticket| this.waiting.remove(ticket)) {
            let _ = admit.send(());
        }
        this.outage.take_if(|_| !this.gate.is_in_outage());
        if let Some((listener, outage)) = entered.zip(this.outage.clone()) {
            listener(outage);
        }
        let deadline = this.gate.next_deadline(now);
        if deadline != this.timer.as_ref().map(|(due, _)| *due) {
            let opened = this.opened;
            let ring = |due| async move {
                tokio::time::sleep_until(opened + due).await;
                send_to(&myself, GateMsg::Tick);
            };
            this.timer = deadline.map(|due| (due, AbortOnDropHandle::new(tokio::spawn(ring(due)))));
        }
        Ok(())
    }
}
