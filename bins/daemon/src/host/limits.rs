//! How much one connection may ask.

use tokio::time::Instant;

use crate::protocol::{Cause, Fault, FleetNext, McpSend, Method, SessionNext};

const UNDER_WAY: usize = 4096;
const PER_SECOND: f64 = 2000.0;
const BURST: f64 = 10_000.0;
/// The host sets the pace of these.
const PACED: [&str; 3] = [SessionNext::NAME, FleetNext::NAME, McpSend::NAME];

pub(super) struct Allowance {
    left: f64,
    as_of: Instant,
}

impl Allowance {
    pub(super) fn full() -> Self {
        Self { left: BURST, as_of: Instant::now() }
    }

    pub(super) fn admit(&mut self, method: &str, under_way: usize) -> Result<(), Fault> {
        // What is under way may be waiting for just this.
        if under_way >= UNDER_WAY && method != McpSend::NAME {
            let words =
                format!("a connection may have {UNDER_WAY} requests under way; wait for one");
            return Err(Cause::TooMany.because(words));
        } else if PACED.contains(&method) {
            return Ok(());
        }
        let since = std::mem::replace(&mut self.as_of, Instant::now());
        self.left = BURST.min(self.left + (self.as_of - since).as_secs_f64() * PER_SECOND);
        if self.left < 1.0 {
            return Err(Cause::TooMany.because(format_args!(
                "a connection may send {PER_SECOND} requests a second, and {BURST} at once; slow down"
            )));
        }
        self.left -= 1.0;
        Ok(())
    }
}
