//! Spans that have started and not yet ended.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use serde::Serialize;
use troupe_core::{Outcome, SessionId, Spend, Timestamp};

use crate::attributes::{CHAT, IntoValue, OPERATION, attribute};
use crate::exporter_handle::ExporterHandle;
use crate::lock;
use crate::otlp::{SpanContext, abort_span, end_span, has_ended, unix_nanos};

/// Where all the spans of one runtime go, and where they find their parents.
pub(crate) struct SpanSink {
    pub(crate) exporter: ExporterHandle,
    /// The span of the program that started this process, from `TRACEPARENT`.
    pub(crate) caller: Option<SpanContext>,
    /// The current parent span of each sub-agent, and of each fleet's tasks.
    parents: Mutex<HashMap<ChildKey, SpanContext>>,
}

/// Names the sessions whose runs are children of a span outside those sessions.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum ChildKey {
    Agent(SessionId),
    Fleet(String),
}

impl SpanSink {
    pub(crate) fn new(exporter: ExporterHandle, caller: Option<SpanContext>) -> Self {
        Self { exporter, caller, parents: Mutex::default() }
    }

    pub(crate) fn parent_of(&self, child: &ChildKey) -> Option<SpanContext> {
        lock(&self.parents).get(child).copied()
    }
}

/// A span, which is exported when it is dropped. If it has not ended by then, it ends as aborted.
pub(crate) struct OpenSpan {
    sink: Arc<SpanSink>,
    context: SpanContext,
    span: Span,
    /// The sessions that this span is registered as the parent of.
    child: Option<ChildKey>,
}

impl OpenSpan {
    pub(crate) fn new(
        sink: &Arc<SpanSink>,
        parent: Option<SpanContext>,
        operation: &str,
        subject: &str,
        at: Timestamp,
    ) -> Self {
        let trace = parent.map_or_else(|| fastrand::u128(1..), |parent| parent.trace);
        let context = SpanContext { trace, span: fastrand::u64(1..) };
        let span = Span {
            trace_id: trace.to_be_bytes().into(),
            span_id: context.span.to_be_bytes().into(),
            parent_span_id: parent
                .map(|parent| parent.span.to_be_bytes().into())
                .unwrap_or_default(),
            name: format!("{operation} {subject}"),
            kind: if operation == CHAT { SpanKind::Client } else { SpanKind::Internal }.into(),
            start_time_unix_nano: unix_nanos(at),
            attributes: vec![attribute(OPERATION, operation)],
            ..Span::default()
        };
        Self { sink: sink.clone(), context, span, child: None }
    }

    pub(crate) fn context(&self) -> SpanContext {
        self.context
    }

    /// Sets an attribute, replacing any earlier value.
    pub(crate) fn set(&mut self, key: &str, value: impl IntoValue) -> &mut Self {
        self.span.attributes.retain(|attribute| attribute.key != key);
        self.span.attributes.push(attribute(key, value));
        self
    }

    /// Sends the exporter the span as it stands, so that it is not lost if this process is killed.
    pub(crate) fn send_unfinished(&self) {
        self.sink.exporter.send(&self.span);
    }

    /// Makes this span the parent of `child`'s runs, until the span ends.
    pub(crate) fn register_as_parent(&mut self, child: ChildKey) {
        lock(&self.sink.parents).insert(child.clone(), self.context);
        self.child = Some(child);
    }

    pub(crate) fn end(mut self, error: Option<&str>, at: Timestamp) {
        end_span(&mut self.span, error, at);
    }

    /// Ends the span of a run or a fleet. Its totals are not under `gen_ai.usage`, because backends
    /// add those attributes up over a trace, and would count each request twice.
    pub(crate) fn end_with_outcome(mut self, outcome: &Outcome, tally: Spend, at: Timestamp) {
        self.set("troupe.total.turns", u64::from(tally.all_turns()))
            .set("troupe.total.input_tokens", tally.usage.prompt_tokens())
            .set("troupe.total.output_tokens", tally.usage.output_tokens);
        if let Some(cost) = tally.cost_usd {
            self.set("troupe.total.cost_usd", cost);
        }

        let error = match outcome {
            Outcome::Done => None,
            Outcome::Stopped { reason, .. } => Some(serialized_name(reason)),
            _ => Some("failed".into()),
        };
        self.end(error.as_deref(), at);
    }
}

impl Drop for OpenSpan {
    fn drop(&mut self) {
        if let Some(child) = &self.child {
            let mut parents = lock(&self.sink.parents);
            // A later span may have taken over as the parent.
            if parents.get(child) == Some(&self.context) {
                parents.remove(child);
            }
        }

        if !has_ended(&self.span) {
            abort_span(&mut self.span);
        }
        self.sink.exporter.send(&self.span);
    }
}

/// The name under which the journal stores `variant`.
pub(crate) fn serialized_name(variant: impl Serialize) -> String {
    let value = serde_json::to_value(variant).unwrap_or_default();
    value.as_str().unwrap_or("_OTHER").into()
}
