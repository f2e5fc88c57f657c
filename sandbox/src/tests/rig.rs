//! Engines to test, and a host for them.

use std::sync::mpsc;
use std::time::Duration;

use crate::workers::Settings;
use crate::{Ending, Engine, Event, Input, Isolate, Kind, Limits, Program, Threads, Workers};

pub(super) const START: u64 = 1_800_000_000_000;
const MEMORY: usize = 32 << 20;
/// Far longer than any program here should take.
const PATIENCE: Duration = Duration::from_secs(120);

pub(super) const KINDS: &[Kind] = &[
    Kind::QuickJs,
    #[cfg(feature = "v8")]
    Kind::V8,
];

/// For a pool that has one shared worker, so that programs are sure to meet.
pub(super) fn settings(kind: Kind) -> Settings {
    let mut settings = Settings::new(kind, MEMORY, 1);
    settings.launcher.arguments = super::saboteur::ARGUMENTS.into();
    settings
}

/// Runs `test` on every engine, in threads and in workers.
pub(super) fn everywhere(mut test: impl FnMut(&dyn Engine)) {
    for &kind in KINDS {
        println!("on {kind:?}, in threads");
        test(&Threads::new(kind, MEMORY));
    }
    in_workers(test);
}

pub(super) fn in_workers(mut test: impl FnMut(&dyn Engine)) {
    for &kind in KINDS {
        println!("on {kind:?}, in workers");
        test(&Workers::with(settings(kind)));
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

/// A program with little time, and so much memory that no lack of it can end the program.
pub(super) fn hurried(source: &str) -> Program {
    let mut program = program(source);
    (program.limits.cpu, program.limits.memory) = (Duration::from_millis(150), 4 << 30);
    program
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Ran {
    pub(super) printed: String,
    pub(super) calls: Vec<String>,
    pub(super) stored: Vec<(String, String)>,
    pub(super) ending: Ending,
}

impl Ran {
    #[track_caller]
    pub(super) fn assert_printed(&self, expected: &str) {
        assert_eq!((self.printed.trim_end(), &self.ending), (expected, &Ending::default()));
    }

    #[track_caller]
    pub(super) fn assert_failed(&self, parts: &[&str]) {
        let error = self.ending.error.as_deref().unwrap_or("no error");
        assert!(parts.iter().all(|part| error.contains(part)), "{parts:?} are not in {error:?}");
    }
}

/// A program under a host whose `Echo` returns its input and whose time jumps to each timer.
pub(super) struct Running {
    pub(super) isolate: Box<dyn Isolate>,
    events: mpsc::Receiver<Event>,
    pub(super) ran: Ran,
    /// What the host is to send next.
    answers: Vec<Input>,
}

impl Running {
    pub(super) fn start(engine: &dyn Engine, program: Program) -> Self {
        let (sender, events) = mpsc::channel();
        let isolate = engine.start(program, Box::new(move |event| drop(sender.send(event))));
        Self { isolate: isolate.unwrap(), events, ran: Ran::default(), answers: Vec::new() }
    }

    /// The next event, which is noted but not yet answered.
    pub(super) fn next(&mut self) -> Event {
        let event = self.events.recv_timeout(PATIENCE).expect("the engine crashed or hung");
        match event.clone() {
            Event::Call { call, tool, input } => {
                self.ran.calls.push(input.clone());
                let result = if tool == "Echo" { Ok(input) } else { Err("no luck".into()) };
                self.answers.push(Input::Settled { call, result, now: START });
            }
            Event::WakeAt(now) => self.answers.push(Input::Tick { now }),
            Event::Print(text) => self.ran.printed += &text,
            Event::Store { key, json } => self.ran.stored.push((key, json)),
            Event::Image(_) | Event::Returned | Event::Idle => {}
            Event::Ended(ending) => self.ran.ending = ending,
        }
        event
    }

    /// The events up to its next wait or its end.
    pub(super) fn turn(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        while !matches!(events.last(), Some(Event::Idle | Event::Ended(_))) {
            events.push(self.next());
        }
        events
    }

    pub(super) fn answer(&mut self) {
        self.answers.drain(..).for_each(|input| self.isolate.send(input));
    }

    /// Answers nothing more.
    pub(super) fn await_end(mut self) -> Ran {
        while !matches!(self.next(), Event::Ended(_)) {}
        self.ran
    }

    pub(super) fn finish(mut self) -> Ran {
        loop {
            self.answer();
            if let Event::Ended(_) = self.next() {
                let after = self.events.recv_timeout(PATIENCE);
                assert_eq!(after, Err(mpsc::RecvTimeoutError::Disconnected));
                return self.ran;
            }
        }
    }
}

pub(super) fn run(engine: &dyn Engine, source: &str) -> Ran {
    println!("  {source:.200}");
    Running::start(engine, program(source)).finish()
}
