//! The metrics. They are computed from all spans, sampled or not, so they agree with the traces.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Histogram, HistogramDataPoint, Metric, NumberDataPoint, Sum,
};
use opentelemetry_proto::tonic::trace::v1::Span;
use troupe_core::Timestamp;

use crate::attributes::{
    AGENT, CACHE_CREATION, CACHE_READ, CHAT, COST, ERROR, EXECUTE_TOOL, FOR_TOOL, INPUT_TOKENS,
    INVOKE_AGENT, MODEL, OPERATION, OUTPUT_TOKENS, PROVIDER, PURPOSE, RENEWAL, TOKEN_TYPE, TOOL,
    attribute, number_attribute, text_attribute,
};
use crate::otlp::unix_nanos;

/// Beyond this many series of one metric, the rest share one series, as the specification requires.
const MAX_SERIES: usize = 2000;
const BUCKET_BOUNDS: i32 = 14;
const BY_MODEL: &[&str] = &[OPERATION, PROVIDER, MODEL];

struct Instrument {
    name: &'static str,
    unit: &'static str,
    description: &'static str,
    /// The operation of the spans that the instrument counts.
    operation: &'static str,
    measure: Measure,
    /// The attributes of a span that select its series.
    keys: &'static [&'static str],
    /// A histogram's buckets. A counter has none.
    buckets: Option<ExponentialBuckets>,
}

#[derive(Clone, Copy)]
struct ExponentialBuckets {
    lowest_bound: f64,
    factor: f64,
}

