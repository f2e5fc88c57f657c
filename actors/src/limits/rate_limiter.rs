//! The actor in front of each account at a provider. [`troupe_core::gate`] makes its decisions.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use dashmap::DashMap;
use dashmap::mapref::entry::Entry;
use ractor::{Actor, ActorProcessingErr, ActorRef, ActorRuntime, ActorStatus, RpcReplyPort};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use troupe_config::Config;
use troupe_core::gate::{Gate, RateFeedback, Ticket};
use troupe_core::{Digest, ModelName, SessionId};
use troupe_process::resources::FileLimit;
use troupe_providers::Catalog;

use super::{Outage, OutageListener};
use crate::base::actor::{call_actor, send_to, spawn_owned_task, stop_normally};

/// Rate limiters by account and by their most concurrent requests. Each is started when it is first
/// needed, and again if it fails. They are linked under no root, since they outlive any one runtime.
#[derive(Default)]
pub(crate) struct RateLimiterRegistry {
    limiters: DashMap<(Digest, usize), ActorRef<LimiterMsg>>,
    next_ticket: AtomicU64,
}

/// One runtime's view of the registry.
pub(crate) struct RateLimiters {
    by_provider: DashMap<String, ActorRef<LimiterMsg>>,
    registry: Arc<RateLimiterRegistry>,
    config: Arc<Config>,
    catalog: Arc<Catalog>,
}

/// A rate limiter's permit. Dropping it cancels the wait, or releases the room that it took.
pub(super) struct GatePermit {
    limiter: ActorRef<LimiterMsg>,
    ticket: Ticket,
    has_response_started: bool,
    pub(super) feedback: RateFeedback,
    /// The outage that begins, if the gate concludes from the feedback that there is one.
    pub(super) outage: Option<Box<Outage>>,
}

enum LimiterMsg {
    Acquire {
        ticket: Ticket,
        top: SessionId,
        prefix: Digest,
        on_outage: OutageListener,
        reply: RpcReplyPort<()>,
    },
    ResponseStarted(Ticket),
    Release {
        ticket: Ticket,
        feedback: RateFeedback,
        outage: Option<Box<Outage>>,
    },
    TimerFired,
}

struct RateLimiter;

struct RateLimiterState {
    gate: Gate,
    waiting: HashMap<Ticket, RpcReplyPort<()>>,
    /// A listener for each request that waits or is under way.
    listeners: HashMap<Ticket, OutageListener>,
    outage: Option<Arc<Outage>>,
    /// The gate's times count from here.
    started: Instant,
    timer: Option<(Duration, AbortOnDropHandle<()>)>,
}

impl RateLimiterRegistry {
    fn get_or_start(&self, account: Digest, concurrency: usize) -> Option<ActorRef<LimiterMsg>> {
        let entry = self.limiters.entry((account, concurrency));
        if let Entry::Occupied(existing) = &entry
            && is_running(existing.get())
        {
            return Some(existing.get().clone());
        }
        tracing::debug!(concurrency, "starting a rate limiter");
        let (limiter, _) =
            ActorRuntime::spawn_instant(None, RateLimiter, Gate::new(concurrency)).ok()?;
        entry.insert(limiter.clone());
        Some(limiter)
    }
}

impl Drop for RateLimiterRegistry {
    fn drop(&mut self) {
        for limiter in &self.limiters {
            stop_normally(limiter.value());
        }
    }
}

fn is_running(limiter: &ActorRef<LimiterMsg>) -> bool {
    limiter.get_status() < ActorStatus::Stopping
}

impl RateLimiters {
    pub(crate) fn new(
        registry: Arc<RateLimiterRegistry>,
        config: Arc<Config>,
        catalog: Arc<Catalog>,
    ) -> Self {
        Self { by_provider: DashMap::new(), registry, config, catalog }
    }

    /// Waits for a permit. If the limiter fails, its requests go ahead with none, so that no run hangs.
    pub(super) async fn acquire(
        &self,
        model: &ModelName,
        top: SessionId,
        prefix: Digest,
        on_outage: OutageListener,
    ) -> Option<GatePermit> {
        let ticket = self.registry.next_ticket.fetch_add(1, Ordering::Relaxed);
        // The permit exists before the wait, so that dropping this future leaves the queue.
        let permit = GatePermit {
            limiter: self.limiter_for(model)?,
            ticket,
            has_response_started: false,
            feedback: RateFeedback::default(),
            outage: None,
        };
        let acquire = |reply| LimiterMsg::Acquire { ticket, top, prefix, on_outage, reply };
        if call_actor(&permit.limiter, acquire).await.is_err() {
            tracing::warn!(%model, "a rate limiter failed, so a request goes ahead without it");
            return None;
        }
        Some(permit)
    }

