//! Requests that have been sent, and whose replies have not arrived.

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

/// Turns futures into events of type `E`, so that their owner never has to wait for one.
pub(super) struct Requests<E> {
    in_flight: FuturesUnordered<LocalBoxFuture<'static, E>>,
}

impl<E> Default for Requests<E> {
    fn default() -> Self {
        Self { in_flight: FuturesUnordered::new() }
    }
}

impl<E> Requests<E> {
    /// When `request` completes, [`next`](Self::next) returns what `into_event` makes of the reply.
    pub(super) fn track<T>(
        &mut self,
        request: impl Future<Output = T> + 'static,
        into_event: impl FnOnce(T) -> E + 'static,
    ) {
        self.in_flight.push(request.map(into_event).boxed_local());
    }

    /// Waits for the next reply, forever if nothing is in flight. This is cancel-safe.
    pub(super) async fn next(&mut self) -> E {
        match self.in_flight.next().await {
            Some(event) => event,
            None => std::future::pending().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::*;

    #[test]
    fn a_slow_request_does_not_delay_a_later_one() {
        let mut requests = Requests::default();
        requests.track(pending(), |()| 1);
        requests.track(ready(()), |()| 2);
        assert_eq!(requests.next().now_or_never(), Some(2));
        assert_eq!(requests.next().now_or_never(), None);
    }
}
