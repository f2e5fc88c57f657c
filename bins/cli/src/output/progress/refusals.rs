//! The lines at a run's end that list the calls which were not allowed.

use troupe_actors::{RefusedCall, text};

use crate::output::style::{PLAIN, WARN, paint};

const LISTED_CALLS: usize = 5;
const REASON_CHARS: usize = 160;

/// Lists the refused `calls`, and the level that would allow them. `location` is inserted after the
/// word "refused". The result is empty if there are no calls.
pub(crate) fn refusal_lines(calls: &[&RefusedCall], location: &str) -> String {
    if calls.is_empty() {
        return String::new();
    }

    let count = text::count(calls.len(), "call");
    let verb = if calls.len() == 1 { "was" } else { "were" };
    let remedy = match calls.iter().filter_map(|call| call.needs).max() {
        Some(level) if calls.iter().all(|call| call.needs.is_some()) => {
            format!("; that needs --auto {level}")
        }
        Some(level) => format!("; some need --auto {level}"),
        None => String::new(),
    };

    let mut lines = paint(WARN, format_args!("{count} {verb} refused{location}{remedy}:")) + "\n";
    for call in calls.iter().take(LISTED_CALLS) {
        let reason = text::first_line(&call.reason, REASON_CHARS);
        lines += &(paint(PLAIN, format_args!("  {}: {reason}", call.label)) + "\n");
    }
    if calls.len() > LISTED_CALLS {
        lines += &format!("  and {} more; `-o json` lists all\n", calls.len() - LISTED_CALLS);
    }
    lines
}
