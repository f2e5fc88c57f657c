//! The state of one running program that its thread, its host and the watchdog share.

mod clock;
mod outbox;
mod watchdog;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use self::clock::ThreadClock;
use self::outbox::Outbox;
pub(crate) use self::watchdog::CpuWatchdog;
use crate::{Event, EventSink, Limits, ProgramOutcome, lock};

/// The processor time that an aborted program may use to unwind before its thread is abandoned.
const GRACE_PERIOD: Duration = Duration::from_millis(300);
const MIN_CHECK_INTERVAL: Duration = Duration::from_millis(20);
const MAX_CHECK_INTERVAL: Duration = Duration::from_secs(60);

/// Why a program was aborted.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "v8"), allow(dead_code, reason = "QuickJS throws when out of memory"))]
pub(crate) enum AbortReason {
    Halted,
    Time,
    Memory,
    Crash(String),
}

/// Interrupts a program's JavaScript, from any thread.
pub(crate) type Interrupter = Box<dyn Fn() + Send>;

/// Called before a program's last event if its thread may never finish.
pub(crate) type OnAbandon = Box<dyn Fn() + Send + Sync>;

/// Delivers one program's events, enforces its time limit, and aborts it.
pub(crate) struct RunControl {
    limits: Limits,
    watchdog: CpuWatchdog,
    outbox: Mutex<Outbox>,
    abort_reason: OnceLock<AbortReason>,
    /// The program's thread, while the program runs.
    thread: Mutex<Option<AttachedThread>>,
    on_abandon: OnAbandon,
}

struct AttachedThread {
    clock: ThreadClock,
    interrupt: Interrupter,
    /// The clock reading at which the time limit, or else the grace period, ends.
    deadline: Duration,
    is_in_grace: bool,
    #[cfg(target_os = "linux")]
    id: rustix::thread::Pid,
}

impl RunControl {
    pub(crate) fn new(
        limits: Limits,
        sink: EventSink,
        watchdog: CpuWatchdog,
        on_abandon: OnAbandon,
    ) -> Self {
        Self {
            limits,
            watchdog,
            outbox: Mutex::new(Outbox::new(sink)),
            abort_reason: OnceLock::new(),
            thread: Mutex::new(None),
            on_abandon,
        }
    }

    pub(crate) fn outbox(&self) -> MutexGuard<'_, Outbox> {
        lock(&self.outbox)
    }

    pub(crate) fn is_aborted(&self) -> bool {
        self.abort_reason.get().is_some()
    }

    /// Interrupts the program. If it is aborted more than once, the first reason is reported.
    pub(crate) fn abort(&self, abort_reason: AbortReason) {
        let _ = self.abort_reason.set(abort_reason);
        if let Some(thread) = &*lock(&self.thread) {
            (thread.interrupt)();
        }
    }

    /// Reports the program as ended, even though its thread may keep running.
    pub(crate) fn abandon(&self, abort_reason: AbortReason) {
        let _ = self.abort_reason.set(abort_reason);
        let mut outbox = self.outbox();
        if outbox.is_open() {
            (self.on_abandon)();
        }
        self.close(&mut outbox, ProgramOutcome::default());
    }

    /// Starts counting the calling thread's processor time against the limit.
    pub(crate) fn attach(&self, interrupt: Interrupter) {
        let clock = ThreadClock::for_current_thread();
        let deadline = clock.read().saturating_add(self.limits.cpu);
        *lock(&self.thread) = Some(AttachedThread {
            clock,
            interrupt,
            deadline,
            is_in_grace: false,
            #[cfg(target_os = "linux")]
            id: rustix::thread::gettid(),
        });
    }

    /// Sends the last event. An abort reason overrides `ending`, because a program can catch its
    /// interruption.
    pub(crate) fn end(&self, ending: ProgramOutcome) {
        self.close(&mut self.outbox(), ending);
    }

    /// Asks the watchdog to check this program now, and to keep checking it.
    pub(crate) fn request_check(self: &Arc<Self>) {
        self.watchdog.schedule_check(self);
    }

    /// Enforces the time limit. Returns the delay until the next check, or `None` if the program
    /// has ended.
    pub(super) fn check_cpu_time(&self) -> Option<Duration> {
        let mut attached = lock(&self.thread);
        let thread = attached.as_mut()?;
        let now = thread.clock.read();
        let remaining = thread.deadline.saturating_sub(now);

        if thread.is_in_grace && remaining.is_zero() {
            // The thread may spin for ever, so it gets the lowest priority.
            #[cfg(target_os = "linux")]
            let _ = rustix::process::setpriority_process(Some(thread.id), 19);
            drop(attached);
            self.abandon(AbortReason::Time);
            return None;
        }
        if !remaining.is_zero() && !self.is_aborted() {
            return Some(remaining.clamp(MIN_CHECK_INTERVAL, MAX_CHECK_INTERVAL));
        }

        if !thread.is_in_grace {
            thread.is_in_grace = true;
            thread.deadline = now + GRACE_PERIOD;
        }
        drop(attached);
        self.abort(AbortReason::Time);
        Some(MIN_CHECK_INTERVAL)
    }

    pub(crate) fn memory_advice(&self) -> String {
        format!("\n  A Script has {} MiB of memory; keep less at once.", self.limits.memory >> 20)
    }

    fn close(&self, outbox: &mut Outbox, ending: ProgramOutcome) {
        *lock(&self.thread) = None;
        let ending = match self.abort_reason.get() {
            None => ending,
            Some(AbortReason::Halted) => ProgramOutcome::stopped(),
            Some(AbortReason::Time) => ProgramOutcome::failed(format!(
                "The Script used up its {:?} of processor time.",
                self.limits.cpu
            )),
            Some(AbortReason::Memory) => ProgramOutcome::failed(format!(
                "The Script ran out of memory.{}",
                self.memory_advice()
            )),
            Some(AbortReason::Crash(why)) => {
                ProgramOutcome::failed(format!("The JavaScript engine crashed ({why})."))
            }
        };
        outbox.send(Event::Ended(ending));
        outbox.close();
    }

    /// Detaches the thread and drops the event sink without an ending, which tells the host of a
    /// panic.
    pub(crate) fn release(&self) {
        *lock(&self.thread) = None;
        self.outbox().close();
    }
}
