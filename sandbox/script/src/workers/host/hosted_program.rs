//! The host's side of one program, which outlives any worker that runs it.
//!
//! A program receives one input at a time. A new worker replays all the inputs, and the events that
//! the host already has are compared and dropped.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::input_log::InputLog;
use super::validation::{self, EventValidator, ProtocolViolation};
use crate::workers::frame::{self, FrameError};
use crate::workers::message::{HostToWorker, ProgramId};
use crate::{Event, EventSink, Input, Program, ProgramOutcome};

/// How many times in a row a program may be busy in a worker that dies, without making progress.
const MAX_FAILED_ATTEMPTS: u32 = 20;

pub(super) struct HostedProgram {
    id: ProgramId,
    start_frame: Vec<u8>,
    /// `None` after the program's last event has been delivered.
    sink: Option<EventSink>,
    input_log: InputLog,
    unsent: VecDeque<Input>,
    validator: EventValidator,
    /// The events delivered to the host.
    delivered: EventDigest,
    /// During a replay, the events that have been repeated so far.
    replayed: Option<EventDigest>,
    failed_attempts: u32,
    pub(super) is_busy: bool,
    pub(super) is_halted: bool,
    /// The program's thread cannot be stopped, so its worker must be killed when it ends.
    pub(super) is_stuck: bool,
}

/// Why a program cannot be resumed in another worker.
#[derive(Debug, thiserror::Error)]
pub(super) enum ReplayError {
    #[error("it behaved differently the second time")]
    Diverged,
    #[error("its workers keep dying")]
    TooManyAttempts,
    #[error(transparent)]
    InputLog(#[from] std::io::Error),
}

/// The count and hash of a sequence of events.
#[derive(Default)]
struct EventDigest {
    count: u64,
    hasher: DefaultHasher,
}

impl EventDigest {
    fn add(&mut self, event: &Event) {
        self.count += 1;
        event.hash(&mut self.hasher);
    }
}

impl HostedProgram {
    pub(super) fn new(
        id: ProgramId,
        program: Program,
        sink: EventSink,
        input_log: InputLog,
    ) -> Result<Self, FrameError> {
        Ok(Self {
            id,
            validator: EventValidator::new(program.limits),
            start_frame: frame::encode(&HostToWorker::Start(id, program))?,
            sink: Some(sink),
            input_log,
            unsent: VecDeque::new(),
            delivered: EventDigest::default(),
            replayed: None,
            failed_attempts: 0,
            is_busy: false,
            is_halted: false,
            is_stuck: false,
        })
    }

    /// Prepares to run from the beginning, and returns the frame that starts the program.
    pub(super) fn begin(&mut self) -> Result<&[u8], ReplayError> {
        self.failed_attempts += u32::from(self.is_busy);
        if self.failed_attempts > MAX_FAILED_ATTEMPTS {
            return Err(ReplayError::TooManyAttempts);
        }

        self.input_log.rewind()?;
        self.replayed = (self.delivered.count > 0).then(EventDigest::default);
        self.is_busy = true;
        Ok(&self.start_frame)
    }

    /// Undoes [`begin`](Self::begin) for a program that never started.
    pub(super) fn postpone(&mut self) {
        self.is_busy = false;
    }

    pub(super) fn queue(&mut self, input: Input) {
        self.unsent.push_back(input);
    }

    /// Whether the program has handled every input that it was ever sent.
    pub(super) fn has_caught_up(&self) -> bool {
        !self.is_busy && self.replayed.is_none() && self.input_log.is_fully_replayed()
    }

    /// Returns the next input frame, if there is one and the program is ready for it.
    pub(super) fn next_input(&mut self) -> Result<Option<Vec<u8>>, ReplayError> {
        if self.is_busy || self.is_halted {
            return Ok(None);
        }
        let frame = match self.input_log.next()? {
            Some(frame) => Some(frame),
            None if self.replayed.is_some() => return Err(ReplayError::Diverged),
            None => self.take_unsent(),
        };
        self.is_busy = frame.is_some();
        Ok(frame)
    }

    fn take_unsent(&mut self) -> Option<Vec<u8>> {
        let encode = |input| frame::encode(&HostToWorker::Input(self.id, input));
        let frame = match self.unsent.pop_front()? {
            tick @ Input::Tick { .. } => encode(tick),
            settled @ Input::Settled { call, now, .. } => {
                self.validator.count_settled_call();
                encode(settled).or_else(|error| {
                    let result = Err(format!("Its result is too large: {error}."));
                    encode(Input::Settled { call, result, now })
                })
            }
        };
        frame.inspect(|frame| self.input_log.add(frame)).ok()
    }

    /// Handles any event except the last. The outer error is the worker's fault, and the inner
    /// error is the program's.
    pub(super) fn handle_event(
        &mut self,
        event: Event,
    ) -> Result<Result<(), ReplayError>, ProtocolViolation> {
        let Some(sink) = &mut self.sink else { return Ok(Ok(())) };
        let was_busy = std::mem::replace(&mut self.is_busy, event != Event::Idle);
        if !was_busy {
            return Err(ProtocolViolation::UnexpectedMessage);
        }

        let Some(replayed) = &mut self.replayed else {
            self.validator = self.validator.with_event(&event)?;
            self.delivered.add(&event);
            self.failed_attempts = 0;
            sink(event);
            return Ok(Ok(()));
        };

        replayed.add(&event);
        if replayed.count == self.delivered.count {
            if replayed.hasher.finish() != self.delivered.hasher.finish() {
                return Ok(Err(ReplayError::Diverged));
            }
            self.replayed = None;
        }
        Ok(Ok(()))
    }

    /// Delivers the ending, unless one has already been delivered.
    pub(super) fn end(&mut self, ending: ProgramOutcome) {
        let is_early = self.replayed.is_some() && ending.error.is_none();
        let ending = if is_early { ReplayError::Diverged.into() } else { ending };
        if let Some(mut sink) = self.sink.take() {
            sink(Event::Ended(validation::truncate_ending(ending)));
        }
    }
}

impl From<ReplayError> for ProgramOutcome {
    fn from(error: ReplayError) -> Self {
        Self::failed(format!(
            "The Script's worker process was lost, and it could not be replayed: {error}. \
             It was stopped, and nothing was done twice."
        ))
    }
}
