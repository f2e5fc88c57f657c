//! Finds how long an error says to wait. Vendors put the delay in a header, a field or a sentence.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use regex::Regex;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::ErrorKind;
use super::classify::ErrorBody;

/// Google's delay for a daily quota may only run to the end of the minute, when nothing is reset.
const GOOGLE_MINUTE: Duration = Duration::from_secs(60);
/// Z.ai gives China's local time, without a zone.
const ZAI_OFFSET: &str = "+08:00";
/// As seconds this is in the year 5138, so a greater number is milliseconds.
const MAX_EPOCH_SECONDS: i64 = 100_000_000_000;

/// As in "try again in 9m38.016s", "retry after 6 seconds" and `"retryDelay":"47s"`.
static DELAY: LazyLock<Regex> = LazyLock::new(|| {
    compile(concat!(
        r#"(?:(?:try again|retry|resets?) (?:in|after) |"retrydelay": ?")"#,
        "((?:[0-9]+(?:[.][0-9]+)? ?[a-z]+ ?)+)",
    ))
});

/// As in "regain access on 2027-01-01 at 00:00 UTC" and "will reset at 2027-01-01 09:12:44".
static DATE: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        "(?<verb>regain access|will reset|resets) (?:on|at) (?<day>[0-9-]{10})(?: at | |t)\
         (?<time>[0-9:]{5,8})(?:[.][0-9]+)? ?(?<zone>utc|z|[+-][0-9:]{5})?",
    )
});

fn compile(source: &str) -> Regex {
    Regex::new(source).expect("these patterns are constants")
}

/// The delay that an error of this kind specifies. A time in the past gives `None`.
pub(super) fn find(
    kind: ErrorKind,
    error: &ErrorBody<'_>,
    headers: &HeaderMap,
    now: Timestamp,
) -> Option<Duration> {
    let from_header = || retry_after(headers, now);
    match kind {
        ErrorKind::Quota => match reset_time(error, headers) {
            Some(reset) => time_until(reset, now),
            None => {
                let is_google = error.mentions(&["resource_exhausted"]);
                delay_in_body(error)
                    .or_else(from_header)
                    .filter(|&wait| !is_google || wait > GOOGLE_MINUTE)
            }
        },
        ErrorKind::Throttled => from_header().or_else(|| delay_in_body(error)),
        _ => from_header(),
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

fn time_until(time: Timestamp, now: Timestamp) -> Option<Duration> {
    time.duration_since(now).try_into().ok()
}

fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let seconds =
        |text: &str, unit: f64| Duration::try_from_secs_f64(text.parse::<f64>().ok()? * unit).ok();
    header(headers, "retry-after-ms").and_then(|text| seconds(text, 1e-3)).or_else(|| {
        let text = header(headers, "retry-after")?;
        let date = || time_until(httpdate::parse_http_date(text).ok()?.try_into().ok()?, now);
        seconds(text, 1.0).or_else(date)
    })
}

fn delay_in_body(error: &ErrorBody<'_>) -> Option<Duration> {
    if let Some(seconds) = error.fields["resets_in_seconds"].as_u64() {
        return Some(Duration::from_secs(seconds));
    }
    humantime::parse_duration(DELAY.captures(&error.text)?[1].trim()).ok()
}

fn reset_time(error: &ErrorBody<'_>, headers: &HeaderMap) -> Option<Timestamp> {
    let metadata = &error.fields["metadata"];
    let fields = [
        &error.fields["resets_at"],
        &metadata["resets_at"],
        &metadata["headers"]["X-RateLimit-Reset"],
    ];
    // Unless that limit is exhausted, this header refers to the per-minute request limit instead.
    let daily_limit_reset = || {
        let is_exhausted = header(headers, "x-ratelimit-remaining") == Some("0");
        parse_timestamp(header(headers, "x-ratelimit-reset").filter(|_| is_exhausted)?)
    };
    let in_field = fields.into_iter().find_map(|field| match field {
        Value::String(text) => parse_timestamp(text),
        other => parse_timestamp(&other.to_string()),
    });
    in_field.or_else(|| date_in_sentence(&error.text)).or_else(daily_limit_reset)
}

/// Reads RFC 3339, or seconds or milliseconds since 1970.
fn parse_timestamp(text: &str) -> Option<Timestamp> {
    match text.parse::<i64>() {
        Ok(number) if number > MAX_EPOCH_SECONDS => Timestamp::from_millisecond(number).ok(),
        Ok(number) => Timestamp::from_second(number).ok(),
        Err(_) => text.parse().ok(),
    }
}

fn date_in_sentence(text: &str) -> Option<Timestamp> {
    let captures = DATE.captures(text)?;
    let offset = match captures.name("zone").map(|zone| zone.as_str()) {
        Some("utc" | "z") => "Z",
        Some(offset) => offset,
        None if &captures["verb"] == "will reset" => ZAI_OFFSET,
        None => return None,
    };
    format!("{}T{}{offset}", &captures["day"], &captures["time"]).parse().ok()
}
