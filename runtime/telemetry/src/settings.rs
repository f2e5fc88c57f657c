//! Reads the standard `OTEL_*` variables. A wrong value gives a warning, which never quotes a header
//! or a URL, because those may hold keys.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

use crate::otlp::SpanContext;

const OTLP: &str = "OTEL_EXPORTER_OTLP";
const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
/// The endings of headers that only say where spans belong. Their values are names of projects,
/// and masking those as secrets would garble the project's own paths and files.
const ROUTING_HEADERS: [&str; 5] = ["dataset", "orgid", "project", "project-name", "tenant"];

/// The part of an environment that concerns export. An empty variable counts as unset.
#[derive(Default, Serialize, Deserialize)]
pub struct OtelVariables(BTreeMap<String, String>);

impl OtelVariables {
    /// Picks the telemetry variables out of `env`.
    pub fn from_env(env: &HashMap<OsString, OsString>) -> Self {
        let mut variables = BTreeMap::new();
        for (name, value) in env {
            let Some(name) = name.to_str() else { continue };
            let is_telemetry =
                name.starts_with("OTEL_") || ["TRACEPARENT", "TRACESTATE"].contains(&name);
            let value = value.to_string_lossy();
            if is_telemetry && !value.trim().is_empty() {
                variables.insert(name.into(), value.trim().into());
            }
        }
        Self(variables)
    }

    /// Whether the variable `name` holds headers, which may contain keys.
    pub fn is_secret(name: &OsStr) -> bool {
        name.to_str().is_some_and(|name| name.starts_with(OTLP) && name.ends_with("_HEADERS"))
    }

    /// The headers' values, to be masked in output. Each is given without a scheme such as
    /// `Bearer`, both percent-encoded and decoded.
    pub fn secrets(&self) -> Vec<String> {
        let header_lists = self.0.iter().filter(|(name, _)| Self::is_secret(name.as_ref()));
        let mut secrets = Vec::new();
        for header in header_lists.flat_map(|(_, list)| list.split(',')) {
            let (name, value) = header.split_once('=').unwrap_or(("", header));
            let name = name.trim().to_ascii_lowercase();
            if ROUTING_HEADERS.iter().any(|ending| name.ends_with(ending)) {
                continue;
            }
            for form in [value.replace("%20", " "), percent_decode(value)] {
                secrets.extend(form.split_whitespace().last().map(String::from));
            }
        }
        secrets
    }
}

pub(crate) struct Settings {
    pub(crate) traces: Option<Destination>,
    pub(crate) metrics: Option<Destination>,
    pub(crate) resource: BTreeMap<String, String>,
    /// The span of the program that started this process.
    pub(crate) caller: Option<SpanContext>,
    pub(crate) trace_state: String,
    /// The share of all traces that is exported, from 0 to 1.
    pub(crate) sample_ratio: f64,
    /// How long a span may wait for its batch to fill.
    pub(crate) span_delay: Duration,
    pub(crate) metric_interval: Duration,
    /// Whether metrics are sent as deltas, and not as running totals.
    pub(crate) is_delta: bool,
}

/// Where one signal, traces or metrics, is sent.
pub(crate) struct Destination {
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) is_json: bool,
    pub(crate) timeout: Duration,
}

impl Settings {
    /// Returns the settings, which are `None` if nothing is to be exported, and the warnings.
    pub(crate) fn read(variables: &OtelVariables) -> (Option<Self>, Vec<String>) {
        let mut reader = SettingsReader { variables, warnings: Vec::new() };
        (reader.settings(), reader.warnings)
    }
}

struct SettingsReader<'a> {
    variables: &'a OtelVariables,
    warnings: Vec<String>,
}

/// A variable's name and value.
type Variable<'a> = (&'a str, &'a str);

