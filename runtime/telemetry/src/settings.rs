//! The standard `OTEL_*` variables. What is wrong with one is a warning, which never quotes a header
//! or an address.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

use crate::span::Context;

const OTLP: &str = "OTEL_EXPORTER_OTLP";
const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
/// Headers that say where spans belong. Their values are the names of projects, and masking those
/// would garble the project's own paths and files.
const LABELS: [&str; 5] = ["dataset", "orgid", "project", "project-name", "tenant"];

/// The part of an environment that concerns export. An empty variable counts as unset.
#[derive(Default, Serialize, Deserialize)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    /// Picks them out of `env`.
    pub fn of(env: &HashMap<OsString, OsString>) -> Self {
        let ours = env.iter().filter_map(|(name, value)| {
            let is_ours = |name: &&str| {
                name.starts_with("OTEL_") || ["TRACEPARENT", "TRACESTATE"].contains(name)
            };
            Some((name.to_str().filter(is_ours)?.into(), value.to_string_lossy().trim().into()))
        });
        Self(ours.filter(|(_, value): &(_, String)| !value.is_empty()).collect())
    }

    /// Whether `name` is that of a variable that holds headers.
    pub fn is_secret(name: &OsStr) -> bool {
        name.to_str().is_some_and(|name| name.starts_with(OTLP) && name.ends_with("_HEADERS"))
    }

    /// The headers' values without their schemes, both as they are written and as they are sent.
    pub fn secrets(&self) -> Vec<String> {
        let lists = self.0.iter().filter(|(name, _)| Self::is_secret(name.as_ref()));
        let values = lists.flat_map(|(_, list)| list.split(',')).filter_map(|entry| {
            let (name, value) = entry.split_once('=').unwrap_or(("", entry));
            let name = name.trim().to_ascii_lowercase();
            (!LABELS.iter().any(|label| name.ends_with(label))).then_some(value)
        });
        let spellings = values.flat_map(|value| [value.replace("%20", " "), decoded(value)]);
        spellings.filter_map(|value| Some(value.split_whitespace().last()?.into())).collect()
    }
}

pub(crate) struct Settings {
    pub(crate) traces: Option<Destination>,
    pub(crate) metrics: Option<Destination>,
    pub(crate) resource: BTreeMap<String, String>,
    pub(crate) caller: Option<Context>,
    pub(crate) trace_state: String,
    /// The part of all traces that is exported, from 0 to 1.
    pub(crate) sampled: f64,
    pub(crate) span_delay: Duration,
    pub(crate) metric_interval: Duration,
    pub(crate) is_delta: bool,
}

/// Where one signal goes.
pub(crate) struct Destination {
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) is_json: bool,
    pub(crate) timeout: Duration,
}

impl Settings {
    /// Gives none if nothing is to be exported, and the warnings.
    pub(crate) fn read(variables: &Variables) -> (Option<Self>, Vec<String>) {
        let mut reader = Reader { variables, warnings: Vec::new() };
        (reader.settings(), reader.warnings)
    }
}

struct Reader<'a> {
    variables: &'a Variables,
    warnings: Vec<String>,
}

/// A variable's name and value.
type Variable<'a> = (&'a str, &'a str);

