//! OpenTelemetry export. Programs embed `troupe-actors`; this crate is one of its internals.
//!
//! A [`Tracer`] turns one session's records into spans, and writes them to a local socket. At the
//! other end the exporter batches them, derives the metrics from them, and talks to the collector.
//! It is a process of its own wherever it can be, so that the runtime can exit, or be killed,
//! without waiting for the network.
//!
//! The OpenTelemetry SDK is not used: it reads the process's environment, and flushes by blocking.

mod attributes;
mod exporter;
mod frames;
mod outlet;
mod settings;
mod span;
mod tracer;
mod trouble;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use troupe_core::{Outcome, SessionId, Tally, Timestamp};

use crate::attributes::{FLEET, INVOKE_WORKFLOW, WORKFLOW};
use crate::outlet::Outlet;
pub use crate::outlet::{Host, serve_if_exporter};
use crate::settings::Settings;
pub use crate::settings::Variables;
use crate::span::{Context, OpenSpan};
pub use crate::tracer::Tracer;
use crate::trouble::Trouble;

/// Begins an HTTP client that trusts what the system does.
pub type Web = Arc<dyn Fn() -> Result<reqwest::ClientBuilder, String> + Send + Sync>;

/// One runtime's export, which may be off.
pub struct Telemetry {
    hub: Option<Arc<Hub>>,
    warnings: Vec<String>,
}

/// What the spans of one runtime share.
struct Hub {
    outlet: Outlet,
    trouble: Trouble,
    /// The span of whatever started this process.
    caller: Option<Context>,
    /// The span under which each sub-agent and each fleet's tasks work at present.
    patrons: Mutex<HashMap<Ward, Context>>,
}

/// Who works under another's span.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Ward {
    Agent(SessionId),
    Fleet(String),
}

impl Telemetry {
    /// Nothing is started until a span has ended. An exporting process gets `env`.
    pub fn new(
        variables: Variables,
        home: &Path,
        env: &HashMap<OsString, OsString>,
        host: Host,
    ) -> Self {
        let (settings, warnings) = Settings::read(&variables);
        let hub = settings.map(|settings| {
            let trouble = Trouble::new(home);
            let outlet = Outlet::new(variables, trouble.clone(), env.clone(), host);
            Arc::new(Hub { outlet, trouble, caller: settings.caller, patrons: Mutex::default() })
        });
        Self { hub, warnings }
    }

    /// What is wrong with the variables, and any export that has failed since this was last asked.
    pub fn warnings(&self) -> Vec<String> {
        let failure = self.hub.as_ref().and_then(|hub| hub.trouble.take());
        let failure = failure.map(|cause| format!("earlier telemetry was lost: {cause}"));
        self.warnings.iter().cloned().chain(failure).collect()
    }

    /// Follows one session.
    pub fn tracer(&self, session: &SessionId) -> Tracer {
        Tracer::new(self.hub.as_ref(), session)
    }

    /// Begins the span that the tasks of fleet `id` work under.
    pub fn fleet(&self, id: &str, now: Timestamp) -> FleetSpan {
        FleetSpan(self.hub.as_ref().map(|hub| {
            let mut span = OpenSpan::new(hub, hub.caller, INVOKE_WORKFLOW, "fleet", now);
            span.set(WORKFLOW, "fleet").set(FLEET, id).announce();
            span.take_on(Ward::Fleet(id.into()));
            Box::new(span)
        }))
    }

    /// Ends the export. Only an exporter in a thread is waited for, and not for long.
    pub async fn close(&self) {
        if let Some(hub) = &self.hub {
            hub.outlet.close().await;
        }
    }
}

/// The span of a running fleet.
pub struct FleetSpan(Option<Box<OpenSpan>>);

impl FleetSpan {
    /// Ends it, unless it has ended.
    pub fn end(&mut self, outcome: &Outcome, tally: Tally, now: Timestamp) {
        if let Some(span) = self.0.take() {
            span.conclude(outcome, tally, now);
        }
    }
}

/// Locks `mutex`. What ours guard stays sound if a holder panics.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
