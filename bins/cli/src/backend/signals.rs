//! Ctrl+C, and the other signals that ask the process to end.

use std::io::IsTerminal;

use futures_util::future::BoxFuture;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use troupe_actors::Error;
use troupe_daemon::protocol::Fault;

use crate::error::CliError;
use crate::output::console;

const KEYBOARD_SIGNALS: [SignalKind; 2] = [SignalKind::interrupt(), SignalKind::quit()];

/// Whether a signal has asked the process to end. A second signal adds nothing, since a supervisor
/// kills within seconds any work that ignores an interrupt.
#[derive(Clone)]
pub(crate) struct Interruption(watch::Receiver<bool>);

impl Interruption {
    pub(crate) fn on_any_signal() -> Result<Self, CliError> {
        let mut kinds = KEYBOARD_SIGNALS.to_vec();
        kinds.push(SignalKind::terminate());
        // Under `nohup`, stderr is not a terminal, and a listener for SIGHUP would defeat `nohup`.
        if std::io::stderr().is_terminal() {
            kinds.push(SignalKind::hangup());
        }
        Self::listen(&kinds)
    }

    /// Listens only for the signals that a key sends.
    pub(crate) fn on_keyboard() -> Result<Self, CliError> {
        Self::listen(&KEYBOARD_SIGNALS)
    }

    fn listen(kinds: &[SignalKind]) -> Result<Self, CliError> {
        let cannot_listen = CliError::io("cannot listen for signals");
        let (sender, receiver) = watch::channel(false);
        for &kind in kinds {
            let mut signals = signal(kind).map_err(&cannot_listen)?;
            console::cancel_writes_on(kind.as_raw_value()).map_err(&cannot_listen)?;
            let sender = sender.clone();
            tokio::spawn(async move { sender.send_replace(signals.recv().await.is_some()) });
        }
        Ok(Self(receiver))
    }

    /// Returns the result of `work`, or `None` if a signal comes first. `work` is always polled once.
    pub(crate) async fn race<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut receiver = self.0.clone();
        tokio::select! {
            biased;
            result = work => Some(result),
            Ok(_) = receiver.wait_for(|is_interrupted| *is_interrupted) => None,
        }
    }

    /// Waits for `work` to end, and calls `cancel` if a signal comes first. The wait is a separate
    /// task, so that a blocked terminal cannot delay the cancellation.
    pub(crate) fn spawn_cancellable<T: Send + 'static>(
        &self,
        mut work: BoxFuture<'static, Result<T, Fault>>,
        cancel: impl FnOnce() + Send + 'static,
    ) -> BoxFuture<'static, Result<T, Fault>> {
        let interruption = self.clone();
        let task = tokio::spawn(async move {
            if let Some(result) = interruption.race(&mut work).await {
                return result;
            }
            cancel();
            work.await
        });
        Box::pin(async { task.await.or(Err(Error::Gone))? })
    }
}
