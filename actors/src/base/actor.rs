//! What every actor in the tree does the same way.

use std::sync::{Mutex, MutexGuard, PoisonError};

use ractor::{
    Actor, ActorCell, ActorProcessingErr, ActorRef, ActorRuntime, Message, RpcReplyPort,
    SupervisionEvent,
};
use tokio::sync::oneshot;

use super::Error;

/// The reason that an actor gives for stopping once it has reported its result.
const DONE: &str = "done";

/// Starts a linked child without waiting for it. Its work begins in `post_start`, once it is linked.
pub(crate) fn spawn_child<A: Actor>(
    actor: A,
    arguments: A::Arguments,
    parent: ActorCell,
) -> ActorRef<A::Msg> {
    let spawned = ActorRuntime::spawn_linked_instant(None, actor, arguments, parent);
    spawned.expect("only an actor's name can keep it from being made, and ours have none").0
}

/// Stops an actor whose result is on its way.
pub(crate) fn stop_normally(actor: &ActorCell) {
    actor.stop(Some(DONE.into()));
}

/// The child that ended without a result, and why.
///
/// Supervision events overtake messages, so an orderly end must not be taken for a lost result.
pub(crate) fn unexpected_exit(event: SupervisionEvent) -> Option<(ActorCell, String)> {
    match event {
        SupervisionEvent::ActorFailed(child, error) => Some((child, error.to_string())),
        SupervisionEvent::ActorTerminated(child, _, reason) if reason.as_deref() != Some(DONE) => {
            Some((child, reason.unwrap_or_else(|| "stopped".into())))
        }
        _ => None,
    }
}

/// Sends a message whose loss needs no handling: if its receiver is gone, supervision sees to that.
pub(crate) fn send_to<M: Message>(actor: &ActorRef<M>, message: M) {
    let _ = actor.send_message(message);
}

/// Sends a message at once, and gives its answer later.
pub(crate) fn call_actor<M: Message, T, F: FnOnce(RpcReplyPort<T>) -> M>(
    actor: &ActorRef<M>,
    message: F,
) -> impl Future<Output = Result<T, Error>> + use<M, T, F> {
    let (reply, answer) = oneshot::channel();
    send_to(actor, message(reply.into()));
    async { answer.await.or(Err(Error::Gone)) }
}

/// Locks `mutex`. What ours guard stays sound if a holder panics.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does file work where it holds up no actor.
pub(crate) async fn run_blocking<T: Send + 'static, E: Into<Error> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.or(Err(Error::Gone))?.map_err(Into::into)
}

/// The state of an actor that holds a journal, kept in the actor itself. ractor hands its own kind of
/// state to the parent of a killed actor, and the journal would stay locked while the parent looked.
pub(crate) struct ActorStateCell<T>(Mutex<Option<Box<T>>>);

impl<T> ActorStateCell<T> {
    pub(crate) fn empty() -> Self {
        Self(Mutex::new(None))
    }

    pub(crate) fn fill(&self, state: Box<T>) {
        *lock(&self.0) = Some(state);
    }

    pub(crate) fn with(
        &self,
        handle: impl FnOnce(&mut T) -> Result<(), ActorProcessingErr>,
    ) -> Result<(), ActorProcessingErr> {
        lock(&self.0).as_deref_mut().map_or(Ok(()), handle)
    }
}
