//! Driving a sub-agent or a fleet's task, which no person is watching. A supervisor that dies is
//! started again from its journal, and a cancellation ends the run in good order.

use std::sync::{Arc, Mutex};

use ractor::ActorRef;
use tokio_util::sync::CancellationToken;
use troupe_core::Spend;
use troupe_process::resources::Backoff;

use super::opening::ChildSpec;
use super::{Prompt, RunResult, Services, SessionHandle, SessionMsg, SessionOptions, StopReport};
use crate::base::Error;
use crate::base::actor::lock;

/// How often one run's supervisor is started again.
const MAX_RESTARTS: u32 = 3;

pub(crate) struct ChildSession {
    pub(crate) handle: SessionHandle,
    services: Arc<Services>,
    options: SessionOptions,
    spec: ChildSpec,
    /// The last total that the session reported to its parent.
    reported_total: Arc<Mutex<Spend>>,
    cancel: CancellationToken,
}

impl ChildSession {
    /// Opens the session, and retries while the system is short of descriptors or threads.
    pub(crate) async fn open(
        services: Arc<Services>,
        options: SessionOptions,
        mut spec: ChildSpec,
        cancel: CancellationToken,
    ) -> Result<Self, Error> {
        let reported_total = Arc::new(Mutex::new(spec.parent_budget.known_spend));
        let latest_total = reported_total.clone();
        let report_to_parent = spec.parent_budget.report.clone();
        spec.parent_budget.report = Arc::new(move |total, status| {
            *lock(&latest_total) = total;
            report_to_parent(total, status);
        });

        let mut backoff = Backoff::default();
        let handle = loop {
            let opened =
                super::open(services.clone(), options.clone(), Some(spec.clone()), cancel.clone());
            match opened.await {
                Ok(handle) => break handle,
                Err(error) if cancel.is_cancelled() => return Err(error),
                Err(error) => {
                    let pause = backoff.pause_after(&error).ok_or(error)?;
                    tracing::debug!(session = %spec.id, ?pause, "opening a child session is retried");
                    tokio::time::sleep(pause).await;
                }
            }
        };
        Ok(Self { handle, services, options, spec, reported_total, cancel })
    }

    /// Runs `prompt`, which must have a key so that a restart can send it again. `on_prompted` is
    /// given each actor that the prompt has been sent to.
    pub(crate) async fn run(
        &mut self,
        prompt: Prompt,
        on_prompted: impl Fn(&ActorRef<SessionMsg>),
    ) -> Result<RunResult, Error> {
        let mut restarts = 0;
        loop {
            let mut running = std::pin::pin!(self.handle.run(prompt.clone()));
            on_prompted(self.handle.actor());
            let Some(result) = self.cancel.run_until_cancelled(&mut running).await else {
                self.handle.interrupt();
                return running.await;
            };
            if !matches!(result, Err(Error::Gone)) || restarts >= MAX_RESTARTS {
                return result;
            }

            restarts += 1;
            tracing::warn!(session = %self.spec.id, restarts, "restarting a child's supervisor");
            Box::pin(self.reopen()).await?;
        }
    }

    async fn reopen(&mut self) -> Result<(), Error> {
        self.spec.parent_budget.known_spend = *lock(&self.reported_total);
        let services = self.services.clone();
        let spec = Some(self.spec.clone());
        self.handle =
            super::open(services, self.options.clone(), spec, self.cancel.clone()).await?;
        Ok(())
    }

    pub(crate) async fn stop(self) -> StopReport {
        self.handle.stop().await.unwrap_or_default()
    }
}
