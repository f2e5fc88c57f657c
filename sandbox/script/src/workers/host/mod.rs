//! The host's side of the workers: the [`WorkerEngine`], and the thread that services its pool.

mod hosted_program;
mod input_log;
mod pool;
mod validation;
mod worker;

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub(crate) use self::pool::PoolSettings;
use self::pool::{Pool, WorkerSocket};
use crate::workers::frame::READ_BYTES;
use crate::workers::message::ProgramId;
use crate::{
    Engine, EngineKind, EventSink, Input, Isolate, Program, ThreadEngine, WorkerConfinement, lock,
};

/// Waking this much later than planned means that the process was suspended, perhaps with its
/// workers.
const SUSPENSION_THRESHOLD: Duration = Duration::from_millis(250);

/// Runs programs in a few copies of this executable, whose `main` must call [`serve_if_worker`](crate::serve_if_worker).
/// Dropping the engine kills the workers.
pub struct WorkerEngine {
    shared: Arc<SharedPool>,
    /// Runs programs on a system that cannot start an executable again after its file is replaced.
    fallback: ThreadEngine,
}

struct SharedPool {
    pool: Mutex<Pool>,
    /// A write wakes the pool's thread, and a shutdown ends it. The thread starts on first use.
    wake_sender: OnceLock<UnixStream>,
    /// Notified each time the pool's thread has done the work that was due.
    serviced: Condvar,
}

impl WorkerEngine {
    /// Creates the engine without starting a worker. Programs share up to `workers` processes.
    /// Programs whose memory limit equals `memory` start fastest.
    pub fn new(kind: EngineKind, memory: usize, workers: usize) -> Self {
        Self::with(PoolSettings::new(kind, memory, workers))
    }

    pub(crate) fn with(settings: PoolSettings) -> Self {
        let fallback =
            ThreadEngine::new(settings.worker_config.kind, settings.worker_config.memory);
        let shared = SharedPool {
            pool: Mutex::new(Pool::new(settings)),
            wake_sender: OnceLock::new(),
            serviced: Condvar::new(),
        };
        Self { shared: Arc::new(shared), fallback }
    }

    /// Starts the pool's thread if needed. Returns `false` if workers cannot be launched.
    fn ensure_pool_thread(&self) -> io::Result<bool> {
        let pool = lock(&self.shared.pool);
        if !pool.settings.launcher.is_executable_unchanged() {
            return Ok(false);
        }

        if self.shared.wake_sender.get().is_none() {
            let shared = self.shared.clone();
            let (wake_sender, wake_receiver) = UnixStream::pair()?;
            wake_sender.set_nonblocking(true)?;
            let thread = std::thread::Builder::new().name("script workers".into());
            thread.spawn(move || shared.run_pool_thread(&wake_receiver))?;
            let _ = self.shared.wake_sender.set(wake_sender);
        }
        Ok(true)
    }
}

impl Engine for WorkerEngine {
    fn start(&self, program: Program, events: EventSink) -> io::Result<Box<dyn Isolate>> {
        if !self.ensure_pool_thread()? {
            return self.fallback.start(program, events);
        }
        let id =
            self.shared.change(|pool| pool.start(program, events)).map_err(io::Error::other)?;
        Ok(Box::new(WorkerIsolate { id, shared: self.shared.clone() }))
    }

    fn prepare(&self) {
        if let Ok(true) = self.ensure_pool_thread() {
            self.shared.change(Pool::prepare);
        }
    }

    fn confinement(&self) -> WorkerConfinement {
        self.prepare();
        let is_unknown = |pool: &mut Pool| pool.confinement.is_none() && !pool.is_empty();
        let pool = self.shared.serviced.wait_while(lock(&self.shared.pool), is_unknown);
        pool.ok().and_then(|pool| pool.confinement).unwrap_or_default()
    }
}

impl Drop for WorkerEngine {
    fn drop(&mut self) {
        if let Some(wake_sender) = self.shared.wake_sender.get() {
            let _ = wake_sender.shutdown(std::net::Shutdown::Write);
        }
    }
}

impl SharedPool {
    /// Applies `change` to the pool, and wakes the pool's thread if that gave it work.
    fn change<T>(&self, change: impl FnOnce(&mut Pool) -> T) -> T {
        let mut pool = lock(&self.pool);
        let changed = change(&mut pool);
        if pool.has_pending_work
            && let Some(mut wake_sender) = self.wake_sender.get()
        {
            let _ = wake_sender.write(&[0]);
        }
        changed
    }

    /// The body of the pool's thread. Only this thread starts workers, because Linux kills a worker
    /// when the thread that started it exits.
    fn run_pool_thread(&self, wake_receiver: &UnixStream) {
        let mut buffer = vec![0; READ_BYTES];
        let mut pool = lock(&self.pool);
        let mut due: Option<Instant> = None;
        loop {
            let now = Instant::now();
            if due.is_some_and(|due| now.saturating_duration_since(due) > SUSPENSION_THRESHOLD) {
                pool.restart_deadlines(now);
            }
            due = pool.run_due_work(now);
            let sockets = pool.sockets();
            drop(pool);
            self.serviced.notify_all();

            let readiness = wait_for_sockets(&sockets, wake_receiver, due);
            let is_shut_down =
                readiness.is_woken && matches!((&*wake_receiver).read(&mut buffer), Ok(0));

            pool = lock(&self.pool);
            if is_shut_down {
                return pool.close();
            }
            for worker_id in readiness.workers {
                pool.exchange(worker_id, &mut buffer);
            }
        }
    }
}

struct Readiness {
    /// The workers whose sockets can be read or written.
    workers: Vec<pool::WorkerId>,
    is_woken: bool,
}

/// Blocks until a socket is ready or `due` has passed.
fn wait_for_sockets(
    sockets: &[WorkerSocket],
    wake_receiver: &UnixStream,
    due: Option<Instant>,
) -> Readiness {
    let mut polled = Vec::new();
    for worker in sockets {
        let writable = if worker.has_unsent { PollFlags::OUT } else { PollFlags::empty() };
        polled.push(PollFd::new(&worker.socket, PollFlags::IN | writable));
    }
    polled.push(PollFd::new(wake_receiver, PollFlags::IN));

    let timeout = due.map(|due| due.saturating_duration_since(Instant::now()));
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    let _ = poll(&mut polled, timeout.as_ref());

    let is_ready = |index: usize| !polled[index].revents().is_empty();
    let ready = (0..sockets.len()).filter(|&index| is_ready(index));
    Readiness {
        workers: ready.map(|index| sockets[index].id).collect(),
        is_woken: is_ready(sockets.len()),
    }
}

struct WorkerIsolate {
    id: ProgramId,
    shared: Arc<SharedPool>,
}

impl Isolate for WorkerIsolate {
    fn send(&self, input: Input) {
        self.shared.change(|pool| pool.send(self.id, input));
    }

    fn halt(&self) {
        self.shared.change(|pool| pool.halt(self.id));
    }
}

impl Drop for WorkerIsolate {
    fn drop(&mut self) {
        self.halt();
    }
}
