//! One program's life, as its thread, its host and the watch all see it.

use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use super::clock::ThreadClock;
use super::outbox::Outbox;
use super::watch::Watch;
use crate::realm::Interrupter;
use crate::{Ending, Event, EventSink, Limits, lock};

/// The processor time that a program may take to end. Then it is given up for lost.
const GRACE: Duration = Duration::from_millis(300);
const SOONEST_LOOK: Duration = Duration::from_millis(20);
const LATEST_LOOK: Duration = Duration::from_secs(60);

/// Why a program must end.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "v8"), allow(dead_code, reason = "QuickJS throws when out of memory"))]
pub(crate) enum Objection {
    Halted,
    Time,
    Memory,
    Crash(String),
}

/// Hears, before the program's last event, that its thread may never be free again.
pub(crate) type OnAbandon = Box<dyn Fn() + Send + Sync>;

pub(crate) struct Run {
    pub(super) limits: Limits,
    pub(super) watch: Watch,
    outbox: Mutex<Outbox>,
    objection: OnceLock<Objection>,
    thread: Mutex<Option<Thread>>,
    on_abandon: OnAbandon,
}

struct Thread {
    clock: ThreadClock,
    interrupt: Interrupter,
    /// The reading at which the program's time, or else its grace, is up.
    deadline: Duration,
    is_in_grace: bool,
    #[cfg(target_os = "linux")]
    id: rustix::thread::Pid,
}

impl Run {
    pub(super) fn new(
        limits: Limits,
        sink: EventSink,
        watch: Watch,
        on_abandon: OnAbandon,
    ) -> Self {
        let (outbox, (objection, thread)) = (Mutex::new(Outbox::new(sink)), Default::default());
        Self { limits, watch, outbox, objection, thread, on_abandon }
    }

    pub(crate) fn outbox(&self) -> MutexGuard<'_, Outbox> {
        lock(&self.outbox)
    }

    pub(crate) fn must_end(&self) -> bool {
        self.objection.get().is_some()
    }

    /// Interrupts the program. The first objection is the one that is reported.
    pub(crate) fn object(&self, objection: Objection) {
        let _ = self.objection.set(objection);
        lock(&self.thread).iter().for_each(|thread| (thread.interrupt)());
    }

    /// Ends the program as far as the host can tell, whatever its thread goes on to do.
    pub(crate) fn abandon(&self, objection: Objection) {
        let _ = self.objection.set(objection);
        let mut outbox = self.outbox();
        if outbox.is_open() {
            (self.on_abandon)();
        }
        self.close(&mut outbox, Ending::default());
    }

    /// Starts to count the calling thread's time.
    pub(super) fn attach(&self, interrupt: Interrupter) {
        let clock = ThreadClock::of_this_thread();
        let deadline = clock.read().saturating_add(self.limits.cpu);
        *lock(&self.thread) = Some(Thread {
            clock,
            interrupt,
            deadline,
            is_in_grace: false,
            #[cfg(target_os = "linux")]
            id: rustix::thread::gettid(),
        });
    }

    /// An objection takes the place of `ending`, since a program can catch its interruption.
    pub(super) fn end(&self, ending: Ending) {
        self.close(&mut self.outbox(), ending);
    }

    /// Holds the program to its time, and says how soon to look again.
    pub(super) fn inspect(&self) -> Option<Duration> {
        let mut attached = lock(&self.thread);
        let thread = attached.as_mut()?;
        let now = thread.clock.read();
        let left = thread.deadline.saturating_sub(now);
        if thread.is_in_grace && left.is_zero() {
            // It may spin for ever, so it is left only the time that nothing else wants.
            #[cfg(target_os = "linux")]
            let _ = rustix::process::setpriority_process(Some(thread.id), 19);
            drop(attached);
            self.abandon(Objection::Time);
            return None;
        } else if !left.is_zero() && !self.must_end() {
            return Some(left.clamp(SOONEST_LOOK, LATEST_LOOK));
        } else if !thread.is_in_grace {
            (thread.is_in_grace, thread.deadline) = (true, now + GRACE);
        }
        drop(attached);
        self.object(Objection::Time);
        Some(SOONEST_LOOK)
    }

    pub(super) fn memory_advice(&self) -> String {
        format!("\n  A Script has {} MiB of memory; keep less at once.", self.limits.memory >> 20)
    }

    fn close(&self, outbox: &mut Outbox, ending: Ending) {
        *lock(&self.thread) = None;
        outbox.send(Event::Ended(match self.objection.get() {
            None => ending,
            Some(Objection::Halted) => Ending::stopped(),
            Some(Objection::Time) => Ending::failed(format!(
                "The Script used up its {:?} of processor time.",
                self.limits.cpu
            )),
            Some(Objection::Memory) => {
                Ending::failed(format!("The Script ran out of memory.{}", self.memory_advice()))
            }
            Some(Objection::Crash(why)) => {
                Ending::failed(format!("The JavaScript engine crashed ({why})."))
            }
        }));
        outbox.close();
    }

    /// Lets go of the thread and the host with no ending, which is how the host learns of a panic.
    pub(super) fn release(&self) {
        *lock(&self.thread) = None;
        self.outbox().close();
    }
}
