//! Assigns programs to workers, and moves them when a worker fails.
//!
//! Programs share a few workers. Each program has its own thread, so none waits for another to end.
//! When a worker dies, its idle programs cannot be the cause, and are replayed at once. Each busy
//! program is replayed alone in a quarantine worker, and fails only if that worker dies too.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::hosted_program::HostedProgram;
use super::input_log::InputLog;
use super::validation::ProtocolViolation;
use super::worker::{Worker, WorkerFailure, WorkerRole};
use crate::workers::frame::{self, FrameError, MAX_FRAME_BYTES};
use crate::workers::launch::Launcher;
use crate::workers::message::{HostToWorker, ProgramId, WorkerConfig, WorkerToHost};
use crate::{EngineKind, Event, EventSink, Input, Program, ProgramOutcome, WorkerConfinement};

/// How long a halted program may take to end before its worker is killed.
const HALT_TIMEOUT: Duration = Duration::from_millis(1500);
/// How long a program that got no thread waits before it is tried again.
const SHORTAGE_RETRY_DELAY: Duration = Duration::from_millis(200);

pub(super) type WorkerId = u64;

pub(crate) struct PoolSettings {
    pub(crate) launcher: Launcher,
    pub(crate) worker_config: WorkerConfig,
    /// The most shared workers. There may be as many quarantine workers in addition.
    pub(crate) workers: usize,
    /// The most bytes of input that are kept to replay one program.
    pub(crate) max_log_bytes: usize,
    /// A busy worker that is silent this long is pinged, and is killed after as long again.
    pub(crate) response_timeout: Duration,
}

impl PoolSettings {
    pub(crate) fn new(kind: EngineKind, memory: usize, workers: usize) -> Self {
        let variable = |name: &str| Some((name.into(), std::env::var(name).ok()?));
        let time_zone = ["TZ", "TZDIR"].into_iter().filter_map(variable).collect();
        Self {
            launcher: Launcher::new(),
            worker_config: WorkerConfig { kind, memory, time_zone },
            workers: workers.max(1),
            max_log_bytes: 1 << 30,
            response_timeout: Duration::from_secs(15),
        }
    }
}

/// A socket for the pool's thread to poll.
pub(super) struct WorkerSocket {
    pub(super) id: WorkerId,
    pub(super) socket: Arc<UnixStream>,
    pub(super) has_unsent: bool,
}

pub(super) struct Pool {
    pub(super) settings: PoolSettings,
    workers: BTreeMap<WorkerId, Worker>,
    programs: HashMap<ProgramId, HostedProgram>,
    /// The programs that wait for a quarantine worker.
    suspects: VecDeque<ProgramId>,
    /// When each halted program must have ended, in order.
    halt_deadlines: VecDeque<(Instant, ProgramId)>,
    /// When each program that got no thread is to be tried again, in order.
    postponed: VecDeque<(Instant, ProgramId)>,
    last_id: u64,
    /// The confinement that the most recently started worker reported.
    pub(super) confinement: Option<WorkerConfinement>,
    /// Whether the pool's thread has something new to do or to wait for.
    pub(super) has_pending_work: bool,
}

