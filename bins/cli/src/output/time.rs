//! Times and durations, as users see them.

use std::time::{Duration, SystemTime};

use troupe_actors::Timestamp;

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}

/// Such as `7s`, `3m 05s`, `2h 10m` or `4d`.
pub(crate) fn format_duration(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds @ ..172_800 => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// The date and the minute, in the system's time zone.
pub(crate) fn format_local_time(time: Timestamp) -> String {
    let time = jiff::Timestamp::from_millisecond(time.0 as i64).unwrap_or_default();
    jiff::tz::TimeZone::system().to_datetime(time).strftime("%Y-%m-%d %H:%M").to_string()
}
