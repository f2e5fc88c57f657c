//! Engines to test, and a host for them.

use std::sync::mpsc;
use std::time::Duration;

use crate::workers::host::PoolSettings;
use crate::{
    Engine, EngineKind, Event, Input, Isolate, Limits, Program, ProgramOutcome, ThreadEngine,
    WorkerEngine,
};

pub(super) const START: u64 = 1_800_000_000_000;
const MEMORY: usize = 32 << 20;
/// Far longer than any program here should take.
const TIMEOUT: Duration = Duration::from_secs(120);

pub(super) const KINDS: &[EngineKind] = &[
    EngineKind::QuickJs,
    #[cfg(feature = "v8")]
    EngineKind::V8,
];

/// Settings for a pool with a single shared worker, so that all programs run in the same process.
pub(super) fn settings(kind: EngineKind) -> PoolSettings {
    let mut settings = PoolSettings::new(kind, MEMORY, 1);
    settings.launcher.arguments = super::faulty_worker::ARGUMENTS.into();
    settings
}

/// Runs `test` on every engine, in threads and in workers.
pub(super) fn on_every_engine(mut test: impl FnMut(&dyn Engine)) {
    for &kind in KINDS {
        println!("on {kind:?}, in threads");
        test(&ThreadEngine::new(kind, MEMORY));
    }
    in_workers(test);
}

pub(super) fn in_workers(mut test: impl FnMut(&dyn Engine)) {
    for &kind in KINDS {
        println!("on {kind:?}, in workers");
        test(&WorkerEngine::with(settings(kind)));
    }
}

pub(super) fn program(source: &str) -> Program {
    Program {
        source: source.into(),
        tools: vec!["Echo".into(), "Fail".into()],
        store: vec![("kept".into(), "[1]".into())],
        seed: 7,
        now: START,
        limits: Limits { cpu: Duration::from_secs(60), memory: MEMORY, concurrency: 4 },
    }
}

/// A program with little processor time, and so much memory that only the time limit can end it.
pub(super) fn program_with_short_time_limit(source: &str) -> Program {
    let mut program = program(source);
    program.limits.cpu = Duration::from_millis(150);
    program.limits.memory = 4 << 30;
    program
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct RunRecord {
    pub(super) printed: String,
    pub(super) calls: Vec<String>,
    pub(super) stored: Vec<(String, String)>,
    pub(super) ending: ProgramOutcome,
}

impl RunRecord {
    #[track_caller]
    pub(super) fn assert_printed(&self, expected: &str) {
        assert_eq!((self.printed.trim_end(), &self.ending), (expected, &ProgramOutcome::default()));
    }

    #[track_caller]
    pub(super) fn assert_failed(&self, parts: &[&str]) {
        let error = self.ending.error.as_deref().unwrap_or("no error");
        assert!(parts.iter().all(|part| error.contains(part)), "{parts:?} are not in {error:?}");
    }
}

/// A program under a host whose tools return their input, except `Fail`, and whose time
/// jumps to each timer.
pub(super) struct RunningProgram {
    pub(super) isolate: Box<dyn Isolate>,
    events: mpsc::Receiver<Event>,
    pub(super) record: RunRecord,
    /// The inputs that the host will send next.
    replies: Vec<Input>,
}

impl RunningProgram {
    pub(super) fn start(engine: &dyn Engine, program: Program) -> Self {
        let (sender, events) = mpsc::channel();
        let isolate = engine.start(program, Box::new(move |event| drop(sender.send(event))));
        Self {
            isolate: isolate.unwrap(),
            events,
            record: RunRecord::default(),
            replies: Vec::new(),
        }
    }

    /// Receives and records the next event, and queues the reply without sending it.
    pub(super) fn next(&mut self) -> Event {
        let event = self.events.recv_timeout(TIMEOUT).expect("the engine crashed or hung");
        match event.clone() {
            Event::Call { call, tool, input } => {
                self.record.calls.push(input.clone());
                let result = if tool == "Fail" { Err("no luck".into()) } else { Ok(input) };
                self.replies.push(Input::Settled { call, result, now: START });
            }
            Event::WakeAt(now) => self.replies.push(Input::Tick { now }),
            Event::Print(text) => self.record.printed += &text,
            Event::Store { key, json } => self.record.stored.push((key, json)),
            Event::Image(_) | Event::Returned | Event::Idle => {}
            Event::Ended(ending) => self.record.ending = ending,
        }
        event
    }

    /// Receives events until the program is idle or has ended.
    pub(super) fn run_until_idle(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        while !matches!(events.last(), Some(Event::Idle | Event::Ended(_))) {
            events.push(self.next());
        }
        events
    }

    pub(super) fn send_replies(&mut self) {
        self.replies.drain(..).for_each(|input| self.isolate.send(input));
    }

    /// Waits for the program to end, without sending any more inputs.
    pub(super) fn await_end(mut self) -> RunRecord {
        while !matches!(self.next(), Event::Ended(_)) {}
        self.record
    }

    pub(super) fn finish(mut self) -> RunRecord {
        loop {
            self.send_replies();
            if let Event::Ended(_) = self.next() {
                let after = self.events.recv_timeout(TIMEOUT);
                assert_eq!(after, Err(mpsc::RecvTimeoutError::Disconnected));
                return self.record;
            }
        }
    }
}

pub(super) fn run(engine: &dyn Engine, source: &str) -> RunRecord {
    println!("  {source:.200}");
    RunningProgram::start(engine, program(source)).finish()
}
