//! The actor in front of each provider. Its decisions are [`troupe_core::gate`]'s.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef, ActorRuntime, ActorStatus, RpcReplyPort};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use troupe_core::gate::{Gate, Lesson, Ticket};
use troupe_core::{Digest, ModelName, SessionId};
use troupe_tools::FileLimit;

use crate::runtime::Shared;
use crate::tree::{ask, lock, retire, tell};

/// Gates by account and ceiling. Each is started when it is first needed, and again if it fails. They
/// hang from no root, since they outlive any one runtime.
#[derive(Default)]
pub(crate) struct Keepers {
    all: Mutex<HashMap<(Digest, usize), ActorRef<GateMsg>>>,
    tickets: AtomicU64,
}

/// The gates that a runtime has used, by provider.
#[derive(Default)]
pub(crate) struct Gates(Mutex<HashMap<String, ActorRef<GateMsg>>>);

/// A place in line, and then leave to send. Dropping it gives up either.
pub(super) struct Pass {
    keeper: ActorRef<GateMsg>,
    ticket: Ticket,
    has_begun: bool,
    pub(super) lesson: Lesson,
}

enum GateMsg {
    Enter { ticket: Ticket, top: SessionId, prefix: Digest, admit: RpcReplyPort<()> },
    Began(Ticket),
    Leave(Ticket, Lesson),
    Tick,
}

struct Gatekeeper;

struct Keeping {
    gate: Gate,
    waiting: HashMap<Ticket, RpcReplyPort<()>>,
    opened: Instant,
    timer: Option<(Duration, AbortOnDropHandle<()>)>,
}

impl Gates {
    /// Waits for leave to send. A gate that fails lets its line through, so that no run hangs on it.
    pub(super) async fn enter(
        &self,
        shared: &Shared,
        model: &ModelName,
        top: SessionId,
        prefix: Digest,
    ) -> Option<Pass> {
        let keeper = self.keeper(shared, model)?;
        let ticket = shared.commons.keepers.tickets.fetch_add(1, Ordering::Relaxed);
        let pass = Pass { keeper, ticket, has_begun: false, lesson: Lesson::default() };
        let admitted = ask(&pass.keeper, |admit| GateMsg::Enter { ticket, top, prefix, admit });
        admitted.await.ok().map(|()| pass)
    }

    fn keeper(&self, shared: &Shared, model: &ModelName) -> Option<ActorRef<GateMsg>> {
        let (mut used, provider) = (lock(&self.0), model.provider());
        let is_alive = |keeper: &&ActorRef<GateMsg>| keeper.get_status() < ActorStatus::Stopping;
        if let Some(alive) = used.get(provider).filter(is_alive) {
            return Some(alive.clone());
        }
        let configured = shared.config.providers.get(provider).and_then(|it| it.concurrency);
        // Each request holds a socket, and journals and commands need descriptors too.
        let ceiling = configured.map_or(FileLimit::current() / 4, |most| most.get() as usize);
        let (mut all, account) = (lock(&shared.commons.keepers.all), shared.catalog.account(model));
        let keeper = match all.get(&(account, ceiling)).filter(is_alive) {
            Some(alive) => alive.clone(),
            None => ActorRuntime::spawn_instant(None, Gatekeeper, Gate::new(ceiling)).ok()?.0,
        };
        all.insert((account, ceiling), keeper.clone());
        used.insert(provider.into(), keeper.clone());
        Some(keeper)
    }
}

impl Drop for Keepers {
    fn drop(&mut self) {
        lock(&self.all).values().for_each(|keeper| retire(keeper));
    }
}

impl Pass {
    pub(super) fn began(&mut self) {
        if !std::mem::replace(&mut self.has_begun, true) {
            tell(&self.keeper, GateMsg::Began(self.ticket));
        }
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        tell(&self.keeper, GateMsg::Leave(self.ticket, self.lesson));
    }
}

impl Actor for Gatekeeper {
    type Msg = GateMsg;
    type State = Keeping;
    type Arguments = Gate;

    async fn pre_start(
        &self,
        _: ActorRef<GateMsg>,
        gate: Gate,
    ) -> Result<Keeping, ActorProcessingErr> {
        Ok(Keeping { gate, waiting: HashMap::new(), opened: Instant::now(), timer: None })
    }

    async fn handle(
        &self,
        myself: ActorRef<GateMsg>,
        message: GateMsg,
        this: &mut Keeping,
    ) -> Result<(), ActorProcessingErr> {
        let now = this.opened.elapsed();
        match message {
            GateMsg::Enter { ticket, top, prefix, admit } => {
                this.waiting.insert(ticket, admit);
                this.gate.enter(ticket, top, prefix);
            }
            GateMsg::Began(ticket) => this.gate.began(ticket, now),
            GateMsg::Leave(ticket, lesson) => {
                this.waiting.remove(&ticket);
                this.gate.leave(ticket, lesson, now);
            }
            GateMsg::Tick => this.timer = None,
        }
        for admit in this.gate.admit(now).iter().filter_map(|ticket| this.waiting.remove(ticket)) {
            let _ = admit.send(());
        }
        let deadline = this.gate.next_deadline(now);
        if deadline != this.timer.as_ref().map(|(due, _)| *due) {
            let opened = this.opened;
            let ring = |due| async move {
                tokio::time::sleep_until(opened + due).await;
                tell(&myself, GateMsg::Tick);
            };
            this.timer = deadline.map(|due| (due, AbortOnDropHandle::new(tokio::spawn(ring(due)))));
        }
        Ok(())
    }
}
