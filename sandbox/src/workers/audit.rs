//! Holds what a worker says of a program to what the API allows, since a worker may have been taken
//! over by one.

use crate::{Event, Limits};

const MAX_IMAGES: u32 = 20;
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

pub(super) struct Audit {
    limits: Limits,
    calls: u32,
    settled: u32,
    images: u32,
    /// Since the last input.
    bytes: usize,
}

impl Audit {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, calls: 0, settled: 0, images: 0, bytes: 0 }
    }

    pub(super) fn note_settled(&mut self) {
        self.settled += 1;
    }

    /// Counts `event` only if it passes, since the program may be a bystander that goes on elsewhere.
    pub(super) fn check(&mut self, event: &Event) -> Result<(), Breach> {
        let (mut calls, mut images) = (self.calls, self.images);
        let size = match event {
            Event::Call { call, tool, input } => {
                calls += 1;
                if *call != calls || calls.saturating_sub(self.settled) > self.limits.concurrency {
                    return Err(Breach::Call);
                }
                tool.len() + input.len()
            }
            Event::Image(json) => {
                images += 1;
                json.len()
            }
            Event::Print(lines) => lines.len(),
            Event::Store { key, json } => key.len() + json.len(),
            Event::WakeAt(_) | Event::Returned | Event::Idle | Event::Ended(_) => 0,
        };
        let bytes = if *event == Event::Idle { 0 } else { self.bytes + EVENT_BYTES + size };
        // Text can double in size as UTF-8.
        let allowed = self.limits.memory.saturating_mul(2).saturating_add(SPARE_BYTES);
        if bytes > allowed || images > MAX_IMAGES {
            return Err(Breach::Flood);
        }
        (self.calls, self.images, self.bytes) = (calls, images, bytes);
        Ok(())
    }
}