    fn limiter_for(&self, model: &ModelName) -> Option<ActorRef<LimiterMsg>> {
        let provider = model.provider();
        if let Some(limiter) = self.by_provider.get(provider)
            && is_running(&limiter)
        {
            return Some(limiter.clone());
        }

        let concurrency =
            match self.config.providers.get(provider).and_then(|config| config.concurrency) {
                Some(configured) => configured.get() as usize,
                // Each request holds a socket, and journals and commands need descriptors too.
                None => FileLimit::current() / 4,
            };
        let limiter = self.registry.get_or_start(self.catalog.account_id(model), concurrency)?;
        self.by_provider.insert(provider.into(), limiter.clone());
        Some(limiter)
    }
}

impl GatePermit {
    pub(super) fn response_started(&mut self) {
        if !self.has_response_started {
            self.has_response_started = true;
            send_to(&self.limiter, LimiterMsg::ResponseStarted(self.ticket));
        }
    }
}

impl Drop for GatePermit {
    fn drop(&mut self) {
        let outage = self.outage.take();
        let release = LimiterMsg::Release { ticket: self.ticket, feedback: self.feedback, outage };
        send_to(&self.limiter, release);
    }
}

impl Actor for RateLimiter {
    type Msg = LimiterMsg;
    type State = RateLimiterState;
    type Arguments = Gate;

    async fn pre_start(
        &self,
        _: ActorRef<LimiterMsg>,
        gate: Gate,
    ) -> Result<RateLimiterState, ActorProcessingErr> {
        Ok(RateLimiterState {
            gate,
            waiting: HashMap::new(),
            listeners: HashMap::new(),
            outage: None,
            started: Instant::now(),
            timer: None,
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<LimiterMsg>,
        message: LimiterMsg,
        state: &mut RateLimiterState,
    ) -> Result<(), ActorProcessingErr> {
        let now = state.started.elapsed();
        let mut new_listener = None;
        match message {
            LimiterMsg::Acquire { ticket, top, prefix, on_outage, reply } => {
                new_listener = Some(on_outage.clone());
                state.listeners.insert(ticket, on_outage);
                state.waiting.insert(ticket, reply);
                state.gate.enqueue(ticket, top, prefix);
            }
            LimiterMsg::ResponseStarted(ticket) => state.gate.mark_response_started(ticket, now),
            LimiterMsg::Release { ticket, feedback, outage } => {
                state.release(ticket, feedback, outage, now);
            }
            LimiterMsg::TimerFired => state.timer = None,
        }

        state.admit_waiting(now);
        if let Some(listener) = new_listener
            && let Some(outage) = &state.outage
        {
            listener(outage.clone());
        }
        state.reset_timer(myself, now);
        Ok(())
    }
}

impl RateLimiterState {
    fn release(
        &mut self,
        ticket: Ticket,
        feedback: RateFeedback,
        outage: Option<Box<Outage>>,
        now: Duration,
    ) {
        tracing::trace!(ticket, pause = ?feedback.pause(), "permit released");
        self.gate.remove(ticket, feedback, now);
        if let Some(outage) = outage
            && self.gate.is_in_outage()
        {
            self.announce_outage(*outage, ticket);
        }
        self.waiting.remove(&ticket);
        self.listeners.remove(&ticket);
    }

    /// Tells the request that reports an outage and, if the outage is new, every request that waits.
    fn announce_outage(&mut self, outage: Outage, reporter: Ticket) {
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

    fn admit_waiting(&mut self, now: Duration) {
        for ticket in self.gate.admit(now) {
            if let Some(reply) = self.waiting.remove(&ticket) {
                let _ = reply.send(());
            }
        }
        if !self.gate.is_in_outage()
            && let Some(outage) = self.outage.take()
        {
            tracing::info!(provider = outage.provider, "an outage is over");
        }
    }

    fn reset_timer(&mut self, myself: ActorRef<LimiterMsg>, now: Duration) {
        let Some(due) = self.gate.next_deadline(now) else {
            self.timer = None;
            return;
        };
        if self.timer.as_ref().is_some_and(|(set_for, _)| *set_for == due) {
            return;
        }
        let started = self.started;
        let task = spawn_owned_task(myself.get_cell(), async move {
            tokio::time::sleep_until(started + due).await;
            send_to(&myself, LimiterMsg::TimerFired);
        });
        self.timer = Some((due, task));
    }
}
