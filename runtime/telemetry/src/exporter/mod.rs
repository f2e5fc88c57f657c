//! The exporter's end of the socket. One thread does nothing but read, so that a slow collector can
//! never block the runtime.

mod collector;
mod meter;

use std::collections::HashMap;
use std::io::{BufReader, Read};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::metrics::v1::{ResourceMetrics, ScopeMetrics};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use prost::Message;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use self::collector::Collector;
use self::meter::Meter;
use crate::attributes::attribute;
use crate::last_error::LastExportError;
use crate::otlp::{abort_span, has_ended};
use crate::settings::{Destination, Settings};
use crate::{HttpClientFactory, OtelVariables, frames, lock};

/// How many spans may wait for the collector. Any more are dropped.
const QUEUE_CAPACITY: usize = 16_384;
const BATCH_SPANS: usize = 512;
/// How long the exporter may outlive its runtime, whatever the variables say.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(15);
/// The W3C flag of a span that is exported.
const SAMPLED_FLAG: u32 = 1;

struct Exporter {
    settings: Settings,
    last_error: LastExportError,
    meter: Mutex<Meter>,
    /// Whether the runtime has closed the socket, and all its spans have been read.
    is_input_closed: watch::Sender<bool>,
}

/// Exports the spans that come through `socket`, and returns soon after the socket is closed.
pub(crate) fn serve(socket: impl Read + Send, http_client: &HttpClientFactory) {
    let mut socket = BufReader::new(socket);
    let Some(exporter) = Exporter::from_first_frame(&mut socket) else { return };

    let (queue, queued) = mpsc::channel(QUEUE_CAPACITY);
    std::thread::scope(|scope| {
        scope.spawn(|| exporter.read_spans(socket, queue));
        if let Err(cause) = exporter.export(queued, http_client) {
            exporter.last_error.store(cause);
        }
    });
}

impl Exporter {
    fn from_first_frame(socket: &mut impl Read) -> Option<Self> {
        let frame = frames::read(socket).ok()?;
        let (variables, last_error): (OtelVariables, LastExportError) =
            serde_json::from_slice(&frame).ok()?;
        // The runtime has already reported the warnings.
        let (settings, _warnings) = Settings::read(&variables);
        let settings = settings?;

        let meter = Mutex::new(Meter::new(settings.is_delta));
        Some(Self { settings, last_error, meter, is_input_closed: watch::Sender::new(false) })
    }

    fn read_spans(&self, mut socket: impl Read, queue: mpsc::Sender<Span>) {
        let mut unfinished = HashMap::new();
        let mut has_overflowed = false;
        while let Ok(frame) = frames::read(&mut socket)
            && let Ok(span) = Span::decode(frame.as_slice())
        {
            if has_ended(&span) {
                unfinished.remove(&span.span_id);
                self.enqueue(span, &queue, &mut has_overflowed);
            } else {
                unfinished.insert(span.span_id.clone(), span);
            }
        }

        // The runtime is gone, so these spans will never end.
        for mut span in unfinished.into_values() {
            abort_span(&mut span);
            self.enqueue(span, &queue, &mut has_overflowed);
        }
        self.is_input_closed.send_replace(true);
    }

    /// Counts an ended span in the metrics, and queues it for export if its trace is sampled.
    fn enqueue(&self, mut span: Span, queue: &mpsc::Sender<Span>, has_overflowed: &mut bool) {
        lock(&self.meter).count(&span);
        if !self.is_sampled(&span) {
            return;
        }

        span.flags = SAMPLED_FLAG;
        span.trace_state.clone_from(&self.settings.trace_state);
        let is_full = matches!(queue.try_send(span), Err(mpsc::error::TrySendError::Full(_)));
        if is_full && !*has_overflowed {
            *has_overflowed = true;
            self.last_error.store(format!("the collector fell {QUEUE_CAPACITY} spans behind"));
        }
    }