impl Pool {
    pub(super) fn new(settings: PoolSettings) -> Self {
        Self {
            settings,
            workers: BTreeMap::new(),
            programs: HashMap::new(),
            suspects: VecDeque::new(),
            halt_deadlines: VecDeque::new(),
            postponed: VecDeque::new(),
            last_id: 0,
            confinement: None,
            has_pending_work: false,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.workers.is_empty()
    }

    pub(super) fn prepare(&mut self) {
        if self.count(WorkerRole::SharedPool) == 0 {
            self.add_worker(WorkerRole::SharedPool);
        }
    }

    pub(super) fn start(
        &mut self,
        program: Program,
        sink: EventSink,
    ) -> Result<ProgramId, FrameError> {
        let id = self.new_id();
        let input_log = InputLog::new(self.settings.max_log_bytes);
        self.programs.insert(id, HostedProgram::new(id, program, sink, input_log)?);
        self.assign_to_worker(id);
        Ok(id)
    }

    pub(super) fn send(&mut self, id: ProgramId, input: Input) {
        self.programs.entry(id).and_modify(|hosted| hosted.queue(input));
        self.send_next_input(id);
    }

    pub(super) fn halt(&mut self, id: ProgramId) {
        let Some(hosted) = self.programs.get_mut(&id) else { return };
        if hosted.is_halted {
            return;
        }
        hosted.is_halted = true;

        let Some(worker) = find_worker_running(&mut self.workers, id) else {
            return self.remove_program(id, ProgramOutcome::stopped());
        };
        worker.send_control(&HostToWorker::Halt(id));
        self.halt_deadlines.push_back((Instant::now() + HALT_TIMEOUT, id));
        self.has_pending_work = true;
    }

    /// Kills every worker. Running programs send no further events.
    pub(super) fn close(&mut self) {
        self.workers.clear();
        self.programs.clear();
    }

    pub(super) fn sockets(&self) -> Vec<WorkerSocket> {
        let mut sockets = Vec::new();
        for (&id, worker) in &self.workers {
            if let Some(socket) = worker.socket() {
                sockets.push(WorkerSocket {
                    id,
                    socket: socket.clone(),
                    has_unsent: worker.has_unsent(),
                });
            }
        }
        sockets
    }

    /// Restarts every timeout, after this process has been suspended.
    pub(super) fn restart_deadlines(&mut self, now: Instant) {
        for (due, _) in &mut self.halt_deadlines {
            *due = now + HALT_TIMEOUT;
        }
        for since in self.workers.values_mut().filter_map(|worker| worker.silent_since.as_mut()) {
            *since = now;
        }
    }

    /// Does the work that is due, and returns when more will be.
    pub(super) fn run_due_work(&mut self, now: Instant) -> Option<Instant> {
        self.has_pending_work = false;
        self.enforce_halts(now);
        self.retry_postponed(now);
        self.quarantine_suspects();

        let mut deadlines = Vec::from_iter(self.halt_deadlines.front().map(|(due, _)| *due));
        for id in Vec::from_iter(self.workers.keys().copied()) {
            match self.check_health(id, now) {
                Ok(next_check) => deadlines.extend(next_check),
                Err(failure) => self.remove_worker(id, Some(failure)),
            }
        }
        deadlines.extend(self.postponed.front().map(|(due, _)| *due));
        if self.has_pending_work { Some(now) } else { deadlines.into_iter().min() }
    }

    /// Kills the workers whose halted programs have not ended in time.
    fn enforce_halts(&mut self, now: Instant) {
        while let Some((_, id)) = self
            .halt_deadlines
            .pop_front_if(|(due, id)| *due <= now || !self.programs.contains_key(id))
        {
            let found = self.workers.iter().find(|(_, worker)| worker.programs.contains(&id));
            if let Some((&worker_id, _)) = found {
                self.remove_worker(worker_id, None);
            }
        }
    }

    fn retry_postponed(&mut self, now: Instant) {
        while let Some((_, id)) = self.postponed.pop_front_if(|(due, _)| *due <= now) {
            if self.programs.contains_key(&id) {
                self.assign_to_worker(id);
            }
        }
    }

    fn quarantine_suspects(&mut self) {
        while self.count(WorkerRole::Quarantine) < self.settings.workers
            && let Some(id) = self.suspects.pop_front()
        {
            if self.programs.contains_key(&id) {
                let worker_id = self.add_worker(WorkerRole::Quarantine);
                self.start_in_worker(id, worker_id);
            }
        }
    }

    /// Writes to a worker and reads from it without blocking. Removes the worker if it has failed.
    pub(super) fn exchange(&mut self, id: WorkerId, buffer: &mut [u8]) {
        if let Err(failure) = self.try_exchange(id, buffer) {
            self.remove_worker(id, Some(failure));
        }
    }

    fn try_exchange(&mut self, id: WorkerId, buffer: &mut [u8]) -> Result<(), WorkerFailure> {
        let Some(worker) = self.workers.get_mut(&id) else { return Ok(()) };
        worker.flush();
        worker.read(buffer)?;

        // Handling a message may remove the worker.
        while let Some(worker) = self.workers.get_mut(&id)
            && let Some(message) = worker.next_message()?
        {
            self.handle_message(id, message)?;
        }
        Ok(())
    }

    /// Launches a worker if needed, and checks that a busy worker still responds. Returns when to
    /// check again.
    fn check_health(
        &mut self,
        id: WorkerId,
        now: Instant,
    ) -> Result<Option<Instant>, WorkerFailure> {
        let Some(worker) = self.workers.get_mut(&id) else { return Ok(None) };
        worker.launch(&self.settings.launcher)?;
        let Some(since) = worker.silent_since else { return Ok(None) };
        if now < since + self.settings.response_timeout {
            return Ok(Some(since + self.settings.response_timeout));
        }
        if worker.was_pinged {
            return Err(WorkerFailure::Unresponsive);
        }
        let is_busy = |id| self.programs.get(id).is_some_and(|hosted| hosted.is_busy);
        if worker.is_ready && !worker.programs.iter().any(is_busy) {
            worker.silent_since = None;
            return Ok(None);
        }

        worker.send_control(&HostToWorker::Ping);
        worker.silent_since = Some(now);
        worker.was_pinged = true;
        Ok(Some(now + self.settings.response_timeout))
    }

    fn handle_message(
        &mut self,
        worker_id: WorkerId,
        message: WorkerToHost,
    ) -> Result<(), ProtocolViolation> {
        let Some(worker) = self.workers.get_mut(&worker_id) else { return Ok(()) };
        let id = match message {
            WorkerToHost::Pong => return Ok(()),
            WorkerToHost::Ready(confinement) if !worker.is_ready => {
                tracing::debug!(?confinement, "a Script worker is ready");
                worker.is_ready = true;
                self.confinement = Some(confinement);
                return Ok(());
            }
            WorkerToHost::Ready(_) => return Err(ProtocolViolation::UnexpectedMessage),
            WorkerToHost::Event(id, _)
            | WorkerToHost::TooLarge(id)
            | WorkerToHost::Stuck(id)
            | WorkerToHost::NoThread(id) => id,
        };
        if !worker.programs.contains(&id) {
            return Err(ProtocolViolation::UnexpectedMessage);
        }
        let hosted = self.programs.get_mut(&id).ok_or(ProtocolViolation::UnexpectedMessage)?;

        match message {
            WorkerToHost::Event(_, Event::Ended(ending)) => {
                let is_stuck = hosted.is_stuck;
                worker.programs.remove(&id);
                self.remove_program(id, ending);
                if is_stuck {
                    self.remove_worker(worker_id, None)
                } else {
                    self.end_quarantine(worker_id)
                }
            }
            WorkerToHost::Event(_, event) => match hosted.handle_event(event)? {
                Err(error) => self.fail(id, error.into()),
                Ok(()) => {
                    if hosted.has_caught_up() {
                        self.end_quarantine(worker_id);
                    }
                    self.send_next_input(id);
                }
            },
            WorkerToHost::TooLarge(_) => {
                let limit = MAX_FRAME_BYTES >> 20;
                self.fail(
                    id,
                    ProgramOutcome::failed(format!("The Script sent over {limit} MiB at once.")),
                );
            }
            WorkerToHost::NoThread(_) => {
                worker.programs.remove(&id);
                self.postpone(id);
                self.end_quarantine(worker_id);
            }
            WorkerToHost::Stuck(_) => hosted.is_stuck = true,
            WorkerToHost::Ready(_) | WorkerToHost::Pong => {}
        }
        Ok(())
    }

    /// Starts a program in the least loaded shared worker. If that worker already has programs,
    /// adds another worker for the next program.
    fn assign_to_worker(&mut self, id: ProgramId) {
        let least_loaded = self
            .workers
            .iter()
            .filter(|(_, worker)| worker.role == WorkerRole::SharedPool)
            .map(|(&worker_id, worker)| (worker.programs.len(), !worker.is_ready, worker_id))
            .min();
        let (load, worker_id) = match least_loaded {
            Some((load, _, worker_id)) => (load, worker_id),
            None => (0, self.add_worker(WorkerRole::SharedPool)),
        };

        if load > 0 && self.count(WorkerRole::SharedPool) < self.settings.workers {
            self.add_worker(WorkerRole::SharedPool);
        }
        self.start_in_worker(id, worker_id);
    }

    /// Schedules a retry for a program that could not start for lack of system resources.
    fn postpone(&mut self, id: ProgramId) {
        let Some(hosted) = self.programs.get_mut(&id) else { return };
        if hosted.is_halted {
            return self.remove_program(id, ProgramOutcome::stopped());
        }
        hosted.postpone();
        self.postponed.push_back((Instant::now() + SHORTAGE_RETRY_DELAY, id));
        self.has_pending_work = true;
    }

    fn start_in_worker(&mut self, id: ProgramId, worker_id: WorkerId) {
        let Some(hosted) = self.programs.get_mut(&id) else { return };
        let Some(worker) = self.workers.get_mut(&worker_id) else { return };
        match hosted.begin() {
            Ok(frame) => {
                worker.programs.insert(id);
                worker.was_used = true;
                self.has_pending_work |= worker.send_frame(frame);
            }
            Err(error) => {
                self.remove_program(id, error.into());
                self.end_quarantine(worker_id);
            }
        }
    }

    fn send_next_input(&mut self, id: ProgramId) {
        let Some(hosted) = self.programs.get_mut(&id) else { return };
        let Some(worker) = find_worker_running(&mut self.workers, id) else { return };
        match hosted.next_input() {
            Ok(Some(frame)) => self.has_pending_work |= worker.send_frame(&frame),
            Ok(None) => {}
            Err(error) => self.fail(id, error.into()),
        }
    }

    /// Reports a program as ended, and halts it in its worker.
    fn fail(&mut self, id: ProgramId, ending: ProgramOutcome) {
        self.programs.entry(id).and_modify(|hosted| hosted.end(ending));
        self.halt(id);
    }

    /// Reports a program that is in no worker as ended, and forgets it.
    fn remove_program(&mut self, id: ProgramId, ending: ProgramOutcome) {
        if let Some(mut hosted) = self.programs.remove(&id) {
            hosted.end(ending);
        }
    }

    /// Ends a worker's quarantine, if it is in one. The worker becomes a shared worker if there is
    /// room for another, and is killed otherwise.
    fn end_quarantine(&mut self, id: WorkerId) {
        let has_room = self.count(WorkerRole::SharedPool) < self.settings.workers;
        let Some(worker) = self.workers.get_mut(&id) else { return };
        if worker.role != WorkerRole::Quarantine {
            return;
        }

        if has_room {
            worker.role = WorkerRole::SharedPool;
            self.has_pending_work = true;
        } else {
            self.remove_worker(id, None);
        }
    }

    /// Kills a worker and moves its programs. Without a `failure`, no program is suspected.
    fn remove_worker(&mut self, id: WorkerId, failure: Option<WorkerFailure>) {
        let Some(mut worker) = self.workers.remove(&id) else { return };
        let programs = std::mem::take(&mut worker.programs);
        let was_quarantine = worker.role == WorkerRole::Quarantine;
        let needs_replacement = worker.is_ready && worker.was_used;
        let lacked_resources =
            !worker.is_ready && failure.as_ref().is_some_and(WorkerFailure::is_shortage);
        drop(worker);

        self.has_pending_work = true;
        if let Some(failure) = &failure {
            tracing::warn!(%failure, scripts = programs.len(), "lost a Script worker");
        }

        for id in programs {
            let Some(hosted) = self.programs.get(&id) else { continue };
            match failure.as_ref().filter(|_| hosted.is_busy) {
                _ if hosted.is_halted => self.remove_program(id, ProgramOutcome::stopped()),
                _ if lacked_resources => self.postpone(id),
                Some(failure) if was_quarantine => self.remove_program(id, crash_ending(failure)),
                Some(_) => self.suspects.push_back(id),
                None => self.assign_to_worker(id),
            }
        }

        if needs_replacement {
            self.prepare();
        }
    }

    /// Adds a worker, which the pool's thread will launch.
    fn add_worker(&mut self, role: WorkerRole) -> WorkerId {
        let id = self.new_id();
        let mut worker = Worker::default();
        worker.role = role;
        worker.send_frame(&frame::encode(&self.settings.worker_config).unwrap_or_default());
        self.workers.insert(id, worker);
        self.has_pending_work = true;
        id
    }

    fn count(&self, role: WorkerRole) -> usize {
        self.workers.values().filter(|worker| worker.role == role).count()
    }

    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

fn find_worker_running(
    workers: &mut BTreeMap<WorkerId, Worker>,
    id: ProgramId,
) -> Option<&mut Worker> {
    workers.values_mut().find(|worker| worker.programs.contains(&id))
}

fn crash_ending(failure: &WorkerFailure) -> ProgramOutcome {
    ProgramOutcome::failed(match failure {
        WorkerFailure::LaunchFailed(error) => {
            format!("No worker process could be started: {error}.")
        }
        failure => format!("The JavaScript engine crashed, in two workers in turn ({failure})."),
    })
}