/// What an instrument takes from a span.
enum Measure {
    /// The span's duration.
    Seconds,
    /// The value of this attribute.
    Attribute(&'static str),
    /// The values of two attributes, each in its own series.
    Split {
        /// The key of the label that tells the series apart.
        label: &'static str,
        /// Each series' value of that label, and its attribute.
        parts: [(&'static str, &'static str); 2],
    },
}

const INSTRUMENTS: [Instrument; 6] = [
    Instrument {
        name: "gen_ai.client.token.usage",
        unit: "{token}",
        description: "Number of input and output tokens used.",
        operation: CHAT,
        measure: Measure::Split {
            label: TOKEN_TYPE,
            parts: [("input", INPUT_TOKENS), ("output", OUTPUT_TOKENS)],
        },
        keys: BY_MODEL,
        buckets: Some(ExponentialBuckets { lowest_bound: 1.0, factor: 4.0 }),
    },
    Instrument {
        name: "gen_ai.client.operation.duration",
        unit: "s",
        description: "GenAI operation duration.",
        operation: CHAT,
        measure: Measure::Seconds,
        keys: &[OPERATION, PROVIDER, MODEL, ERROR],
        buckets: Some(ExponentialBuckets { lowest_bound: 0.01, factor: 2.0 }),
    },
    Instrument {
        name: "gen_ai.execute_tool.duration",
        unit: "s",
        description: "The duration of a tool call.",
        operation: EXECUTE_TOOL,
        measure: Measure::Seconds,
        keys: &[TOOL, ERROR],
        buckets: Some(ExponentialBuckets { lowest_bound: 0.01, factor: 2.0 }),
    },
    Instrument {
        name: "gen_ai.invoke_agent.duration",
        unit: "s",
        description: "The duration of an agent's run.",
        operation: INVOKE_AGENT,
        measure: Measure::Seconds,
        keys: &[AGENT, MODEL, ERROR],
        buckets: Some(ExponentialBuckets { lowest_bound: 1.0, factor: 2.0 }),
    },
    Instrument {
        name: "troupe.cache.tokens",
        unit: "{token}",
        description: "Input tokens read from the provider's cache, and written to it.",
        operation: CHAT,
        measure: Measure::Split {
            label: "troupe.cache.use",
            parts: [("read", CACHE_READ), ("creation", CACHE_CREATION)],
        },
        keys: BY_MODEL,
        buckets: None,
    },
    Instrument {
        name: "troupe.cost",
        unit: "{USD}",
        description: "What requests cost, where the price is known.",
        operation: CHAT,
        measure: Measure::Attribute(COST),
        keys: BY_MODEL,
        buckets: None,
    },
];

type Labels = Vec<(&'static str, String)>;
/// All the series of one instrument. A counter uses only the attributes and the sum of its points.
type Series = BTreeMap<Labels, HistogramDataPoint>;

pub(super) struct Meter {
    series: [Series; INSTRUMENTS.len()],
    is_delta: bool,
    /// When the counting began, in Unix nanoseconds. For deltas, that is the previous collection.
    since: Option<u64>,
}

impl Meter {
    pub(super) fn new(is_delta: bool) -> Self {
        Self { series: Default::default(), is_delta, since: None }
    }

    pub(super) fn count(&mut self, span: &Span) {
        self.since.get_or_insert(span.start_time_unix_nano);
        for (instrument, series) in INSTRUMENTS.iter().zip(&mut self.series) {
            if text_attribute(&span.attributes, OPERATION) == Some(instrument.operation) {
                instrument.count(span, series);
            }
        }
    }

    pub(super) fn collect(&mut self, now: Timestamp) -> Vec<Metric> {
        let Some(since) = self.since else { return Vec::new() };
        let now = unix_nanos(now).max(since);
        let (series, temporality) = if self.is_delta {
            self.since = Some(now);
            (std::mem::take(&mut self.series), AggregationTemporality::Delta)
        } else {
            (self.series.clone(), AggregationTemporality::Cumulative)
        };

        let mut metrics = Vec::new();
        for (instrument, series) in INSTRUMENTS.iter().zip(series) {
            if !series.is_empty() {
                metrics.push(instrument.metric(series, temporality.into(), since, now));
            }
        }
        metrics
    }
}

impl Instrument {
    fn count(&self, span: &Span, series: &mut Series) {
        match self.measure {
            // The journal does not say when a cache renewal began.
            Measure::Seconds
                if matches!(
                    text_attribute(&span.attributes, PURPOSE),
                    Some(RENEWAL | FOR_TOOL)
                ) => {}
            Measure::Seconds => {
                let nanos = span.end_time_unix_nano.saturating_sub(span.start_time_unix_nano);
                self.add(series, self.labels(span), nanos as f64 / 1e9);
            }
            Measure::Attribute(key) => {
                if let Some(value) = number_attribute(&span.attributes, key) {
                    self.add(series, self.labels(span), value);
                }
            }
            Measure::Split { label, parts } => {
                for (label_value, key) in parts {
                    let Some(value) = number_attribute(&span.attributes, key) else { continue };
                    let mut labels = self.labels(span);
                    labels.push((label, label_value.into()));
                    self.add(series, labels, value);
                }
            }
        }
    }

    fn labels(&self, span: &Span) -> Labels {
        let label = |&key| Some((key, text_attribute(&span.attributes, key)?.into()));
        self.keys.iter().filter_map(label).collect()
    }

    fn add(&self, series: &mut Series, mut labels: Labels, value: f64) {
        // The overflow series is the one with no labels.
        if series.len() >= MAX_SERIES && !series.contains_key(&labels) {
            labels.clear();
        }

        let point = series.entry(labels).or_insert_with_key(|labels| self.empty_point(labels));
        let bucket = point.explicit_bounds.partition_point(|&bound| bound < value);
        point.bucket_counts[bucket] += 1;
        point.count += 1;
        *point.sum.get_or_insert(0.0) += value;
        // Left unset, these would be null in JSON, which the Collector refuses.
        point.min = Some(point.min.map_or(value, |min| min.min(value)));
        point.max = Some(point.max.map_or(value, |max| max.max(value)));
    }

    fn empty_point(&self, labels: &Labels) -> HistogramDataPoint {
        let explicit_bounds: Vec<f64> = match self.buckets {
            Some(ExponentialBuckets { lowest_bound, factor }) => {
                (0..BUCKET_BOUNDS).map(|power| lowest_bound * factor.powi(power)).collect()
            }
            None => Vec::new(),
        };
        let attributes = if labels.is_empty() {
            vec![attribute("otel.metric.overflow", true)]
        } else {
            labels.iter().map(|(key, value)| attribute(key, value.as_str())).collect()
        };

        HistogramDataPoint {
            attributes,
            bucket_counts: vec![0; explicit_bounds.len() + 1],
            explicit_bounds,
            ..HistogramDataPoint::default()
        }
    }

    fn metric(
        &self,
        series: Series,
        aggregation_temporality: i32,
        start_time_unix_nano: u64,
        time_unix_nano: u64,
    ) -> Metric {
        let points = series.into_values();
        let data = if self.buckets.is_some() {
            let with_times =
                |point| HistogramDataPoint { start_time_unix_nano, time_unix_nano, ..point };
            let data_points = points.map(with_times).collect();
            Data::Histogram(Histogram { data_points, aggregation_temporality })
        } else {
            let to_sum_point = |HistogramDataPoint { attributes, sum, .. }| NumberDataPoint {
                attributes,
                start_time_unix_nano,
                time_unix_nano,
                value: sum.map(Value::AsDouble),
                ..NumberDataPoint::default()
            };
            let data_points = points.map(to_sum_point).collect();
            Data::Sum(Sum { data_points, aggregation_temporality, is_monotonic: true })
        };
        Metric {
            name: self.name.into(),
            description: self.description.into(),
            unit: self.unit.into(),
            data: Some(data),
            ..Metric::default()
        }
    }
}
