//! The metrics. They are sums over the spans, sampled or not, so the two always agree.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Histogram, HistogramDataPoint, Metric, NumberDataPoint, Sum,
};
use opentelemetry_proto::tonic::trace::v1::Span;
use troupe_core::Timestamp;

use crate::attributes::{
    AGENT, CACHE_CREATION, CACHE_READ, CHAT, COST, ERROR, EXECUTE_TOOL, INPUT_TOKENS, INVOKE_AGENT,
    MODEL, OPERATION, OUTPUT_TOKENS, PROVIDER, PURPOSE, RENEWAL, TOKEN_TYPE, TOOL, attribute,
    number, text,
};
use crate::span::nanos;

/// Past so many series of one metric, the rest share one, as the specification has it.
const SERIES: usize = 2000;
const BY_MODEL: &[&str] = &[OPERATION, PROVIDER, MODEL];

struct Instrument {
    name: &'static str,
    unit: &'static str,
    description: &'static str,
    /// The spans that it counts.
    operation: &'static str,
    measure: Measure,
    /// The attributes of a span that tell its series apart.
    keys: &'static [&'static str],
    /// Its lowest bound, and the factor between its 14 bounds. A counter has none.
    buckets: Option<(f64, f64)>,
}

enum Measure {
    Seconds,
    Attribute(&'static str),
    /// One series for each attribute, labelled with this key and the name beside it.
    Split(&'static str, [(&'static str, &'static str); 2]),
}

const INSTRUMENTS: [Instrument; 6] = [
    Instrument {
        name: "gen_ai.client.token.usage",
        unit: "{token}",
        description: "Number of input and output tokens used.",
        operation: CHAT,
        measure: Measure::Split(TOKEN_TYPE, [("input", INPUT_TOKENS), ("output", OUTPUT_TOKENS)]),
        keys: BY_MODEL,
        buckets: Some((1.0, 4.0)),
    },
    Instrument {
        name: "gen_ai.client.operation.duration",
        unit: "s",
        description: "GenAI operation duration.",
        operation: CHAT,
        measure: Measure::Seconds,
        keys: &[OPERATION, PROVIDER, MODEL, ERROR],
        buckets: Some((0.01, 2.0)),
    },
    Instrument {
        name: "gen_ai.execute_tool.duration",
        unit: "s",
        description: "The duration of a tool call.",
        operation: EXECUTE_TOOL,
        measure: Measure::Seconds,
        keys: &[TOOL, ERROR],
        buckets: Some((0.01, 2.0)),
    },
    Instrument {
        name: "gen_ai.invoke_agent.duration",
        unit: "s",
        description: "The duration of an agent's run.",
        operation: INVOKE_AGENT,
        measure: Measure::Seconds,
        keys: &[AGENT, MODEL, ERROR],
        buckets: Some((1.0, 2.0)),
    },
    Instrument {
        name: "troupe.cache.tokens",
        unit: "{token}",
        description: "Input tokens read from the provider's cache, and written to it.",
        operation: CHAT,
        measure: Measure::Split(
            "troupe.cache.use",
            [("read", CACHE_READ), ("creation", CACHE_CREATION)],
        ),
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
/// A counter uses only the attributes and the sum of its points.
type Series = BTreeMap<Labels, HistogramDataPoint>;

pub(super) struct Meter {
    series: [Series; INSTRUMENTS.len()],
    is_delta: bool,
    /// When the counting began, or for deltas began again.
    since: Option<u64>,
}

impl Meter {
    pub(super) fn new(is_delta: bool) -> Self {
        Self { series: Default::default(), is_delta, since: None }
    }

    pub(super) fn count(&mut self, span: &Span) {
        self.since.get_or_insert(span.start_time_unix_nano);
        for (instrument, series) in INSTRUMENTS.iter().zip(&mut self.series) {
            if text(&span.attributes, OPERATION) == Some(instrument.operation) {
                instrument.count(span, series);
            }
        }
    }

    pub(super) fn collect(&mut self, now: Timestamp) -> Vec<Metric> {
        let Some(since) = self.since else { return Vec::new() };
        let now = nanos(now).max(since);
        let (series, temporality) = if self.is_delta {
            self.since = Some(now);
            (std::mem::take(&mut self.series), AggregationTemporality::Delta)
        } else {
            (self.series.clone(), AggregationTemporality::Cumulative)
        };
        let counted = INSTRUMENTS.iter().zip(series).filter(|(_, series)| !series.is_empty());
        counted.map(|(it, series)| it.metric(series, temporality.into(), since, now)).collect()
    }
}

impl Instrument {
    fn count(&self, span: &Span, series: &mut Series) {
        let mut add = |value: Option<f64>, label: Option<(&'static str, &str)>| {
            let Some(value) = value else { return };
            let own = self.keys.iter().filter_map(|&key| Some((key, text(&span.attributes, key)?)));
            let mut labels = Labels::from_iter(own.chain(label).map(|(key, it)| (key, it.into())));
            if series.len() >= SERIES && !series.contains_key(&labels) {
                labels.clear();
            }
            let point = series.entry(labels).or_insert_with_key(|labels| self.point(labels));
            let bucket = point.explicit_bounds.partition_point(|&bound| bound < value);
            point.bucket_counts[bucket] += 1;
            point.count += 1;
            *point.sum.get_or_insert(0.0) += value;
            // Left unset, these would be null in JSON, which the Collector refuses.
            point.min = Some(point.min.map_or(value, |min| min.min(value)));
            point.max = Some(point.max.map_or(value, |max| max.max(value)));
        };
        match self.measure {
            // The journal does not say when one began.
            Measure::Seconds if text(&span.attributes, PURPOSE) == Some(RENEWAL) => {}
            Measure::Seconds => {
                let nanos = span.end_time_unix_nano.saturating_sub(span.start_time_unix_nano);
                add(Some(nanos as f64 / 1e9), None);
            }
            Measure::Attribute(key) => add(number(&span.attributes, key), None),
            Measure::Split(label, parts) => {
                for (name, key) in parts {
                    add(number(&span.attributes, key), Some((label, name)));
                }
            }
        }
    }

    fn point(&self, labels: &Labels) -> HistogramDataPoint {
        let bounds = |(lowest, factor): (f64, f64)| (0..14).map(move |n| lowest * factor.powi(n));
        let explicit_bounds = Vec::from_iter(self.buckets.into_iter().flat_map(bounds));
        let overflow = labels.is_empty().then(|| attribute("otel.metric.overflow", true));
        let attributes = labels.iter().map(|(key, value)| attribute(key, value.as_str()));
        HistogramDataPoint {
            attributes: attributes.chain(overflow).collect(),
            bucket_counts: vec![0; explicit_bounds.len() + 1],
            explicit_bounds,
            ..HistogramDataPoint::default()
        }
    }

    fn metric(&self, series: Series, aggregation_temporality: i32, since: u64, now: u64) -> Metric {
        let (points, start_time_unix_nano, time_unix_nano) = (series.into_values(), since, now);
        let data = if self.buckets.is_some() {
            let timed =
                |point| HistogramDataPoint { start_time_unix_nano, time_unix_nano, ..point };
            let data_points = points.map(timed).collect();
            Data::Histogram(Histogram { data_points, aggregation_temporality })
        } else {
            let total = |HistogramDataPoint { attributes, sum, .. }| NumberDataPoint {
                attributes,
                start_time_unix_nano,
                time_unix_nano,
                value: sum.map(Value::AsDouble),
                ..NumberDataPoint::default()
            };
            let data_points = points.map(total).collect();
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
