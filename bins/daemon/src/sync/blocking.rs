//! File work that must not stall the async threads.

use tokio::runtime::{Handle, RuntimeFlavor};

use crate::protocol::{Fault, FaultKind};

/// Runs `work` on a blocking thread. This is for work that can take long, such as reading a
/// journal.
pub(crate) async fn run_blocking<T: Send + 'static, E: Into<Fault> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, Fault> {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result.map_err(Into::into),
        Err(join_error) => Err(FaultKind::Failed.with_message(join_error)),
    }
}

/// Runs `work` on this thread, after handing the thread's other tasks to another thread.
///
/// This is for short file work. It has no await point, so the request that calls it cannot be
/// cancelled halfway, and cannot be overtaken by a later request before it has queued for its
/// session's lock.
pub(crate) fn block_in_place<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}
