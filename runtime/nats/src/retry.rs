//! Retries operations across disconnections and restarts of the server.

use std::fmt::Display;
use std::time::Duration;

use async_nats::Client;
use async_nats::connection::State;

use crate::error::{Result, cannot};

/// How often an operation may fail while the server is connected. A stream does not answer for a
/// moment after a restart, or while it elects a leader.
const MAX_FAILURES: u32 = 7;
const INITIAL_BACKOFF: Duration = Duration::from_millis(100);

/// Runs `attempt` until it succeeds: without limit while the server is disconnected, and a few more
/// times once it is connected. `operation` names the attempt in the error.
pub(crate) async fn retry<T, E: Display, F: Future<Output = Result<T, E>>>(
    client: &Client,
    operation: &'static str,
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    let mut failures = 0;
    loop {
        let error = match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => cannot(operation)(error),
        };
        let is_connected = client.connection_state() == State::Connected;
        failures = if is_connected { failures + 1 } else { 1 };
        if failures == MAX_FAILURES {
            return Err(error);
        }

        tracing::trace!(%error, is_connected, failures, "retrying a NATS operation");
        tokio::time::sleep(INITIAL_BACKOFF * (1 << (failures - 1))).await;
    }
}
