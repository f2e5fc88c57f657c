//! Helpers that every actor in the tree uses.

use std::panic::AssertUnwindSafe;
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures_util::FutureExt;
use ractor::{
    Actor, ActorCell, ActorProcessingErr, ActorRef, ActorRuntime, Message, RpcReplyPort,
    SupervisionEvent,
};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::Error;

/// The reason that an actor gives for stopping once it has reported its result.
const NORMAL_EXIT: &str = "done";

/// Starts a linked child without waiting for it. Its work begins in `post_start`, once it is linked.
pub(crate) fn spawn_child<A: Actor>(
    actor: A,
    arguments: A::Arguments,
    parent: ActorCell,
) -> ActorRef<A::Msg> {
    let spawned = ActorRuntime::spawn_linked_instant(None, actor, arguments, parent);
    spawned.expect("only an actor's name can keep it from being made, and ours have none").0
}

/// Runs `work` in a task that belongs to the actor `owner`. Dropping the handle aborts the task, and a
/// panic in the task stops the owner, whose supervisor then sees an [`unexpected_exit`].
pub(crate) fn spawn_owned_task(
    owner: ActorCell,
    work: impl Future<Output = ()> + Send + 'static,
) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        if let Err(panic) = AssertUnwindSafe(work).catch_unwind().await {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let message = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
            tracing::error!(owner = %owner.get_id(), message, "an actor's task panicked");
            owner.stop(Some(format!("a task panicked: {message}")));
        }
    }))
}

/// Stops an actor that has sent its result, or is no longer needed.
pub(crate) fn stop_normally(actor: &ActorCell) {
    actor.stop(Some(NORMAL_EXIT.into()));
}

/// The child that ended without a result, and the reason.
///
/// Supervision events overtake messages, so a normal exit must not be taken for a lost result.
pub(crate) fn unexpected_exit(event: SupervisionEvent) -> Option<(ActorCell, String)> {
    match event {
        SupervisionEvent::ActorFailed(child, error) => Some((child, error.to_string())),
        SupervisionEvent::ActorTerminated(child, _, reason)
            if reason.as_deref() != Some(NORMAL_EXIT) =>
        {
            Some((child, reason.unwrap_or_else(|| "stopped".into())))
        }
        _ => None,
    }
}

/// Sends a message, and ignores a receiver that has stopped: supervision handles that.
pub(crate) fn send_to<M: Message>(actor: &ActorRef<M>, message: M) {
    let _ = actor.send_message(message);
}

/// Sends a message at once, and returns a future of the reply.
pub(crate) fn call_actor<M: Message, T, F: FnOnce(RpcReplyPort<T>) -> M>(
    actor: &ActorRef<M>,
    make_message: F,
) -> impl Future<Output = Result<T, Error>> + use<M, T, F> {
    let (reply, receiver) = oneshot::channel();
    send_to(actor, make_message(reply.into()));
    async { receiver.await.or(Err(Error::Gone)) }
}

/// Locks `mutex`, whose data stays sound if a holder panics.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs blocking work on Tokio's blocking pool. A panic there becomes [`Error::Gone`].
pub(crate) async fn run_blocking<T: Send + 'static, E: Into<Error> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, Error> {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result.map_err(Into::into),
        Err(error) => {
            tracing::error!(%error, "blocking work did not finish");
            Err(Error::Gone)
        }
    }
}

/// Runs blocking work that borrows from the caller, after moving this thread's other tasks to another
/// thread if the Tokio runtime has one.
pub(crate) fn run_blocking_in_place<T>(work: impl FnOnce() -> T) -> T {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::CurrentThread => work(),
        _ => tokio::task::block_in_place(work),
    }
}

/// The state of an actor that holds a journal, kept in the actor's own value. ractor hands a killed
/// actor's `State` to its parent, and the journal would stay locked until the parent dropped that.
pub(crate) struct ActorStateCell<T>(Mutex<Option<Box<T>>>);

impl<T> ActorStateCell<T> {
    pub(crate) fn empty() -> Self {
        Self(Mutex::new(None))
    }

    pub(crate) fn fill(&self, state: Box<T>) {
        *lock(&self.0) = Some(state);
    }

    /// Runs `handler` on the state, unless the cell is still empty.
    pub(crate) fn with(
        &self,
        handler: impl FnOnce(&mut T) -> Result<(), ActorProcessingErr>,
    ) -> Result<(), ActorProcessingErr> {
        lock(&self.0).as_deref_mut().map_or(Ok(()), handler)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::ActorTree;

    #[tokio::test]
    async fn a_panic_in_a_task_stops_its_owner() {
        let owner = ActorTree::start().await.unwrap().root();
        let _task = spawn_owned_task(owner.clone(), async { panic!("the task's own bug") });
        owner.wait(Some(std::time::Duration::from_secs(60))).await.unwrap();
    }
}