impl<'a> Reader<'a> {
    fn get(&self, name: &str) -> Option<Variable<'a>> {
        self.variables.0.get_key_value(name).map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// An exporter's option: the signal's own, or else the general one.
    fn option(&self, signal: &str, option: &str) -> Option<Variable<'a>> {
        self.get(&format!("{OTLP}_{signal}_{option}")).or(self.get(&format!("{OTLP}_{option}")))
    }

    fn warn(&mut self, name: &str, problem: &str) {
        let warning = format!("{name} {problem}");
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// What `parse` makes of the variable in lower case, if it is set.
    fn parsed<T>(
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

    fn choice(&mut self, variable: Option<Variable<'_>>, words: &[&'a str]) -> Option<&'a str> {
        let find = |value: &str| words.iter().copied().find(|word| *word == value);
        self.parsed(variable, &words.join(" or "), find)
    }

    fn millis(&mut self, variable: Option<Variable<'_>>, default: u32) -> Duration {
        let parse = |value: &str| value.parse::<u32>().ok().filter(|&millis| millis > 0);
        let millis = self.parsed(variable, "a number of milliseconds above 0", parse);
        Duration::from_millis(millis.unwrap_or(default).into())
    }

    fn settings(&mut self) -> Option<Settings> {
        if self.choice(self.get("OTEL_SDK_DISABLED"), &["true", "false"]) == Some("true") {
            return None;
        }
        let (traces, metrics) = (self.destination("TRACES"), self.destination("METRICS"));
        traces.as_ref().or(metrics.as_ref())?;
        let caller = self.parsed(self.get("TRACEPARENT"), "a W3C traceparent", traceparent);
        let trace_state = caller.and(self.get("TRACESTATE")).map_or("", |(_, state)| state);
        let temporality = self.get("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE");
        let temporality = self.choice(temporality, &["cumulative", "delta", "lowmemory"]);
        Some(Settings {
            traces,
            metrics,
            resource: self.resource(),
            caller: caller.map(|(context, _)| context),
            trace_state: trace_state.into(),
            sampled: self.sampled(caller.map(|(_, is_sampled)| is_sampled)),
            span_delay: self.millis(self.get("OTEL_BSP_SCHEDULE_DELAY"), 5_000),
            metric_interval: self.millis(self.get("OTEL_METRIC_EXPORT_INTERVAL"), 60_000),
            is_delta: temporality.is_some_and(|it| it != "cumulative"),
        })
    }

    fn destination(&mut self, signal: &str) -> Option<Destination> {
        let exporters = self.get(&format!("OTEL_{signal}_EXPORTER"));
        if let Some((name, list)) = exporters
            && !list.split(',').any(|it| it.trim().eq_ignore_ascii_case("otlp"))
        {
            if !list.eq_ignore_ascii_case("none") {
                self.warn(name, "must be otlp or none, so that signal is not exported");
            }
            return None;
        }
        let endpoint = self.option(signal, "ENDPOINT");
        endpoint.or(exporters)?;
        let protocol = self.option(signal, "PROTOCOL");
        if let Some((name, _)) = protocol.filter(|(_, it)| it.eq_ignore_ascii_case("grpc")) {
            self.warn(name, "is grpc, which Troupe does not speak, so nothing is sent there. Use http/protobuf and the collector's HTTP port, usually 4318");
            return None;
        }
        let url = self.url(signal, endpoint)?;
        self.choice(self.option(signal, "COMPRESSION"), &["none"]);
        for option in ["CERTIFICATE", "CLIENT_CERTIFICATE"] {
            if let Some((name, _)) = self.option(signal, option) {
                self.warn(name, "is ignored: Troupe trusts the roots that it does for providers, and shows no certificate of its own");
            }
        }
        Some(Destination {
            url,
            headers: self.headers(signal),
            is_json: self.choice(protocol, &["http/protobuf", "http/json"]) == Some("http/json"),
            timeout: self.millis(self.option(signal, "TIMEOUT"), 10_000),
        })
    }

    /// A signal's own endpoint is used as it is, and the general one is a base.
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
        self.pairs(self.option(signal, "HEADERS"), header).into_iter().collect()
    }

    fn resource(&mut self) -> BTreeMap<String, String> {
        // Without an instance, the totals of two processes would overwrite each other.
        let instance = format!("{:032x}", fastrand::u128(..));
        let own = [
            ("service.name", "troupe"),
            ("service.version", env!("CARGO_PKG_VERSION")),
            ("service.instance.id", &instance),
        ];
        let given = self.get("OTEL_RESOURCE_ATTRIBUTES");
        let given = self.pairs(given, |name, value| Some((decoded(name), value)));
        let service = self.get("OTEL_SERVICE_NAME").map(|(_, name)| ("service.name", name));
        let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
        own.into_iter().map(owned).chain(given).chain(service.map(owned)).collect()
    }

    /// Reads `name=value,name=value`, whose values are percent-encoded.
    fn pairs<T>(
        &mut self,
        variable: Option<Variable<'_>>,
        make: impl Fn(&str, String) -> Option<T>,
    ) -> Vec<T> {
        let Some((variable, list)) = variable else { return Vec::new() };
        let entries = list.split(',').zip(1..).filter(|(entry, _)| !entry.trim().is_empty());
        let pairs = entries.filter_map(|(entry, place)| {
            let pair = entry.split_once('=').filter(|(name, _)| !name.trim().is_empty());
            let pair = pair.and_then(|(name, value)| make(name.trim(), decoded(value)));
            if pair.is_none() {
                self.warn(
                    variable,
                    &format!("has no valid name=value as entry {place}, which is left out"),
                );
            }
            pair
        });
        pairs.collect()
    }

    fn sampled(&mut self, by_caller: Option<bool>) -> f64 {
        let samplers = [
            "always_on",
            "always_off",
            "traceidratio",
            "parentbased_always_on",
            "parentbased_always_off",
            "parentbased_traceidratio",
        ];
        let sampler = self.choice(self.get("OTEL_TRACES_SAMPLER"), &samplers);
        let sampler = sampler.unwrap_or("parentbased_always_on");
        let ratio = |value: &str| value.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
        match by_caller {
            Some(is_sampled) if sampler.starts_with("parentbased") => f64::from(is_sampled),
            _ if sampler.ends_with("ratio") => {
                let argument = self.get("OTEL_TRACES_SAMPLER_ARG");
                self.parsed(argument, "a number from 0 to 1", ratio).unwrap_or(1.0)
            }
            _ => f64::from(sampler.ends_with("on")),
        }
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text.trim()).decode_utf8_lossy().into_owned()
}

