//! The other end of the socket. One thread only reads, so the collector can never hold up the runtime.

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
use crate::settings::Settings;
use crate::span::{abort, has_ended};
use crate::trouble::Trouble;
use crate::{Variables, Web, frames, lock};

/// Spans that wait for the collector. Any more are dropped.
const QUEUE: usize = 16_384;
const BATCH: usize = 512;
/// How long it may outlive its runtime, whatever the variables say.
const LINGER: Duration = Duration::from_secs(15);
/// The W3C flag of a span that is exported.
const SAMPLED: u32 = 1;

struct Exporter {
    settings: Settings,
    trouble: Trouble,
    meter: Mutex<Meter>,
    /// Whether the runtime has said all that it will.
    is_over: watch::Sender<bool>,
}

/// Exports what comes through `socket`, and returns soon after that is closed.
pub(crate) fn serve(socket: impl Read + Send, web: &Web) -> Option<()> {
    let mut socket = BufReader::new(socket);
    let (variables, trouble): (Variables, Trouble) =
        serde_json::from_slice(&frames::read(&mut socket).ok()?).ok()?;
    let settings = Settings::read(&variables).0?;
    let meter = Mutex::new(Meter::new(settings.is_delta));
    let exporter = Exporter { settings, trouble, meter, is_over: watch::Sender::new(false) };
    let (queue, queued) = mpsc::channel(QUEUE);
    std::thread::scope(|scope| {
        scope.spawn(|| exporter.read(socket, queue));
        if let Err(cause) = exporter.export(queued, web) {
            exporter.trouble.report(cause);
        }
    });
    Some(())
}

impl Exporter {
    fn read(&self, mut socket: impl Read, queue: mpsc::Sender<Span>) {
        let (mut open, mut has_overflowed) = (HashMap::new(), false);
        let mut take = |mut span: Span| {
            lock(&self.meter).count(&span);
            (span.flags, span.trace_state) = (SAMPLED, self.settings.trace_state.clone());
            let is_full = self.is_sampled(&span)
                && matches!(queue.try_send(span), Err(mpsc::error::TrySendError::Full(_)));
            if is_full && !std::mem::replace(&mut has_overflowed, true) {
                self.trouble.report(format!("the collector fell {QUEUE} spans behind"));
            }
        };
        while let Some(span) = frames::read(&mut socket).ok().and_then(|it| Span::decode(&*it).ok())
        {
            if has_ended(&span) {
                open.remove(&span.span_id);
                take(span);
            } else {
                open.insert(span.span_id.clone(), span);
            }
        }
        for mut span in open.into_values() {
            abort(&mut span);
            take(span);
        }
        self.is_over.send_replace(true);
    }

    /// It turns on the trace's id alone, so a trace is kept or dropped whole.
    fn is_sampled(&self, span: &Span) -> bool {
        let draw = span.trace_id.last_chunk().map_or(0, |bytes| u32::from_be_bytes(*bytes));
        f64::from(draw) < self.settings.sampled * (f64::from(u32::MAX) + 1.0)
    }

    fn export(&self, queued: mpsc::Receiver<Span>, web: &Web) -> Result<(), String> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| error.to_string())?;
        let result = runtime.block_on(async {
            let client = web()?.build().map_err(|error| error.to_string())?;
            let [traces, metrics] = [&self.settings.traces, &self.settings.metrics]
                .map(|to| Some(Collector::new(&client, to.as_ref()?, &self.trouble)));
            let work = async { tokio::join!(self.spans(traces, queued), self.metrics(metrics)) };
            tokio::select! {
                _ = work => Ok(()),
                () = async { self.over().await; sleep(LINGER).await } => {
                    Err(format!("the collector had not taken it all {LINGER:?} after the end"))
                }
            }
        });
        // The lookup of a name cannot be cancelled.
        runtime.shutdown_background();
        result
    }

    async fn over(&self) {
        let _ = self.is_over.subscribe().wait_for(|is_over| *is_over).await;
    }

    async fn spans(&self, collector: Option<Collector<'_>>, mut queued: mpsc::Receiver<Span>) {
        let Some(collector) = collector else { return };
        while let Some(first) = queued.recv().await {
            let mut spans = vec![first];
            let fill = async {
                while let room @ 1.. = BATCH - spans.len()
                    && queued.recv_many(&mut spans, room).await > 0
                {}
            };
            let _ = timeout(self.settings.span_delay, fill).await;
            let scope_spans = vec![ScopeSpans { scope: scope(), spans, ..Default::default() }];
            let all =
                ResourceSpans { resource: self.resource(), scope_spans, ..Default::default() };
            collector.send(&ExportTraceServiceRequest { resource_spans: vec![all] }).await;
        }
    }

    async fn metrics(&self, collector: Option<Collector<'_>>) {
        let Some(collector) = collector else { return };
        let mut is_last = false;
        while !is_last {
            is_last = timeout(self.settings.metric_interval, self.over()).await.is_ok();
            let metrics = lock(&self.meter).collect(SystemTime::now().into());
            if metrics.is_empty() {
                continue;
            }
            let scope_metrics =
                vec![ScopeMetrics { scope: scope(), metrics, ..Default::default() }];
            let resource = self.resource();
            let all = ResourceMetrics { resource, scope_metrics, ..Default::default() };
            collector.send(&ExportMetricsServiceRequest { resource_metrics: vec![all] }).await;
        }
    }

    fn resource(&self) -> Option<Resource> {
        let attributes = self.settings.resource.iter().map(|(key, it)| attribute(key, it.as_str()));
        Some(Resource { attributes: attributes.collect(), ..Resource::default() })
    }
}

fn scope() -> Option<InstrumentationScope> {
    let (name, version) = ("troupe".into(), env!("CARGO_PKG_VERSION").into());
    Some(InstrumentationScope { name, version, ..InstrumentationScope::default() })
}
