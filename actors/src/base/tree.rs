//! The top of a runtime's tree of actors.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, ActorStatus, SupervisionEvent};

use super::Error;
use super::actor::{lock, unexpected_exit};

/// Asks an actor to end its work in good order, and then stop.
type CancelFn = fn(&ActorCell);

/// The root actor, and what must end with it.
pub(crate) struct ActorTree {
    root: ActorRef<()>,
    is_halted: AtomicBool,
    /// The sessions and fleets that are linked under the user's own actors, and not under the root.
    outside_root: Mutex<Vec<ActorCell>>,
    cancelled_at_shutdown: Mutex<Vec<(ActorCell, CancelFn)>>,
}

impl ActorTree {
    pub(crate) async fn start() -> Result<Self, Error> {
        let (root, _) = Actor::spawn(None, Root, ()).await.or(Err(Error::Gone))?;
        Ok(Self {
            root,
            is_halted: AtomicBool::new(false),
            outside_root: Mutex::default(),
            cancelled_at_shutdown: Mutex::default(),
        })
    }

    pub(crate) fn root(&self) -> ActorCell {
        self.root.get_cell()
    }

    /// Once the tree is halted, no journal may be written to.
    pub(crate) fn is_halted(&self) -> bool {
        self.is_halted.load(Ordering::SeqCst)
    }

    /// Kills every actor at once.
    pub(crate) fn halt(&self) {
        self.is_halted.store(true, Ordering::SeqCst);
        self.root.kill();
        for actor in lock(&self.outside_root).drain(..) {
            actor.kill();
        }
    }

    /// Makes `actor` end with the tree, though it is not linked under the root.
    pub(crate) fn kill_on_halt(&self, actor: ActorCell) {
        let mut actors = lock(&self.outside_root);
        if self.is_halted() {
            actor.kill();
            return;
        }
        actors.retain(is_alive);
        actors.push(actor);
    }

    /// Makes an orderly shutdown call `cancel` on `actor`, and wait for the actor to stop.
    pub(crate) fn cancel_at_shutdown(&self, actor: ActorCell, cancel: CancelFn) {
        let mut actors = lock(&self.cancelled_at_shutdown);
        actors.retain(|(actor, _)| is_alive(actor));
        actors.push((actor, cancel));
    }

    /// Cancels the actors that were given to [`Self::cancel_at_shutdown`], and waits until they stop.
    pub(crate) async fn cancel_all(&self) {
        let actors = lock(&self.cancelled_at_shutdown).clone();
        for (actor, cancel) in &actors {
            cancel(actor);
        }
        for (actor, _) in actors {
            if is_alive(&actor) {
                let _ = actor.wait(None).await;
            }
        }
    }
}

fn is_alive(actor: &ActorCell) -> bool {
    actor.get_status() < ActorStatus::Stopped
}

/// Keeps one child's failure from reaching the others.
struct Root;

impl Actor for Root {
    type Msg = ();
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<()>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<()>,
        event: SupervisionEvent,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        if let Some((_, reason)) = unexpected_exit(event) {
            tracing::error!(reason, "a session, a fleet or a server failed");
        }
        Ok(())
    }
}