/// The caller's span, and whether it is sampled. Versions after 00 may have more fields.
fn traceparent(text: &str) -> Option<(Context, bool)> {
    let mut fields = text.split('-');
    let mut field = |digits| {
        let is_hex = |it: &&str| it.len() == digits && it.bytes().all(|it| it.is_ascii_hexdigit());
        u128::from_str_radix(fields.next().filter(is_hex)?, 16).ok()
    };
    let (version, trace, span, flags) = (field(2)?, field(32)?, field(16)? as u64, field(2)?);
    let is_whole = version != 0xff && (version > 0 || fields.next().is_none());
    (is_whole && trace != 0 && span != 0).then_some((Context { trace, span }, flags & 1 == 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(text: &str) -> Variables {
        let pairs = text.split_whitespace().filter_map(|pair| pair.split_once('='));
        Variables::of(
            &pairs.map(|(name, it)| (name.replace('*', OTLP).into(), it.into())).collect(),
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
            let signals = settings.map(|it| [it.traces, it.metrics]).unwrap_or_default();
            let urls = signals.map(|to| to.map(|to| to.url.to_string()).unwrap_or_default());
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
            assert_eq!(Settings::read(&variables(&given)).0.unwrap().sampled, sampled, "{given}");
        }
    }

    #[test]
    fn a_traceparent_is_read_as_the_standard_says() {
        let (trace, span) = (format!("{:032x}", 10), format!("{:016x}", 11));
        let caller = Some((Context { trace: 10, span: 11 }, true));
        assert_eq!(traceparent(&format!("00-{trace}-{span}-03")), caller);
        assert_eq!(traceparent(&format!("01-{trace}-{span}-01-more")), caller);
        for wrong in [
            format!("00-{trace}-{span}-01-more"),
            format!("ff-{trace}-{span}-01"),
            format!("00-{:032x}-{span}-01", 0),
            format!("00-{trace}-{span}-+1"),
            format!("00-{span}-{span}-01"),
        ] {
            assert_eq!(traceparent(&wrong), None, "{wrong}");
        }
    }

    #[test]
    fn every_header_is_a_secret_but_one_that_names_a_project() {
        let given = variables("*_LOGS_HEADERS=A=Basic%20b%3D,x-honeycomb-dataset=shop");
        assert_eq!(given.secrets(), ["b%3D", "b="]);
    }
}
