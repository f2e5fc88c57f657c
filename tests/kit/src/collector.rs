//! An OTLP collector on loopback, which decodes the exports that it receives.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest as Metrics;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest as Traces;
use prost::Message;
use serde_json::{Value, json};

use crate::eventually;

/// A running collector. It keeps every export that it has answered with 200.
pub struct Collector {
    pub url: String,
    accepted: Arc<Mutex<Vec<Export>>>,
}

/// One request to the collector, with traces or metrics.
#[derive(Clone, Debug)]
pub struct Export {
    pub path: String,
    pub headers: BTreeMap<String, String>,
    /// The body as OTLP's JSON, even if it arrived as protobuf.
    pub body: Value,
}

/// A span, with its attributes as plain JSON objects.
#[derive(Clone, Debug)]
pub struct Span {
    pub name: String,
    pub trace: String,
    pub id: String,
    pub parent: String,
    /// The start and the end, in nanoseconds since the Unix epoch.
    pub times: [u64; 2],
    pub is_error: bool,
    pub attributes: Value,
    pub resource: Value,
}

impl Collector {
    /// Starts a collector that accepts every export at once.
    pub fn start() -> Self {
        Self::start_with_handler(|_| 200)
    }

    /// Starts a collector that answers with the HTTP status that `status` returns, which may block.
    /// An export is kept only if the status is 200.
    pub fn start_with_handler(status: impl Fn(&Export) -> u16 + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let collector = Self { url, accepted: Arc::default() };
        let accepted = collector.accepted.clone();
        let status = Arc::new(status);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let accepted = accepted.clone();
                let status = status.clone();
                std::thread::spawn(move || {
                    let Some(export) = read_export(&stream) else { return };
                    let status = status(&export);
                    if status == 200 {
                        accepted.lock().unwrap().push(export);
                    }

                    let head = "Content-Length: 0\r\nConnection: close";
                    let _ = write!(stream, "HTTP/1.1 {status} X\r\n{head}\r\n\r\n");
                });
            }
        });
        collector
    }

    pub fn exports(&self) -> Vec<Export> {
        self.accepted.lock().unwrap().clone()
    }

    /// Waits until at least `count` spans have arrived, and returns all of them.
    #[track_caller]
    pub fn spans(&self, count: usize) -> Vec<Span> {
        let all = || Vec::from_iter(self.exports().iter().flat_map(Export::spans));
        eventually("the spans", || Some(all()).filter(|spans| spans.len() >= count))
    }

    /// Waits for an export of metrics, and returns the latest.
    #[track_caller]
    pub fn metrics(&self) -> Export {
        let has_metrics = |export: &Export| export.body["resourceMetrics"].is_array();
        eventually("the metrics", || self.exports().into_iter().rfind(has_metrics))
    }
}

impl Export {
    pub fn spans(&self) -> Vec<Span> {
        let all = &self.body["resourceSpans"][0];
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let span = |span: &Value| Span {
            name: text(&span["name"]),
            trace: text(&span["traceId"]),
            id: text(&span["spanId"]),
            parent: text(&span["parentSpanId"]),
            times: ["startTimeUnixNano", "endTimeUnixNano"]
                .map(|field| text(&span[field]).parse().unwrap()),
            is_error: span["status"]["code"] == 2,
            attributes: attributes(span),
            resource: attributes(&all["resource"]),
        };
        items(&all["scopeSpans"][0]["spans"]).map(span).collect()
    }

    /// Returns the histogram or the sum called `name`, or null.
    pub fn metric(&self, name: &str) -> &Value {
        let mut metrics = items(&self.body["resourceMetrics"][0]["scopeMetrics"][0]["metrics"]);
        let metric = metrics.find(|metric| metric["name"] == name).unwrap_or(&Value::Null);
        metric.get("histogram").unwrap_or(&metric["sum"])
    }

    /// Returns the data point of the metric `name` that has an attribute equal to `value`, or null.
    pub fn point(&self, name: &str, value: &str) -> &Value {
        let has_value = |point: &&Value| {
            attributes(point).as_object().unwrap().values().any(|attribute| attribute == value)
        };
        items(&self.metric(name)["dataPoints"]).find(has_value).unwrap_or(&Value::Null)
    }
}

fn read_export(stream: &TcpStream) -> Option<Export> {
    let mut reader = BufReader::new(stream);
    let mut head = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let path = head.next()?.strip_prefix("POST ")?.split(' ').next()?.to_owned();
    let header =
        |line: String| line.split_once(": ").map(|(name, value)| (name.into(), value.into()));
    let headers: BTreeMap<String, String> = head.filter_map(header).collect();
    let mut body = vec![0; headers["content-length"].parse().unwrap()];
    reader.read_exact(&mut body).ok()?;
    let body = match (&*headers["content-type"], path.contains("metrics")) {
        ("application/json", _) => serde_json::from_slice(&body).unwrap(),
        ("application/x-protobuf", true) => json!(Metrics::decode(&*body).unwrap()),
        ("application/x-protobuf", false) => json!(Traces::decode(&*body).unwrap()),
        (other, _) => panic!("{other} is not OTLP"),
    };
    // A real collector answers 400 to a null in place of a number.
    assert!(!Value::to_string(&body).contains(":null"), "a null in {body}");
    Some(Export { path, headers, body })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Returns the attributes of a span, resource or data point as a plain JSON object.
fn attributes(owner: &Value) -> Value {
    let pair = |attribute: &Value| {
        (attribute["key"].as_str().unwrap().to_owned(), to_plain_json(&attribute["value"]))
    };
    items(&owner["attributes"]).map(pair).collect()
}

/// Converts OTLP's `AnyValue` to plain JSON.
fn to_plain_json(any: &Value) -> Value {
    let (kind, value) = any.as_object().unwrap().iter().next().unwrap();
    match kind.as_str() {
        "intValue" => value.as_str().unwrap().parse::<i64>().unwrap().into(),
        "arrayValue" => items(&value["values"]).map(to_plain_json).collect(),
        _ => value.clone(),
    }
}