impl<'a> SettingsReader<'a> {
    fn get(&self, name: &str) -> Option<Variable<'a>> {
        self.variables.0.get_key_value(name).map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// An option of the OTLP exporter. The variable for `signal` overrides the general variable.
    fn option(&self, signal: &str, option: &str) -> Option<Variable<'a>> {
        self.get(&format!("{OTLP}_{signal}_{option}")).or(self.get(&format!("{OTLP}_{option}")))
    }

    fn warn(&mut self, name: &str, problem: &str) {
        let warning = format!("{name} {problem}");
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Parses the variable in lower case, if it is set, and warns if that fails.
    fn parse_or_warn<T>(
        &mut self,
        variable: Option<Variable<'_>>,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        let (name, value) = variable?;
        let parsed = parse(&value.to_ascii_lowercase());
        if parsed.is_none() {
            self.warn(name, &format!("is ignored: it must be {expected}"));
        }
        parsed
    }

    fn parse_choice(
        &mut self,
        variable: Option<Variable<'_>>,
        words: &[&'a str],
    ) -> Option<&'a str> {
        let find = |value: &str| words.iter().copied().find(|word| *word == value);
        self.parse_or_warn(variable, &words.join(" or "), find)
    }

    fn parse_millis(&mut self, variable: Option<Variable<'_>>, default: u32) -> Duration {
        let parse = |value: &str| value.parse::<u32>().ok().filter(|&millis| millis > 0);
        let millis = self.parse_or_warn(variable, "a number of milliseconds above 0", parse);
        Duration::from_millis(millis.unwrap_or(default).into())
    }

    fn settings(&mut self) -> Option<Settings> {
        if self.parse_choice(self.get("OTEL_SDK_DISABLED"), &["true", "false"]) == Some("true") {
            return None;
        }
        let traces = self.destination("TRACES");
        let metrics = self.destination("METRICS");
        if traces.is_none() && metrics.is_none() {
            return None;
        }

        let caller =
            self.parse_or_warn(self.get("TRACEPARENT"), "a W3C traceparent", parse_traceparent);
        let trace_state = caller.and(self.get("TRACESTATE")).map_or("", |(_, state)| state);
        let temporality = self.get("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE");
        let temporality = self.parse_choice(temporality, &["cumulative", "delta", "lowmemory"]);
        Some(Settings {
            traces,
            metrics,
            resource: self.resource(),
            caller: caller.map(|(context, _)| context),
            trace_state: trace_state.into(),
            sample_ratio: self.sample_ratio(caller.map(|(_, is_sampled)| is_sampled)),
            span_delay: self.parse_millis(self.get("OTEL_BSP_SCHEDULE_DELAY"), 5_000),
            metric_interval: self.parse_millis(self.get("OTEL_METRIC_EXPORT_INTERVAL"), 60_000),
            is_delta: temporality.is_some_and(|temporality| temporality != "cumulative"),
        })
    }

    fn destination(&mut self, signal: &str) -> Option<Destination> {
        let exporters = self.get(&format!("OTEL_{signal}_EXPORTER"));
        if let Some((name, list)) = exporters
            && !list.split(',').any(|exporter| exporter.trim().eq_ignore_ascii_case("otlp"))
        {
            if !list.eq_ignore_ascii_case("none") {
                self.warn(name, "must be otlp or none, so that signal is not exported");
            }
            return None;
        }

        let endpoint = self.option(signal, "ENDPOINT");
        if endpoint.is_none() && exporters.is_none() {
            return None;
        }

        let protocol = self.option(signal, "PROTOCOL");
        if let Some((name, value)) = protocol
            && value.eq_ignore_ascii_case("grpc")
        {
            self.warn(name, "is grpc, which Troupe does not speak, so nothing is sent there. Use http/protobuf and the collector's HTTP port, usually 4318");
            return None;
        }

        let url = self.url(signal, endpoint)?;
        self.parse_choice(self.option(signal, "COMPRESSION"), &["none"]);
        for option in ["CERTIFICATE", "CLIENT_CERTIFICATE"] {
            if let Some((name, _)) = self.option(signal, option) {
                self.warn(name, "is ignored: Troupe trusts the roots that it does for providers, and shows no certificate of its own");
            }
        }

        Some(Destination {
            url,
            headers: self.headers(signal),
            is_json: self.parse_choice(protocol, &["http/protobuf", "http/json"])
                == Some("http/json"),
            timeout: self.parse_millis(self.option(signal, "TIMEOUT"), 10_000),
        })
    }

    /// A signal's own endpoint is used as it is. The general endpoint gets the signal's path added.
    fn url(&mut self, signal: &str, endpoint: Option<Variable<'_>>) -> Option<Url> {
        let (name, address) = endpoint.unwrap_or(("", DEFAULT_ENDPOINT));
        let url = Url::parse(address).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let Some(mut url) = url else {
            self.warn(name, "is not an http:// or https:// URL, so nothing is sent there");
            return None;
        };
        if !name.contains(signal) {
            let base = url.path().trim_end_matches('/');
            url.set_path(&format!("{base}/v1/{}", signal.to_lowercase()));
        }
        Some(url)
    }

    fn headers(&mut self, signal: &str) -> HeaderMap {
        let header = |name: &str, value: String| {
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name).ok()?, value))
        };
        self.parse_pairs(self.option(signal, "HEADERS"), header).into_iter().collect()
    }

    fn resource(&mut self) -> BTreeMap<String, String> {
        let mut resource = BTreeMap::new();
        resource.insert("service.name".into(), "troupe".into());
        resource.insert("service.version".into(), env!("CARGO_PKG_VERSION").into());
        // Without an instance id, the totals of two processes would overwrite each other.
        resource.insert("service.instance.id".into(), format!("{:032x}", fastrand::u128(..)));

        let attributes = self.get("OTEL_RESOURCE_ATTRIBUTES");
        resource.extend(
            self.parse_pairs(attributes, |name, value| Some((percent_decode(name), value))),
        );
        if let Some((_, service)) = self.get("OTEL_SERVICE_NAME") {
            resource.insert("service.name".into(), service.into());
        }
        resource
    }

    /// Reads `name=value,name=value`, whose values are percent-encoded.
    fn parse_pairs<T>(
        &mut self,
        variable: Option<Variable<'_>>,
        parse_pair: impl Fn(&str, String) -> Option<T>,
    ) -> Vec<T> {
        let Some((variable_name, list)) = variable else { return Vec::new() };
        let mut pairs = Vec::new();
        for (entry, number) in list.split(',').zip(1..) {
            if entry.trim().is_empty() {
                continue;
            }
            if let Some((name, value)) = entry.split_once('=')
                && !name.trim().is_empty()
                && let Some(pair) = parse_pair(name.trim(), percent_decode(value))
            {
                pairs.push(pair);
            } else {
                let problem =
                    format!("has no valid name=value as entry {number}, which is left out");
                self.warn(variable_name, &problem);
            }
        }
        pairs
    }

    fn sample_ratio(&mut self, is_caller_sampled: Option<bool>) -> f64 {
        let samplers = [
            "always_on",
            "always_off",
            "traceidratio",
            "parentbased_always_on",
            "parentbased_always_off",
            "parentbased_traceidratio",
        ];
        let sampler = self.parse_choice(self.get("OTEL_TRACES_SAMPLER"), &samplers);
        let sampler = sampler.unwrap_or("parentbased_always_on");
        let ratio = |value: &str| value.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));

        match is_caller_sampled {
            Some(is_sampled) if sampler.starts_with("parentbased") => f64::from(is_sampled),
            _ if sampler.ends_with("ratio") => {
                let argument = self.get("OTEL_TRACES_SAMPLER_ARG");
                self.parse_or_warn(argument, "a number from 0 to 1", ratio).unwrap_or(1.0)
            }
            _ => f64::from(sampler.ends_with("on")),
        }
    }
}

