//! A span between its beginning and its end.

use std::sync::Arc;
use std::time::SystemTime;

use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, Status};
use serde::Serialize;
use troupe_core::{Outcome, Tally, Timestamp};

use crate::attributes::{CHAT, ERROR, IntoValue, OPERATION, attribute};
use crate::{Hub, Ward, lock};

/// Names a span to its children.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Context {
    pub(crate) trace: u128,
    pub(crate) span: u64,
}

/// Dropping one that has not ended ends it as aborted.
pub(crate) struct OpenSpan {
    hub: Arc<Hub>,
    context: Context,
    span: Span,
    ward: Option<Ward>,
}

impl OpenSpan {
    pub(crate) fn new(
        hub: &Arc<Hub>,
        parent: Option<Context>,
        operation: &str,
        subject: &str,
        at: Timestamp,
    ) -> Self {
        let trace = parent.map_or_else(|| fastrand::u128(1..), |parent| parent.trace);
        let context = Context { trace, span: fastrand::u64(1..) };
        let span = Span {
            trace_id: trace.to_be_bytes().into(),
            span_id: context.span.to_be_bytes().into(),
            parent_span_id: parent.map(|it| it.span.to_be_bytes().into()).unwrap_or_default(),
            name: format!("{operation} {subject}"),
            kind: if operation == CHAT { SpanKind::Client } else { SpanKind::Internal }.into(),
            start_time_unix_nano: nanos(at),
            attributes: vec![attribute(OPERATION, operation)],
            ..Span::default()
        };
        Self { hub: hub.clone(), context, span, ward: None }
    }

    pub(crate) fn context(&self) -> Context {
        self.context
    }

    pub(crate) fn set(&mut self, key: &str, value: impl IntoValue) -> &mut Self {
        self.span.attributes.retain(|it| it.key != key);
        self.span.attributes.push(attribute(key, value));
        self
    }

    /// Tells the exporter of it as it stands, so that it is not lost if this process is killed.
    pub(crate) fn announce(&self) {
        self.hub.outlet.send(&self.span);
    }

    /// Makes it the parent of `ward`'s runs for as long as it lasts.
    pub(crate) fn take_on(&mut self, ward: Ward) {
        lock(&self.hub.patrons).insert(ward.clone(), self.context);
        self.ward = Some(ward);
    }

    pub(crate) fn end(mut self, error: Option<&str>, at: Timestamp) {
        end(&mut self.span, error, at);
    }

    /// Ends a run or a fleet. Its totals are not under `gen_ai.usage`, since backends add those up
    /// over a trace, and would count each request again.
    pub(crate) fn conclude(mut self, outcome: &Outcome, tally: Tally, at: Timestamp) {
        self.set("troupe.total.turns", u64::from(tally.all_turns()))
            .set("troupe.total.input_tokens", tally.usage.prompt_tokens())
            .set("troupe.total.output_tokens", tally.usage.output_tokens);
        if let Some(cost) = tally.cost_usd {
            self.set("troupe.total.cost_usd", cost);
        }
        let error = match outcome {
            Outcome::Done => None,
            Outcome::Stopped { reason, .. } => Some(word(reason)),
            _ => Some("failed".into()),
        };
        self.end(error.as_deref(), at);
    }
}

impl Drop for OpenSpan {
    fn drop(&mut self) {
        if let Some(ward) = &self.ward {
            let mut patrons = lock(&self.hub.patrons);
            if patrons.get(ward) == Some(&self.context) {
                patrons.remove(ward);
            }
        }
        if !has_ended(&self.span) {
            abort(&mut self.span);
        }
        self.hub.outlet.send(&self.span);
    }
}

pub(crate) fn has_ended(span: &Span) -> bool {
    span.end_time_unix_nano != 0
}

/// Ends a span whose owner is gone.
pub(crate) fn abort(span: &mut Span) {
    end(span, Some("aborted"), SystemTime::now().into());
}

/// The status has no message, since those quote commands, paths and providers.
fn end(span: &mut Span, error: Option<&str>, at: Timestamp) {
    span.end_time_unix_nano = nanos(at).max(span.start_time_unix_nano);
    span.attributes.extend(error.map(|error| attribute(ERROR, error)));
    let code = if error.is_some() { StatusCode::Error } else { StatusCode::Unset };
    span.status = Some(Status { code: code.into(), ..Status::default() });
}

pub(crate) fn nanos(at: Timestamp) -> u64 {
    at.0.saturating_mul(1_000_000)
}

/// How the journal spells `variant`.
pub(crate) fn word(variant: impl Serialize) -> String {
    let value = serde_json::to_value(variant).unwrap_or_default();
    value.as_str().unwrap_or("_OTHER").into()
}