    /// The decision depends only on the trace's id, so a trace is kept or dropped whole.
    fn is_sampled(&self, span: &Span) -> bool {
        let random = span.trace_id.last_chunk().map_or(0, |bytes| u32::from_be_bytes(*bytes));
        f64::from(random) < self.settings.sample_ratio * (f64::from(u32::MAX) + 1.0)
    }

    fn export(
        &self,
        queued: mpsc::Receiver<Span>,
        http_client: &HttpClientFactory,
    ) -> Result<(), String> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| error.to_string())?;

        let result = runtime.block_on(async {
            let client = http_client()?.build().map_err(|error| error.to_string())?;
            let traces = self.collector(&client, self.settings.traces.as_ref());
            let metrics = self.collector(&client, self.settings.metrics.as_ref());
            let exported =
                async { tokio::join!(self.export_spans(traces, queued), self.export_metrics(metrics)) };
            let deadline = async {
                self.input_closed().await;
                sleep(SHUTDOWN_TIMEOUT).await;
            };
            tokio::select! {
                _ = exported => Ok(()),
                () = deadline => {
                    Err(format!("the collector had not taken it all {SHUTDOWN_TIMEOUT:?} after the end"))
                }
            }
        });

        // A DNS lookup cannot be cancelled, so the runtime's threads are not waited for.
        runtime.shutdown_background();
        result
    }

    fn collector<'a>(
        &'a self,
        client: &'a reqwest::Client,
        destination: Option<&'a Destination>,
    ) -> Option<Collector<'a>> {
        Some(Collector::new(client, destination?, &self.last_error))
    }

    async fn input_closed(&self) {
        let _ = self.is_input_closed.subscribe().wait_for(|is_closed| *is_closed).await;
    }

    async fn export_spans(
        &self,
        collector: Option<Collector<'_>>,
        mut queued: mpsc::Receiver<Span>,
    ) {
        let Some(collector) = collector else { return };
        while let Some(first) = queued.recv().await {
            let mut spans = vec![first];
            let _ = timeout(self.settings.span_delay, fill_batch(&mut spans, &mut queued)).await;

            let scope_spans =
                vec![ScopeSpans { scope: Some(scope()), spans, ..Default::default() }];
            let batch = ResourceSpans {
                resource: Some(self.resource()),
                scope_spans,
                ..Default::default()
            };
            collector.send(&ExportTraceServiceRequest { resource_spans: vec![batch] }).await;
        }
    }

    async fn export_metrics(&self, collector: Option<Collector<'_>>) {
        let Some(collector) = collector else { return };
        let mut is_last = false;
        while !is_last {
            is_last = timeout(self.settings.metric_interval, self.input_closed()).await.is_ok();
            let metrics = lock(&self.meter).collect(SystemTime::now().into());
            if metrics.is_empty() {
                continue;
            }

            let scope_metrics =
                vec![ScopeMetrics { scope: Some(scope()), metrics, ..Default::default() }];
            let resource = Some(self.resource());
            let batch = ResourceMetrics { resource, scope_metrics, ..Default::default() };
            collector.send(&ExportMetricsServiceRequest { resource_metrics: vec![batch] }).await;
        }
    }

    fn resource(&self) -> Resource {
        let entries = self.settings.resource.iter();
        let attributes = entries.map(|(key, value)| attribute(key, value.as_str())).collect();
        Resource { attributes, ..Resource::default() }
    }
}

/// Adds queued spans to `batch` until it is full or the queue is closed.
async fn fill_batch(batch: &mut Vec<Span>, queued: &mut mpsc::Receiver<Span>) {
    while batch.len() < BATCH_SPANS {
        let room = BATCH_SPANS - batch.len();
        if queued.recv_many(batch, room).await == 0 {
            return;
        }
    }
}

fn scope() -> InstrumentationScope {
    InstrumentationScope {
        name: "troupe".into(),
        version: env!("CARGO_PKG_VERSION").into(),
        ..InstrumentationScope::default()
    }
}
