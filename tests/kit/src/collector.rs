//! An OTLP collector on loopback, which decodes what it is sent.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest as Metrics;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest as Traces;
use prost::Message;
use serde_json::{Value, json};

use crate::eventually;

pub struct Collector {
    pub url: String,
    accepted: Arc<Mutex<Vec<Export>>>,
}

#[derive(Clone, Debug)]
pub struct Export {
    pub path: String,
    pub headers: BTreeMap<String, String>,
    /// As OTLP's JSON, whichever way it came.
    pub body: Value,
}

#[derive(Clone, Debug)]
pub struct Span {
    pub name: String,
    pub trace: String,
    pub id: String,
    pub parent: String,
    /// Its start and end.
    pub times: [u64; 2],
    pub is_error: bool,
    pub attributes: Value,
    pub resource: Value,
}

impl Collector {
    /// One that accepts everything at once.
    pub fn start() -> Self {
        Self::answering(|_| 200)
    }

    /// `status` may take its time. An export counts only if that gives 200.
    pub fn answering(status: impl Fn(&Export) -> u16 + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let this = Self { url, accepted: Arc::default() };
        let (accepted, status) = (this.accepted.clone(), Arc::new(status));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (accepted, status) = (accepted.clone(), status.clone());
                std::thread::spawn(move || {
                    let Some(export) = read(&stream) else { return };
                    let status = status(&export);
                    accepted.lock().unwrap().extend((status == 200).then_some(export));
                    let head = "Content-Length: 0\r\nConnection: close";
                    let _ = write!(stream, "HTTP/1.1 {status} X\r\n{head}\r\n\r\n");
                });
            }
        });
        this
    }

    pub fn exports(&self) -> Vec<Export> {
        self.accepted.lock().unwrap().clone()
    }

    /// The spans, once there are at least `count`.
    #[track_caller]
    pub fn spans(&self, count: usize) -> Vec<Span> {
        let all = || Vec::from_iter(self.exports().iter().flat_map(Export::spans));
        eventually("the spans", || Some(all()).filter(|spans| spans.len() >= count))
    }

    /// The latest export of metrics, once there is one.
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
                .map(|it| text(&span[it]).parse().unwrap()),
            is_error: span["status"]["code"] == 2,
            attributes: attributes(span),
            resource: attributes(&all["resource"]),
        };
        items(&all["scopeSpans"][0]["spans"]).map(span).collect()
    }

    /// The histogram or the sum called `name`, or null.
    pub fn metric(&self, name: &str) -> &Value {
        let mut metrics = items(&self.body["resourceMetrics"][0]["scopeMetrics"][0]["metrics"]);
        let metric = metrics.find(|it| it["name"] == name).unwrap_or(&Value::Null);
        metric.get("histogram").unwrap_or(&metric["sum"])
    }

    /// The point of that metric which has an attribute with `value`, or null.
    pub fn point(&self, name: &str, value: &str) -> &Value {
        let has =
            |point: &&Value| attributes(point).as_object().unwrap().values().any(|it| it == value);
        items(&self.metric(name)["dataPoints"]).find(has).unwrap_or(&Value::Null)
    }
}

fn read(stream: &TcpStream) -> Option<Export> {
    let mut reader = BufReader::new(stream);
    let mut head = (&mut reader).lines().map_while(Result::ok).take_while(|it| !it.is_empty());
    let path = head.next()?.strip_prefix("POST ")?.split(' ').next()?.to_owned();
    let header = |line: String| line.split_once(": ").map(|(name, it)| (name.into(), it.into()));
    let headers: BTreeMap<String, String> = head.filter_map(header).collect();
    let mut body = vec![0; headers["content-length"].parse().unwrap()];
    reader.read_exact(&mut body).ok()?;
    let body = match (&*headers["content-type"], path.contains("metrics")) {
        ("application/json", _) => serde_json::from_slice(&body).unwrap(),
        ("application/x-protobuf", true) => json!(Metrics::decode(&*body).unwrap()),
        ("application/x-protobuf", false) => json!(Traces::decode(&*body).unwrap()),
        (other, _) => panic!("{other} is not OTLP"),
    };
    // The real one answers 400 to a null in place of a number.
    assert!(!Value::to_string(&body).contains(":null"), "a null in {body}");
    Some(Export { path, headers, body })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Its attributes as a plain object.
fn attributes(owner: &Value) -> Value {
    let pair = |it: &Value| (it["key"].as_str().unwrap().to_owned(), plain(&it["value"]));
    items(&owner["attributes"]).map(pair).collect()
}

fn plain(any: &Value) -> Value {
    let (kind, value) = any.as_object().unwrap().iter().next().unwrap();
    match kind.as_str() {
        "intValue" => value.as_str().unwrap().parse::<i64>().unwrap().into(),
        "arrayValue" => items(&value["values"]).map(plain).collect(),
        _ => value.clone(),
    }
}