fn percent_decode(text: &str) -> String {
    percent_decode_str(text.trim()).decode_utf8_lossy().into_owned()
}

/// Returns the caller's span, and whether that span is sampled.
fn parse_traceparent(text: &str) -> Option<(SpanContext, bool)> {
    let mut fields = text.split('-');
    let version = parse_hex(fields.next()?, 2)?;
    let trace = parse_hex(fields.next()?, 32)?;
    let span = parse_hex(fields.next()?, 16)? as u64;
    let flags = parse_hex(fields.next()?, 2)?;

    // Only versions after 00 may have more fields.
    let is_well_formed = version != 0xff && (version > 0 || fields.next().is_none());
    if !is_well_formed || trace == 0 || span == 0 {
        return None;
    }
    Some((SpanContext { trace, span }, flags & 1 == 1))
}

/// Parses exactly `digits` hexadecimal digits, with no sign.
fn parse_hex(text: &str, digits: usize) -> Option<u128> {
    if text.len() != digits || !text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    u128::from_str_radix(text, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(text: &str) -> OtelVariables {
        let pairs = text.split_whitespace().filter_map(|pair| pair.split_once('='));
        OtelVariables::from_env(
            &pairs.map(|(name, value)| (name.replace('*', OTLP).into(), value.into())).collect(),
        )
    }

    #[test]
    fn each_signal_goes_where_the_variables_say() {
        for (given, traces, metrics) in [
            ("", "", ""),
            ("OTEL_SERVICE_NAME=a *_HEADERS=a=b *_ENDPOINT=", "", ""),
            ("*_ENDPOINT=http://a/b/?c", "http://a/b/v1/traces?c", "http://a/b/v1/metrics?c"),
            ("*_ENDPOINT=http://a *_METRICS_ENDPOINT=http://b", "http://a/v1/traces", "http://b/"),
            ("*_TRACES_ENDPOINT=https://a/b", "https://a/b", ""),
            ("*_ENDPOINT=http://a OTEL_TRACES_EXPORTER=none", "", "http://a/v1/metrics"),
            ("OTEL_TRACES_EXPORTER=console,OTLP", "http://localhost:4318/v1/traces", ""),
            ("*_ENDPOINT=http://a OTEL_SDK_DISABLED=True", "", ""),
        ] {
            let (settings, warnings) = Settings::read(&variables(given));
            let signals =
                settings.map(|settings| [settings.traces, settings.metrics]).unwrap_or_default();
            let urls = signals.map(|signal| {
                signal.map(|destination| destination.url.to_string()).unwrap_or_default()
            });
            assert_eq!((urls, warnings), ([traces, metrics].map(String::from), vec![]), "{given}");
        }
    }

    #[test]
    fn the_sampler_follows_the_caller_only_if_it_is_parent_based() {
        let unsampled = format!("TRACEPARENT=00-{:032x}-{:016x}-00", 1, 2);
        for (sampler, caller, sampled) in [
            ("", "", 1.0),
            ("", &*unsampled, 0.0),
            ("always_on", &unsampled, 1.0),
            ("parentbased_always_off", "", 0.0),
            ("parentbased_traceidratio", "", 0.25),
            ("parentbased_traceidratio", &unsampled, 0.0),
        ] {
            let given = format!(
                "*_ENDPOINT=http://a OTEL_TRACES_SAMPLER={sampler} OTEL_TRACES_SAMPLER_ARG=0.25 {caller}"
            );
            assert_eq!(
                Settings::read(&variables(&given)).0.unwrap().sample_ratio,
                sampled,
                "{given}"
            );
        }
    }

    #[test]
    fn a_traceparent_is_read_as_the_standard_says() {
        let trace = format!("{:032x}", 10);
        let span = format!("{:016x}", 11);
        let caller = Some((SpanContext { trace: 10, span: 11 }, true));
        assert_eq!(parse_traceparent(&format!("00-{trace}-{span}-03")), caller);
        assert_eq!(parse_traceparent(&format!("01-{trace}-{span}-01-more")), caller);
        for wrong in [
            format!("00-{trace}-{span}-01-more"),
            format!("ff-{trace}-{span}-01"),
            format!("00-{:032x}-{span}-01", 0),
            format!("00-{trace}-{span}-+1"),
            format!("00-{span}-{span}-01"),
        ] {
            assert_eq!(parse_traceparent(&wrong), None, "{wrong}");
        }
    }

    #[test]
    fn every_header_is_a_secret_but_one_that_names_a_project() {
        let given = variables("*_LOGS_HEADERS=A=Basic%20b%3D,x-honeycomb-dataset=shop");
        assert_eq!(given.secrets(), ["b%3D", "b="]);
    }
}
