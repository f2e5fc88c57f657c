//! Background tasks whose panics are logged, and whose end can be awaited.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use tokio_util::task::TaskTracker;

use crate::protocol::{Fault, FaultKind};

/// Owns a set of tasks. Clones share the set. Dropping the group does not abort its tasks.
#[derive(Clone, Default)]
pub(crate) struct TaskGroup {
    tracker: TaskTracker,
}

impl TaskGroup {
    /// Starts a task. `name` says in the log which task panicked.
    pub(crate) fn spawn(&self, name: &'static str, task: impl Future + Send + 'static) {
        self.tracker.spawn(catch_panic(name, task.map(drop)));
    }

    /// Starts a task, and returns a future of its result. The task goes on if that future is
    /// dropped.
    pub(crate) fn run<F>(
        &self,
        name: &'static str,
        task: F,
    ) -> impl Future<Output = Result<F::Output, Fault>> + Send + use<F>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let join_handle = self.tracker.spawn(catch_panic(name, task));
        async {
            // Only the end of Tokio's runtime cancels a task.
            join_handle.await.unwrap_or_else(|_| Err(troupe_actors::Error::Gone.into()))
        }
    }

    /// Waits until the group has no tasks.
    pub(crate) async fn wait(&self) {
        self.tracker.close();
        self.tracker.wait().await;
    }
}

/// Runs `work`, and turns a panic into a log event and a fault.
pub(crate) fn catch_panic<F: Future>(
    name: &'static str,
    work: F,
) -> impl Future<Output = Result<F::Output, Fault>> {
    AssertUnwindSafe(work).catch_unwind().map(move |result| {
        result.map_err(|_| {
            tracing::error!(task = name, "a task panicked");
            FaultKind::Failed.with_message("Troupe has a bug here; its log says where")
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_becomes_a_fault_and_does_not_hold_up_the_group() {
        let tasks = TaskGroup::default();
        let result: Result<(), Fault> = tasks.run("test", async { panic!("on purpose") }).await;
        assert_eq!(result.unwrap_err().data, FaultKind::Failed);
        tasks.wait().await;
    }
}
