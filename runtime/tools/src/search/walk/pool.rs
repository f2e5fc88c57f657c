//! A thread pool for jobs that can add more jobs. Uses up to one thread for each core.

use std::sync::{Condvar, Mutex, PoisonError};

use troupe_process::resources::search_threads;

use crate::lock;

struct Pool<J> {
    queue: Mutex<Queue<J>>,
    changed: Condvar,
}

struct Queue<J> {
    jobs: Vec<J>,
    /// How many jobs are running. Each may still add more.
    running: usize,
}

/// A running job. Dropping it queues its new jobs and wakes the other threads, even after a panic.
struct RunningJob<'a, J> {
    pool: &'a Pool<J>,
    new_jobs: Vec<J>,
}

/// Runs `jobs`, and the jobs that they add. Each thread calls `new_worker` once.
pub(super) fn run<J: Send, W: FnMut(J, &mut Vec<J>)>(
    jobs: Vec<J>,
    new_worker: impl Fn() -> W + Sync,
) {
    let pool = Pool { queue: Mutex::new(Queue { jobs, running: 0 }), changed: Condvar::new() };
    let work = || {
        let mut worker = new_worker();
        while let Some(job) = pool.take() {
            let mut running = RunningJob { pool: &pool, new_jobs: Vec::new() };
            worker(job, &mut running.new_jobs);
        }
    };

    std::thread::scope(|scope| {
        for _ in 1..search_threads() {
            // If a thread cannot be started, the work only takes longer.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
}

impl<J> Pool<J> {
    /// Blocks until there is a job. Returns `None` once all jobs are done.
    fn take(&self) -> Option<J> {
        let must_wait = |queue: &mut Queue<J>| queue.jobs.is_empty() && queue.running > 0;
        let waited = self.changed.wait_while(lock(&self.queue), must_wait);
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner);
        let job = queue.jobs.pop()?;
        queue.running += 1;
        Some(job)
    }
}

impl<J> Drop for RunningJob<'_, J> {
    fn drop(&mut self) {
        let mut queue = lock(&self.pool.queue);
        queue.running -= 1;
        if !self.new_jobs.is_empty() || queue.running == 0 {
            queue.jobs.append(&mut self.new_jobs);
            self.pool.changed.notify_all();
        }
    }
}
