//! How many requests one connection may send.

use tokio::time::Instant;

use crate::protocol::{Fault, FaultKind, FleetNext, McpSend, Method, SessionNext};

const MAX_IN_FLIGHT: usize = 4096;
const REQUESTS_PER_SECOND: f64 = 2000.0;
const BURST: f64 = 10_000.0;
/// The host sets the pace of these methods, so they are exempt from the rate limit.
const EXEMPT_METHODS: [&str; 3] = [SessionNext::NAME, FleetNext::NAME, McpSend::NAME];

/// A token bucket for the rate of requests, and a cap on the requests in flight.
pub(super) struct RequestLimiter {
    tokens: f64,
    refilled_at: Instant,
}

impl RequestLimiter {
    pub(super) fn new() -> Self {
        Self { tokens: BURST, refilled_at: Instant::now() }
    }

    pub(super) fn admit(&mut self, method: &str, in_flight: usize) -> Result<(), Fault> {
        // The requests in flight may be waiting for an `mcp.send`.
        if in_flight >= MAX_IN_FLIGHT && method != McpSend::NAME {
            return Err(FaultKind::TooMany.with_message(format_args!(
                "a connection may have {MAX_IN_FLIGHT} requests under way; wait for one"
            )));
        }
        if EXEMPT_METHODS.contains(&method) {
            return Ok(());
        }

        self.refill();
        if self.tokens < 1.0 {
            return Err(FaultKind::TooMany.with_message(format_args!(
                "a connection may send {REQUESTS_PER_SECOND} requests a second, and {BURST} at once; \
                 slow down"
            )));
        }
        self.tokens -= 1.0;
        Ok(())
    }

    fn refill(&mut self) {
        let now = Instant::now();
        let earned = (now - self.refilled_at).as_secs_f64() * REQUESTS_PER_SECOND;
        self.tokens = BURST.min(self.tokens + earned);
        self.refilled_at = now;
    }
}
