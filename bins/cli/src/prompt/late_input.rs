//! Input that the parent process starts to write only after the run has begun.
//!
//! Until it writes, such a parent looks the same as a parent that will never write.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use troupe_actors::{Cursor, Outcome, RunResult};
use troupe_daemon::client::Session;
use troupe_daemon::protocol::{FaultKind, Prompt};

use super::stdin::{InputNeed, Stdin};
use super::{decode, wrap_in_stdin_tags};
use crate::error::CliError;
use crate::output::warn;

/// Forwards stdin to a running session, as steering prompts.
pub(crate) struct LateInput {
    /// How many inputs have started to arrive, but have not reached the session.
    undelivered: Arc<AtomicUsize>,
    /// Dropped when the run is over.
    running: watch::Sender<()>,
    delivery: JoinHandle<()>,
}

impl LateInput {
    pub(crate) fn forward_to(session: &Session) -> Self {
        let undelivered = Arc::new(AtomicUsize::new(0));
        let (sender, inputs) = mpsc::channel(1);
        let reader_undelivered = undelivered.clone();
        // The read cannot be cancelled, so it must not be on a thread that Tokio waits for at exit.
        let reader = std::thread::Builder::new().name("stdin".into()).spawn(move || {
            if let Err(error) = read_inputs(&sender, &reader_undelivered) {
                warn(error);
            }
        });
        if let Err(error) = reader {
            warn(format_args!("cannot keep reading stdin: {error}"));
        }
        let (running, run_end) = watch::channel(());
        let delivery = tokio::spawn(deliver(inputs, session.clone(), undelivered.clone(), run_end));
        Self { undelivered, running, delivery }
    }

    /// Stops forwarding. A run that ended without some of the input is turned into a failure.
    pub(crate) async fn finish(self, result: &mut RunResult) {
        drop(self.running);
        let _ = self.delivery.await;
        if self.undelivered.load(Ordering::SeqCst) > 0 && result.outcome == Outcome::Done {
            let message = "the run ended without input that had begun to come late on stdin; \
                           to have it wait for that, pipe in the prompt too";
            result.outcome = Outcome::Failed { message: message.into() };
        }
    }
}

fn read_inputs(sender: &mpsc::Sender<String>, undelivered: &AtomicUsize) -> Result<(), CliError> {
    let read_error = CliError::io("cannot read stdin");
    let mut stdin = Stdin::default();
    while stdin.is_open() {
        stdin.read_some(None).map_err(&read_error)?;
        if stdin.is_blank() {
            continue;
        }
        undelivered.fetch_add(1, Ordering::SeqCst);
        stdin.read_all(InputNeed::Required).map_err(&read_error)?;
        let text = decode(&stdin.take_bytes(), "stdin")?;
        if sender.blocking_send(text).is_err() {
            break;
        }
    }
    Ok(())
}

async fn deliver(
    mut inputs: mpsc::Receiver<String>,
    session: Session,
    undelivered: Arc<AtomicUsize>,
    mut run_end: watch::Receiver<()>,
) {
    loop {
        let text = tokio::select! {
            Some(text) = inputs.recv() => wrap_in_stdin_tags(&text),
            _ = run_end.changed() => return,
        };
        let Ok(mut updates) = session.subscribe(Cursor::Now, false).await else { return };
        // The run may not have begun yet, so try again after each update.
        while let Err(fault) = session.steer(Prompt::from(text.clone())).await {
            if fault.data != FaultKind::NotRunning {
                return warn(format_args!("the input on stdin was refused: {fault}"));
            }
            tokio::select! {
                Ok(Some(_)) = updates.try_next() => {}
                _ = run_end.changed() => return,
            }
        }
        undelivered.fetch_sub(1, Ordering::SeqCst);
    }
}
