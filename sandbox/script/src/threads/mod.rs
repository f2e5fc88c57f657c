//! Runs programs in this process, each on its own thread. Worker processes use this module too.

mod driver;

use std::io;
use std::sync::{Arc, Mutex, Weak, mpsc};

use crate::control::{AbortReason, CpuWatchdog, OnAbandon, RunControl};
use crate::realm::{self, Realm, SCRIPT_STACK, Thrown};
use crate::{Engine, EngineKind, EventSink, Input, Isolate, Program, ProgramOutcome, lock};

const THREAD_STACK: usize = 2 * SCRIPT_STACK;

/// Runs each program on a thread of this process.
pub struct ThreadEngine {
    kind: EngineKind,
    memory: usize,
    watchdog: Mutex<Option<CpuWatchdog>>,
    standby: Arc<Standby>,
}

/// An idle thread with a fresh realm. Creating a realm takes longer than running most programs.
type Standby = Mutex<Option<mpsc::Sender<Job>>>;

struct Job {
    program: Program,
    inputs: driver::Inputs,
    run: Arc<RunControl>,
}

impl ThreadEngine {
    /// Creates the engine without starting a thread. Programs whose memory limit equals `memory`
    /// start fastest, because they can use the standby thread.
    pub fn new(kind: EngineKind, memory: usize) -> Self {
        Self { kind, memory, watchdog: Mutex::default(), standby: Arc::default() }
    }

    /// Takes the standby thread, or starts a thread, for a program whose memory limit is `memory`.
    pub(crate) fn reserve(&self, memory: usize) -> io::Result<ReservedThread> {
        let watchdog = self.watchdog()?;
        let standby = lock(&self.standby).take_if(|_| memory == self.memory);
        let jobs = match standby {
            Some(jobs) => jobs,
            None => self.spawn(memory)?,
        };
        Ok(ReservedThread { jobs, watchdog })
    }

    /// Returns the watchdog, and starts it on first use.
    fn watchdog(&self) -> io::Result<CpuWatchdog> {
        let mut watchdog = lock(&self.watchdog);
        match &*watchdog {
            Some(watchdog) => Ok(watchdog.clone()),
            None => Ok(watchdog.insert(CpuWatchdog::start()?).clone()),
        }
    }

    fn spawn(&self, memory: usize) -> io::Result<mpsc::Sender<Job>> {
        let kind = self.kind;
        let (sender, jobs) = mpsc::channel();
        let standby =
            if memory == self.memory { Arc::downgrade(&self.standby) } else { Weak::new() };
        let thread = std::thread::Builder::new().name("script".into()).stack_size(THREAD_STACK);
        thread.spawn(move || run_jobs(kind, memory, jobs, &standby))?;
        Ok(sender)
    }
}

/// A thread that waits for its program.
pub(crate) struct ReservedThread {
    jobs: mpsc::Sender<Job>,
    watchdog: CpuWatchdog,
}

impl ReservedThread {
    pub(crate) fn start(
        self,
        program: Program,
        events: EventSink,
        on_abandon: OnAbandon,
    ) -> Box<dyn Isolate> {
        let run = Arc::new(RunControl::new(program.limits, events, self.watchdog, on_abandon));
        let (sender, inputs) = mpsc::channel();
        let _ = self.jobs.send(Job { program, inputs, run: run.clone() });
        Box::new(ThreadIsolate { sender, run })
    }
}

impl Engine for ThreadEngine {
    fn start(&self, program: Program, events: EventSink) -> io::Result<Box<dyn Isolate>> {
        Ok(self.reserve(program.limits.memory)?.start(program, events, Box::new(|| {})))
    }

    fn prepare(&self) {
        let mut standby = lock(&self.standby);
        if standby.is_none() {
            *standby = self.watchdog().and_then(|_| self.spawn(self.memory)).ok();
        }
    }
}

/// The body of a program thread. Runs a job, and then becomes the standby thread unless there
/// already is one.
fn run_jobs(
    kind: EngineKind,
    memory: usize,
    mut jobs: mpsc::Receiver<Job>,
    standby: &Weak<Standby>,
) {
    loop {
        let mut realm = realm::create(kind, memory);
        let Ok(job) = jobs.recv() else { return };
        // The host receives the last event before the heap is freed, which may take a while.
        job.run(&mut realm);
        drop(realm);

        let Some(standby) = standby.upgrade() else { return };
        let mut standby = lock(&standby);
        if standby.is_some() {
            return;
        }
        let (sender, next) = mpsc::channel();
        *standby = Some(sender);
        jobs = next;
    }
}

impl Job {
    fn run(self, realm: &mut Result<Box<dyn Realm>, Thrown>) {
        let ending = match realm {
            Err(error) => {
                ProgramOutcome::failed(format!("The engine did not start: {}", error.message))
            }
            Ok(realm) => {
                self.run.attach(realm.interrupter());
                self.run.request_check();
                driver::drive(realm.as_mut(), &self.run, &self.program, &self.inputs)
            }
        };
        self.run.end(ending);
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.run.release();
    }
}

struct ThreadIsolate {
    sender: mpsc::Sender<Option<Input>>,
    run: Arc<RunControl>,
}

impl Isolate for ThreadIsolate {
    fn send(&self, input: Input) {
        let _ = self.sender.send(Some(input));
    }

    fn halt(&self) {
        self.run.abort(AbortReason::Halted);
        if self.sender.send(None).is_ok() {
            self.run.request_check();
        }
    }
}

impl Drop for ThreadIsolate {
    fn drop(&mut self) {
        self.halt();
    }
}
