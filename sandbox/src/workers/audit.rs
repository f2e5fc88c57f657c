//! Holds what a worker says of a program to what the API allows, since a worker may have been taken
//! over by one.

use crate::{Ending, Event, Limits};

// Each of these is at or above what `api.js` lets through.
const MAX_IMAGES: u32 = 20;
const MAX_PRINTED_BYTES: usize = 48_000_000;
const MAX_WARNINGS: usize = 6;
const MAX_PROBLEM_BYTES: usize = 128 * 1024;

/// What may be sent between two inputs, besides what the heap can hold.
const SPARE_BYTES: usize = 64 << 20;
/// What even an empty event costs the host.
const EVENT_BYTES: usize = 256;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Breach {
    #[error("it spoke out of turn")]
    OutOfTurn,
    #[error("it made a call out of order or beyond its limit")]
    Call,
    #[error("it sent too much")]
    Flood,
}

#[derive(Clone, Copy)]
pub(super) struct Audit {
    limits: Limits,
    calls: u32,
    settled: u32,
    images: u32,
    printed: usize,
    /// Since the last input.
    bytes: usize,
}

impl Audit {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, calls: 0, settled: 0, images: 0, printed: 0, bytes: 0 }
    }

    pub(super) fn note_settled(&mut self) {
        self.settled += 1;
    }

    /// The count with `event` in it. A refused one must not count, since the program may be a
    /// bystander that goes on elsewhere.
    pub(super) fn after(mut self, event: &Event) -> Result<Self, Breach> {
        let size = match event {
            Event::Call { call, tool, input } => {
                self.calls += 1;
                let in_flight = self.calls.saturating_sub(self.settled);
                if *call != self.calls || in_flight > self.limits.concurrency {
                    return Err(Breach::Call);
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
        if is_flood { Err(Breach::Flood) } else { Ok(self) }
    }
}

pub(super) fn clip(Ending { error, warnings }: Ending) -> Ending {
    let clip = |text: String| text[..text.floor_char_boundary(MAX_PROBLEM_BYTES)].to_owned();
    let warnings = warnings.into_iter().take(MAX_WARNINGS).map(clip);
    Ending { error: error.map(clip), warnings: warnings.collect() }
}
