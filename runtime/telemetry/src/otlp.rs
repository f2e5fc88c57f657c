//! Operations on OTLP's spans that both the runtime and the exporter need.

use std::time::SystemTime;

use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, Status};
use troupe_core::Timestamp;

use crate::attributes::{ERROR, attribute};

/// The ids by which a span's children refer to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SpanContext {
    pub(crate) trace: u128,
    pub(crate) span: u64,
}

pub(crate) fn has_ended(span: &Span) -> bool {
    span.end_time_unix_nano != 0
}

/// Ends a span. Its status gets no message, because messages quote commands, paths and providers.
pub(crate) fn end_span(span: &mut Span, error: Option<&str>, at: Timestamp) {
    span.end_time_unix_nano = unix_nanos(at).max(span.start_time_unix_nano);
    span.attributes.extend(error.map(|error| attribute(ERROR, error)));
    let code = if error.is_some() { StatusCode::Error } else { StatusCode::Unset };
    span.status = Some(Status { code: code.into(), ..Status::default() });
}

/// Ends a span whose owner is gone.
pub(crate) fn abort_span(span: &mut Span) {
    end_span(span, Some("aborted"), SystemTime::now().into());
}

pub(crate) fn unix_nanos(at: Timestamp) -> u64 {
    at.0.saturating_mul(1_000_000)
}
