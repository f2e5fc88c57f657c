//! Checks a worker's events against what `api.js` allows, because a program may have taken over the
//! worker.

use crate::{Event, Limits, ProgramOutcome};

// Each limit is at or above what `api.js` lets through.
const MAX_IMAGES: u32 = 20;
const MAX_PRINTED_BYTES: usize = 48_000_000;
const MAX_WARNINGS: usize = 6;
const MAX_PROBLEM_BYTES: usize = 128 * 1024;

/// The bytes that a program may send between two inputs, on top of what its heap can hold.
const SPARE_BYTES: usize = 64 << 20;
/// The fixed cost that is counted for each event.
const EVENT_BYTES: usize = 256;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum ProtocolViolation {
    #[error("it sent an unexpected message")]
    UnexpectedMessage,
    #[error("it made a call out of order or beyond its limit")]
    Call,
    #[error("it sent too much")]
    TooMuchOutput,
}

/// Running totals of one program's events.
#[derive(Clone, Copy)]
pub(super) struct EventValidator {
    limits: Limits,
    calls: u32,
    settled: u32,
    images: u32,
    printed: usize,
    /// The bytes sent since the last input.
    bytes: usize,
}

impl EventValidator {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, calls: 0, settled: 0, images: 0, printed: 0, bytes: 0 }
    }

    pub(super) fn count_settled_call(&mut self) {
        self.settled += 1;
    }

    /// Returns the totals with `event` added. A rejected event must not count, because its program
    /// may be innocent and continue in another worker.
    pub(super) fn with_event(mut self, event: &Event) -> Result<Self, ProtocolViolation> {
        let size = match event {
            Event::Call { call, tool, input } => {
                self.calls += 1;
                let in_flight = self.calls.saturating_sub(self.settled);
                if *call != self.calls || in_flight > self.limits.concurrency {
                    return Err(ProtocolViolation::Call);
                }
                tool.len() + input.len()
            }
            Event::Image(json) => {
                self.images += 1;
                json.len()
            }
            Event::Print(lines) => {
                self.printed += lines.len();
                lines.len()
            }
            Event::Store { key, json } => key.len() + json.len(),
            Event::WakeAt(_) | Event::Returned | Event::Idle | Event::Ended(_) => 0,
        };

        self.bytes = if *event == Event::Idle { 0 } else { self.bytes + EVENT_BYTES + size };
        // Text can double in size as UTF-8.
        let allowed = self.limits.memory.saturating_mul(2).saturating_add(SPARE_BYTES);
        let is_flood =
            self.bytes > allowed || self.images > MAX_IMAGES || self.printed > MAX_PRINTED_BYTES;
        if is_flood { Err(ProtocolViolation::TooMuchOutput) } else { Ok(self) }
    }
}

/// Limits the size of an ending's error and warnings.
pub(super) fn truncate_ending(
    ProgramOutcome { error, warnings }: ProgramOutcome,
) -> ProgramOutcome {
    let truncate = |text: String| text[..text.floor_char_boundary(MAX_PROBLEM_BYTES)].to_owned();
    let warnings = warnings.into_iter().take(MAX_WARNINGS).map(truncate);
    ProgramOutcome { error: error.map(truncate), warnings: warnings.collect() }
}
