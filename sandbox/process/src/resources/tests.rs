use std::io;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};

use super::*;

fn with_capacity(files: usize, threads: usize) -> Resources {
    let capacity =
        Capacity { total: ResourceAmount { files, threads }, spare_files: 0, blocking_work: 2 };
    Resources(Arc::new(SharedQueues { capacity: capacity.into(), state: Mutex::default() }))
}

/// Simulates an agent that holds a session and a Script while it waits for commands and three
/// sub-agents. Returns the most descriptors that it saw in use.
fn agent(resources: &Resources, depth: u8) -> BoxFuture<'_, usize> {
    Box::pin(async move {
        let _session = resources.acquire(WorkKind::session(depth)).await;
        let _script = resources.acquire(WorkKind::script(depth)).await;
        let calls = [WorkKind::Command, WorkKind::Git, WorkKind::FileTool].map(|work| {
            let call = async move {
                let _permit = resources.acquire(work).await;
                tokio::task::yield_now().await;
                lock(&resources.0.state).used.files
            };
            call.boxed()
        });
        let children = (0..3).filter(|_| depth < 3).map(|_| agent(resources, depth + 1));
        join_all(children.chain(calls)).await.into_iter().max().unwrap()
    })
}

#[tokio::test]
async fn holders_that_wait_for_more_finish_however_little_room_there_is() {
    // One of each kind may pass the limit: four sessions and three calls.
    let overdraft = 4 * 2 + 4 + 3 + 3;
    for (files, threads) in [(0, 0), (7, 100), (40, 3), (100, 100)] {
        let resources = with_capacity(files, threads);
        let peaks = join_all((0..20).map(|_| agent(&resources, 0))).await;
        assert!(peaks.iter().all(|&peak| peak <= files + overdraft), "{peaks:?} of {files}");
        assert_eq!(lock(&resources.0.state).used, ResourceAmount::default());
    }
}

#[test]
fn background_commands_that_never_end_leave_room_for_others() {
    let resources = with_capacity(100, 1000);
    let take_all = |work| Vec::from_iter(std::iter::from_fn(|| resources.try_acquire(work)));
    let servers = take_all(WorkKind::BackgroundCommand);
    assert_eq!((servers.len(), take_all(WorkKind::Command).len()), (20, 2));
}

#[test]
fn a_waiter_that_gives_up_passes_its_turn_on() {
    let resources = with_capacity(0, 0);
    let held = resources.try_acquire(WorkKind::Command).unwrap();
    let mut waiters = Vec::from_iter((0..4).map(|_| resources.acquire(WorkKind::Command).boxed()));
    assert!(waiters.iter_mut().all(|waiter| waiter.now_or_never().is_none()));

    // The first gives up in the queue, and the second once its permit is on the way.
    drop(waiters.remove(0));
    drop(held);
    drop(waiters.remove(0));
    assert!((&mut waiters[1]).now_or_never().is_none());
    assert!((&mut waiters[0]).now_or_never().is_some());
    assert!((&mut waiters[1]).now_or_never().is_some());
}

#[tokio::test]
async fn only_a_shortage_is_tried_again() {
    let mut failures = vec![libc::ENOENT, libc::EAGAIN, libc::ENFILE, libc::EMFILE];
    let result = retry(|| Err::<(), _>(io::Error::from_raw_os_error(failures.pop().unwrap())));
    assert_eq!(result.await.unwrap_err().kind(), io::ErrorKind::NotFound);

    #[derive(Debug, thiserror::Error)]
    #[error("it has a cause")]
    struct OuterError(#[source] io::Error);
    let inner = io::Error::other(io::Error::from_raw_os_error(libc::EMFILE));
    assert!(is_shortage(&OuterError(inner)));
}
