//! Driving a sub-agent or a fleet's task, which nobody is watching: a supervisor that dies is
//! started again from its journal, and a cancellation ends the run in good order.

use std::sync::{Arc, Mutex};

use ractor::ActorRef;
use tokio_util::sync::CancellationToken;
use troupe_core::Tally;
use troupe_tools::resources::Backoff;

use crate::base::actor::lock;
use crate::session::Services;
use crate::session::opening::{self, ChildSpec};
use crate::{Closed, Error, Prompt, RunResult, SessionHandle, SessionMsg, SessionOptions};

/// How often one run's supervisor is started again.
const RESTARTS: u32 = 3;

pub(crate) struct ChildSession {
    pub(crate) handle: SessionHandle,
    services: Arc<Services>,
    options: SessionOptions,
    child_spec: ChildSpec,
    /// The last total that it reported.
    reported: Arc<Mutex<Tally>>,
    cancel: CancellationToken,
}

impl ChildSession {
    pub(crate) async fn open(
        services: Arc<Services>,
        options: SessionOptions,
        mut child_spec: ChildSpec,
        cancel: CancellationToken,
    ) -> Result<Self, Error> {
        let reported = Arc::new(Mutex::new(child_spec.parent_budget.known));
        let (latest, report) = (reported.clone(), child_spec.parent_budget.report.clone());
        child_spec.parent_budget.report = Arc::new(move |total, doing| {
            *lock(&latest) = total;
            report(total, doing);
        });
        let mut backoff = Backoff::default();
        let handle = loop {
            let child_spec = Some(child_spec.clone());
            match opening::open(services.clone(), options.clone(), child_spec, cancel.clone()).await
            {
                Ok(handle) => break handle,
                Err(error) if cancel.is_cancelled() => return Err(error),
                Err(error) => tokio::time::sleep(backoff.pause_after(&error).ok_or(error)?).await,
            }
        };
        Ok(Self { handle, services, options, child_spec, reported, cancel })
    }

    /// `prompt` must have a key. `prompted` is given each actor that has been sent it.
    pub(crate) async fn run(
        &mut self,
        prompt: Prompt,
        prompted: impl Fn(&ActorRef<SessionMsg>),
    ) -> Result<RunResult, Error> {
        let mut restarts = 0;
        loop {
            let mut running = std::pin::pin!(self.handle.run(prompt.clone()));
            prompted(self.handle.actor());
            let result = match self.cancel.run_until_cancelled(&mut running).await {
                Some(result) => result,
                None => {
                    self.handle.interrupt();
                    return running.await;
                }
            };
            if !matches!(result, Err(Error::Gone)) || restarts >= RESTARTS {
                return result;
            }
            restarts += 1;
            Box::pin(self.reopen()).await?;
        }
    }

    async fn reopen(&mut self) -> Result<(), Error> {
        self.child_spec.parent_budget.known = *lock(&self.reported);
        let (options, child_spec) = (self.options.clone(), Some(self.child_spec.clone()));
        self.handle =
            opening::open(self.services.clone(), options, child_spec, self.cancel.clone()).await?;
        Ok(())
    }

    pub(crate) async fn stop(self) -> Closed {
        self.handle.stop().await.unwrap_or_default()
    }
}
