//! OpenTelemetry export. Programs embed `troupe-actors`; this crate is one of its internals.
//!
//! A [`Tracer`] turns one session's records into spans, and writes them to a local socket. At the
//! other end, the exporter batches the spans, derives the metrics from them, and sends both to the
//! collector. Wherever possible the exporter is a separate process, so that the runtime can exit,
//! or be killed, without waiting for the network.
//!
//! The OpenTelemetry SDK is not used, because it reads the process's environment and blocks to flush.

mod attributes;
mod exporter;
mod exporter_handle;
mod frames;
mod last_error;
mod otlp;
mod settings;
mod span;
mod tracer;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use troupe_core::{Outcome, SessionId, Spend, State, Timestamp};

use crate::attributes::{FLEET, INVOKE_WORKFLOW, WORKFLOW};
use crate::exporter_handle::ExporterHandle;
pub use crate::exporter_handle::{ExporterHost, serve_if_exporter};
use crate::last_error::LastExportError;
pub use crate::settings::OtelVariables;
use crate::settings::Settings;
use crate::span::{ChildKey, OpenSpan, SpanSink};
pub use crate::tracer::Tracer;

/// Creates the builder of an HTTP client that trusts the system's root certificates.
pub type HttpClientFactory = Arc<dyn Fn() -> Result<reqwest::ClientBuilder, String> + Send + Sync>;

/// One runtime's export of telemetry, which may be off.
pub struct Telemetry {
    /// `None` if export is off.
    sink: Option<Arc<SpanSink>>,
    warnings: Vec<String>,
}

impl Telemetry {
    /// Reads the settings. The exporter starts only once a span has ended, and if it is a process,
    /// `env` is its environment.
    pub fn new(
        variables: OtelVariables,
        home: &Path,
        env: &HashMap<OsString, OsString>,
        host: ExporterHost,
    ) -> Self {
        let (settings, warnings) = Settings::read(&variables);
        let sink = settings.map(|settings| {
            let exporter =
                ExporterHandle::new(variables, LastExportError::new(home), env.clone(), host);
            Arc::new(SpanSink::new(exporter, settings.caller))
        });
        Self { sink, warnings }
    }

    /// The problems with the `OTEL_*` variables, and any export failure since the last call.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.warnings.clone();
        if let Some(sink) = &self.sink
            && let Some(cause) = sink.exporter.take_last_error()
        {
            warnings.push(format!("earlier telemetry was lost: {cause}"));
        }
        warnings
    }

    /// Creates the tracer for a session whose journal has folded to `state`.
    pub fn tracer(&self, session: &SessionId, state: &State) -> Tracer {
        Tracer::new(self.sink.as_ref(), session, state)
    }

    /// Starts the span that is the parent of the tasks of fleet `id`.
    pub fn start_fleet_span(&self, id: &str, now: Timestamp) -> FleetSpan {
        let Some(sink) = &self.sink else { return FleetSpan(None) };
        let mut span = OpenSpan::new(sink, sink.caller, INVOKE_WORKFLOW, "fleet", now);
        span.set(WORKFLOW, "fleet").set(FLEET, id).send_unfinished();
        span.register_as_parent(ChildKey::Fleet(id.into()));
        FleetSpan(Some(Box::new(span)))
    }

    /// Ends the export. This waits briefly for an exporter in a thread, and not for a process.
    pub async fn close(&self) {
        if let Some(sink) = &self.sink {
            sink.exporter.close().await;
        }
    }
}

/// The span of a running fleet.
pub struct FleetSpan(Option<Box<OpenSpan>>);

impl FleetSpan {
    /// Ends the span. Later calls do nothing.
    pub fn end(&mut self, outcome: &Outcome, tally: Spend, now: Timestamp) {
        if let Some(span) = self.0.take() {
            span.end_with_outcome(outcome, tally, now);
        }
    }
}

/// Locks `mutex`, ignoring poison. The data behind this crate's mutexes stays valid after a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
